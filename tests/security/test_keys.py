"""Labels and grants on patterns, for keys and for channels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

import facetdb
from tests.security.users import audit, user
from tests.servers import until

LARGE = [str(number) for number in range(300)]


@pytest.fixture
def owner(db):
    keys = db.keys
    keys.mset({"open:a": "1", "secret:a": "classified", "cache:a": "2"})
    keys.rpush("open:list", "a")
    keys.rpush("secret:list", *LARGE)
    keys.expire("secret:list", 100)
    keys.expire("open:a", 100)
    db.sql("LABEL KEYS 'secret:*' AS 'ops'")
    return keys.with_options(decode_responses=True)


@pytest.fixture
def ana(db, owner):
    return keys_of(db, "ALL ON kv", name="ana")


def keys_of(db, *grants, **options):
    return user(db, *grants, **options).keys.with_options(decode_responses=True)


def refused(keys, *commands):
    for command in commands:
        with pytest.raises(redis.exceptions.NoPermissionError, match="permission denied"):
            keys.execute_command(*command.split())


def refusals(db):
    return sum(times for [times] in audit(db, "times", where="event = 'refusal'"))


def heard(listener, publisher, end="open:end"):
    publisher.publish(end, "end")
    found = []
    while (message := listener.get_message(timeout=30))["data"] != "end":
        found += [(message["channel"], message["data"])] * message["type"].endswith("message")
    return found


def test_a_hidden_key_does_not_exist(db, owner, ana):
    shown = ["cache:a", "open:a", "open:list"]
    assert ana.get("secret:a") is None
    assert ana.mget("secret:a", "open:a") == [None, "1"]
    assert (ana.type("secret:list"), ana.ttl("secret:list")) == ("none", -2)
    assert sorted(ana.keys()) == sorted(ana.scan_iter(count=1)) == shown
    assert {ana.randomkey() for _ in range(30)} <= set(shown)
    assert ana.dbsize() == 3
    assert ana.info("keyspace") == {"db0": {"keys": 3, "expires": 1, "avg_ttl": 0}}
    assert ana.sort("open:list", by="nosort", get=["secret:*", "open:*"]) == [None, "1"]
    assert ana.eval("return redis.call('EXISTS', 'secret:a', 'open:a')", 0) == 1
    assert ana.blpop(["secret:list"], 0.01) is None
    assert (ana.delete("secret:a"), ana.expire("secret:a", 0)) == (0, False)
    assert ana.copy("secret:a", "open:b") is False
    with pytest.raises(redis.ResponseError, match="no such key"):
        ana.rename("secret:a", "open:b")
    assert (owner.get("secret:a"), owner.llen("secret:list")) == ("classified", 300)
    assert keys_of(db, "SELECT ON kv", labels=["ops"]).get("secret:a") == "classified"


def test_a_pattern_is_a_glob_that_minds_case_and_every_label_must_be_satisfied(db, owner):
    names = ["Secret:a", "secret:\n", "é1", "éx", "secret:a!"]
    owner.mset(dict.fromkeys(names, "v"))
    db.sql("LABEL KEYS 'é[0-9]' AS 'ops'; LABEL KEYS '*!' AS 'eu'")
    assert keys_of(db, "SELECT ON kv").mget(names) == ["v", None, None, "v", None]
    assert keys_of(db, "SELECT ON kv", labels=["ops"]).mget(names) == ["v"] * 4 + [None]


@pytest.mark.parametrize("name", ["secret:a", "secret:missing"])
def test_a_hidden_name_cannot_be_written(db, owner, ana, name):
    commands = ["SET @ v", "SET @ v XX", "MSET open:b 1 @ 2", "RENAME open:a @", "COPY open:a @"]
    commands += ["MOVE @ 1", "SUNIONSTORE @ none", "SORT open:list ALPHA STORE @", "PUBLISH @ m"]
    commands += ["BLMOVE none @ LEFT LEFT 0", "XGROUP CREATE @ g $ MKSTREAM"]
    refused(ana, *(command.replace("@", name) for command in commands))
    assert owner.mget("secret:a", "open:a", "open:b") == ["classified", "1", None]
    assert refusals(db) == len(commands)


def test_flushing_spares_what_is_hidden_or_may_not_be_deleted(db, owner, ana):
    owner.with_options(db=1).mset({"secret:b": 1, "open:b": 1})
    owner.rpush("cache:large", *LARGE)
    assert keys_of(db, "SELECT ON kv", "DELETE ON KEYS 'cache:*'").flushdb()
    assert sorted(owner.keys()) == ["open:a", "open:list", "secret:a", "secret:list"]
    refused(ana, "SWAPDB 0 1")
    assert ana.flushall()
    assert sorted(owner.keys()) == ["secret:a", "secret:list"]
    assert owner.with_options(db=1).keys() == ["secret:b"]
    assert (owner.lrange("secret:list", 0, -1), owner.ttl("secret:list")) == (LARGE, 100)


def test_sql_and_the_feed_show_only_what_may_be_selected(db, owner):
    reader = user(db, "SELECT ON KEYS 'open:*'", "SELECT ON KEYS 'secret:*'", "INSERT ON kv")
    assert reader.sql("SELECT key, value FROM kv.strings").fetchall() == [("open:a", "1")]
    assert reader.sql("SELECT count(*) FROM kv.lists").fetchall() == [(1,)]
    assert reader.sql("SELECT * FROM kv.strings WHERE key = 'secret:a'").fetchall() == []
    feed = reader.changes("kv.strings")
    owner.mset({"cache:b": "x", "secret:b": "x"})
    owner.rename("secret:a", "open:b")
    owner.rename("open:a", "secret:c")
    changes = [(each.operation, (each.after or each.before)["value"]) for each in feed]
    assert changes == [("insert", "classified"), ("delete", "1")]


def test_sizes_and_exports_leave_out_what_is_hidden(db, owner, tmp_path):
    reader = user(db, "SELECT ON kv")
    owner.rpush("open:large", *LARGE)
    size = reader.info().size
    reader.export_file("kv.strings", tmp_path / "strings.csv")
    assert "open:a" in (text := (tmp_path / "strings.csv").read_text())
    assert "secret" not in text
    owner.delete("secret:a")
    owner.lpop("secret:list", 299)
    owner.delete("secret:list")
    [kv] = [each for each in db.info().containers if each.name == "kv"]
    assert reader.info().size == size == kv.size


def test_each_key_of_a_command_needs_what_is_done_to_it(db, owner):
    keys = keys_of(db, "SELECT ON KEYS 'open:*'", "ALL ON KEYS 'cache:*'")
    assert keys.copy("open:a", "cache:b")
    assert keys.sort("open:list", alpha=True, store="cache:list") == 1
    assert keys.bitop("OR", "cache:c", "open:a", "cache:a") == 1
    assert keys.mget("cache:b", "cache:c") == ["1", "3"]
    refused(keys, "GET other", "MGET open:a other", "SET open:a 2", "RENAME open:a cache:d")
    refused(keys, "COPY cache:a open:b", "LMOVE open:list cache:list LEFT LEFT", "GET secret:a")
    refused(keys, "SORT open:list BY other:*", "BLPOP cache:none open:list 0", "WATCH other")
    checks = "return {redis.acl_check_cmd('SET', KEYS[1], 1), redis.acl_check_cmd('DEL', KEYS[2])}"
    assert keys.eval(checks, 2, "cache:a", "open:a") == [1, None]


def test_a_queue_can_be_written_without_being_read(db, owner):
    writer = user(db, "INSERT, UPDATE, DELETE ON KEYS 'q:*'", "ALL ON KEYS 'cache:*'")
    keys = writer.keys
    assert [keys.rpush("q:jobs", *LARGE), keys.rpush("q:jobs", "last")] == [300, 301]
    assert (keys.set("q:text", "v", ex=9), keys.zadd("q:zset", {"m": 5})) == (True, 1)
    refused(keys, "LPOP q:jobs", "LREM q:jobs 0 last", "RPOPLPUSH q:jobs cache:l", "EXISTS q:jobs")
    refused(keys, "SET q:text w GET", "RENAME q:text cache:t", "SETRANGE q:text 0 HYLL")
    refused(keys, "ZADD q:zset GT 1 m", "ZADD q:zset CH 5 m", "ZREMRANGEBYSCORE q:zset 0 9")
    refused(keys, "ZREMRANGEBYRANK q:zset 0 0", "EXPIRE q:text 5 LT", "GEOADD q:zset CH 1 1 m")
    assert keys.keys() == [b"cache:a"]
    with writer.transaction() as tx:  # SQL puts a veil on it, beneath which commands must still go.
        assert tx.sql("SELECT count(*) FROM kv.lists").fetchall() == [(0,)]
        assert tx.keys.rpush("q:jobs", "more") == 302
        assert tx.keys.dbsize() == 1
        assert tx.sql("SELECT count(*) FROM kv.lists").fetchall() == [(0,)]
    assert owner.lrange("q:jobs", 0, -1) == [*LARGE, "last", "more"]


def test_one_refusal_undoes_a_whole_multi_but_not_a_plain_pipeline(db, owner, ana):
    with pytest.raises(redis.exceptions.NoPermissionError):
        ana.pipeline().set("open:b", 1).set("secret:b", 1).execute()
    assert not owner.exists("open:b")
    plain = ana.pipeline(transaction=False).set("secret:b", 1).set("open:b", 1)
    assert plain.execute(raise_on_error=False)[1] is True
    assert refusals(db) == 2


def test_watching_tells_nothing_of_a_hidden_key(db, owner, ana):
    with ana.pipeline() as pipeline:
        pipeline.watch("secret:a")
        owner.set("secret:a", "changed")
        pipeline.multi()
        assert pipeline.ping().execute() == [True]
        pipeline.watch("open:a")
        db.sql("LABEL KEYS 'open:a' AS 'ops'")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.ping().execute()


@pytest.mark.parametrize("hidden_later", [False, True])
def test_one_who_waits_for_a_hidden_key_holds_up_nobody(db, owner, ana, hidden_later):
    name = "later" if hidden_later else "secret:jobs"
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(ana.blpop, name, 30)
        until(lambda: owner.info("clients")["blocked_clients"] == 1)
        second = pool.submit(owner.blpop, name, 30)
        until(lambda: owner.info("clients")["blocked_clients"] == 2)
        db.sql("LABEL KEYS 'later' AS 'ops'")
        owner.rpush(name, "job")
        assert list(second.result()) == [name, "job"]
        if hidden_later:
            assert isinstance(first.exception(), facetdb.AccessDenied)
        else:
            [waiting] = [each for each in owner.client_list() if each["flags"] == "b"]
            owner.client_unblock(waiting["id"])
            assert first.result() is None


def test_channels_and_notifications_follow_the_keys(db, owner):
    owner.config_set("notify-keyspace-events", "KE$")
    keys = keys_of(db, "ALL ON KEYS 'open:*'", "ALL ON KEYS 'secret:*'", "SELECT ON KEYS '__*'")
    refused(keys, "SUBSCRIBE cache:c", "SSUBSCRIBE cache:c", "SUBSCRIBE __keyspace@0__:cache:a")
    refused(keys, "PUBLISH cache:c m", "SPUBLISH secret:c m", "PUBLISH __keyevent@0__:set cache:a")
    with keys.pubsub() as listener, owner.pubsub() as other:
        listener.subscribe("secret:c")
        listener.psubscribe("*")
        other.subscribe("open:c", "cache:c", "secret:d")
        other.psubscribe("secret:*")
        assert [owner.publish(name, "m") for name in ("open:c", "cache:c", "secret:c")] == [2, 1, 1]
        owner.mset({"open:a": 1, "cache:a": 1, "secret:a": 1})
        assert heard(listener, owner) == [
            ("open:c", "m"),
            ("__keyspace@0__:open:a", "set"),
            ("__keyevent@0__:set", "open:a"),
        ]
        assert (keys.pubsub_channels(), keys.pubsub_numpat()) == (["open:c"], 1)
        assert keys.pubsub_numsub("open:c", "secret:d") == [("open:c", 1), ("secret:d", 0)]
        assert keys.info("stats")["pubsub_channels"] == 1
        assert (len(owner.pubsub_channels()), owner.pubsub_numpat()) == (4, 2)


def test_a_message_is_delivered_under_the_rights_of_that_moment(db, owner, ana):
    with ana.pubsub() as listener:
        listener.psubscribe("*")
        owner.publish("cache:c", "unread when it was hidden")
        db.sql("LABEL KEYS 'cache:*' AS 'eu'; GRANT LABEL 'ops' TO ana")
        owner.publish("secret:c", "now open")
        assert heard(listener, owner) == [("secret:c", "now open")]
        db.sql("REVOKE SELECT ON kv FROM ana")
        owner.publish("open:c", "too late")
        with pytest.raises(redis.exceptions.NoPermissionError):
            heard(listener, owner)


def test_no_message_follows_a_revocation_by_another_process(target):
    with facetdb.open(target) as db, facetdb.open(target) as other:
        keys = keys_of(db, "SELECT ON kv")
        with keys.pubsub() as listener:
            listener.psubscribe("*")
            assert listener.get_message(timeout=10)["type"] == "psubscribe"
            other.sql("LABEL KEYS 'secret:*' AS 'ops'")
            db.keys.pipeline().publish("secret:c", "hidden").publish("open:c", "shown").execute()
            assert listener.get_message(timeout=10)["data"] == "shown"


def test_each_user_has_scripts_apart(db, owner, ana):
    bo, sha = keys_of(db, "ALL ON kv"), ana.script_load("return 'a password'")
    assert [each.script_exists(sha) for each in (ana, bo, owner)] == [[True], [False], [False]]
    with pytest.raises(redis.exceptions.NoScriptError):
        bo.evalsha(sha, 0)
    assert bo.script_flush()
    assert ana.evalsha(sha, 0) == "a password"
    assert owner.script_flush()
    assert ana.script_exists(sha) == [False]


def test_only_its_user_or_a_superuser_can_kill_a_script(db, owner, ana):
    def kills(keys):
        try:
            return keys.script_kill()
        except redis.ResponseError:
            return False

    bo = keys_of(db, "ALL ON kv")
    for killer in (ana, owner):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(ana.eval_ro, "while true do end", 0)
            assert not any(kills(bo) for _ in range(50))
            until(lambda killer=killer: kills(killer))
            assert "Script killed" in str(running.exception())


def test_the_embedded_client_stays_who_it_is(db, owner, ana):
    db.sql("CREATE USER root PASSWORD 'pw' SUPERUSER")
    with pytest.raises(facetdb.Unsupported, match="as_user"):
        ana.auth("pw", "root")
    assert ana.execute_command("RESET") == "RESET"
    assert (ana.acl_whoami(), ana.get("secret:a")) == ("ana", None)
    db.sql("DROP USER ana")
    for call in (ana.ping, ana.client_id, ana.dbsize):
        with pytest.raises(facetdb.AccessDenied):
            call()
