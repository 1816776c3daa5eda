"""Waiting, watching and publishing: in process, over the wire, and between processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis

import facetdb
from facetdb.models.keys import inbox
from tests.servers import until


@pytest.fixture(params=["embedded", "served"])
def keys(request, db):
    if request.param == "embedded":
        yield db.keys.with_options(decode_responses=True)
        return
    with db.serve() as server, redis.from_url(server.redis_url, decode_responses=True) as client:
        yield client


@pytest.fixture
def pool():
    executor = ThreadPoolExecutor(8)
    yield executor
    executor.shutdown(wait=False)


def blocked(keys, pool, call, *arguments):
    before = keys.info("clients")["blocked_clients"]
    future = pool.submit(call, *arguments)
    until(lambda: keys.info("clients")["blocked_clients"] > before)
    return future


def subscribed(keys, *channels, patterns=()):
    listener = keys.pubsub()
    for subscribe, names in [(listener.subscribe, channels), (listener.psubscribe, patterns)]:
        for name in names:
            subscribe(name)
            assert listener.get_message(timeout=30)["channel"] == name
    return listener


def heard(listener, count):
    messages = [listener.get_message(timeout=30) for _ in range(count)]
    return [(message["channel"], message["data"]) for message in messages]


def elsewhere(target, code):
    program = f"import facetdb, sys\nkeys = facetdb.open(sys.argv[1]).keys\n{code}"
    return subprocess.Popen([sys.executable, "-c", program, target])


def test_waiters_are_served_in_order_of_arrival(keys, pool):
    waiting = [blocked(keys, pool, keys.blpop, ["other", "q"]) for _ in range(3)]
    keys.rpush("q", "a", "b")
    assert [each.result(30) for each in waiting[:2]] == [("q", "a"), ("q", "b")]
    assert not waiting[2].done()
    keys.rpush("other", "c")
    assert waiting[2].result(30) == ("other", "c")


def test_a_waiter_ignores_another_kind_and_is_woken_by_any_way_of_arriving(keys, pool):
    popper, ranker = (blocked(keys, pool, call, "q") for call in (keys.blpop, keys.bzpopmin))
    keys.zadd("q", {"m": 1})
    assert list(ranker.result(30)) == ["q", "m", 1]
    keys.pipeline().rpush("q", "gone").delete("q").execute()
    keys.pipeline().rpush("staged", "job").rename("staged", "q").execute()
    assert popper.result(30) == ("q", "job")


def test_a_wait_ends_at_its_timeout_or_when_unblocked(keys, pool):
    assert keys.blpop("q", 0.02) is None
    assert keys.pipeline().blpop("q", 0).execute() == [None]
    for error in (False, True):
        waiting = blocked(keys, pool, keys.blpop, "q")
        [client] = [each["id"] for each in keys.client_list() if each["flags"] == "b"]
        assert keys.client_unblock(client, error)
        assert ("UNBLOCKED" in str(waiting.exception(30))) is error
        assert not keys.client_unblock(client)


def test_a_transaction_never_waits_and_wakes_others_only_by_committing(db, pool):
    waiting = blocked(db.keys, pool, db.keys.blpop, "q")
    with suppress(ZeroDivisionError), db.transaction() as tx:
        assert tx.keys.blpop("q", 0) is None
        tx.keys.rpush("q", "rolled back")
        raise ZeroDivisionError
    with db.transaction() as tx:
        tx.keys.rpush("q", "committed")
    assert waiting.result(30) == (b"q", b"committed")


def test_closing_the_database_ends_a_wait(new_db, pool):
    with new_db() as db:
        waiting = blocked(db.keys, pool, db.keys.blpop, "q")
    assert isinstance(waiting.exception(30), facetdb.UsageError)


@pytest.mark.parametrize(
    ("meanwhile", "aborts"),
    [
        (lambda keys, clock: keys.set("k", "same"), True),
        (lambda keys, clock: keys.hset("large", 1, "changed"), True),
        (lambda keys, clock: keys.pipeline(False).set("new", 1).delete("new").execute(), True),
        (lambda keys, clock: keys.flushall(), True),
        (lambda keys, clock: keys.expire("k", 100), True),
        (lambda keys, clock: clock.advance(20), True),
        (lambda keys, clock: keys.set("other", 1), False),
        (lambda keys, clock: keys.setnx("k", 1), False),
        (lambda keys, clock: keys.delete("new"), False),
        (lambda keys, clock: keys.delete("expired"), False),
    ],
)
def test_exec_is_aborted_exactly_when_a_watched_key_was_touched(keys, clock, meanwhile, aborts):
    keys.pipeline().set("k", "same").set("expired", 1, ex=1).set("expiring", 1, ex=10).execute()
    keys.hset("large", mapping=dict.fromkeys(range(200), "v"))
    clock.advance(2)
    with keys.pipeline() as pipe:
        pipe.watch("k", "large", "new", "expired", "expiring")
        meanwhile(keys, clock)
        pipe.multi()
        with suppress(redis.WatchError):
            pipe.set("done", 1).execute()
    assert keys.exists("done") == (not aborts)


def test_watch_in_a_transaction_counts_only_later_writes(db):
    with db.transaction() as tx, tx.keys.pipeline() as pipe:
        tx.keys.set("k", 1)
        assert tx.keys.transaction(lambda pipe: (pipe.multi(), pipe.incr("k")), "k") == [2]
        pipe.watch("k")
        tx.keys.incr("k")
        with pytest.raises(redis.WatchError):
            pipe.execute()


def test_watch_loses_no_update_between_clients(keys, pool):
    keys.hset("h", mapping=dict.fromkeys(range(200), 0))

    def bump(pipe):
        value = int(pipe.hget("h", 7))
        pipe.multi()
        pipe.hset("h", 7, value + 1)

    list(pool.map(lambda _: keys.transaction(bump, "h"), range(40)))
    assert keys.hget("h", 7) == "40"


def test_messages_reach_those_who_subscribed_before(keys):
    with subscribed(keys, "other"):
        keys.publish("news", "too early")
        with subscribed(keys, "news", patterns=["n*"]) as listener:
            assert [keys.publish(channel, "m") for channel in ("news", "x", "note")] == [2, 0, 1]
            assert heard(listener, 3) == [("news", "m"), ("news", "m"), ("note", "m")]
            assert keys.pubsub_numsub("news", "x") == [("news", 1), ("x", 0)]
            assert (keys.pubsub_channels("n*"), keys.pubsub_numpat()) == (["news"], 1)
            listener.unsubscribe()
            assert heard(listener, 1) == [("news", 1)]
    until(lambda: keys.pubsub_numpat() == 0)


def test_shard_channels_are_apart_from_the_others(keys):
    with subscribed(keys, patterns=["*"]) as listener:
        listener.ssubscribe("c")
        assert heard(listener, 1) == [("c", 1)]
        assert (keys.spublish("c", "sharded"), keys.pubsub_shardchannels()) == (1, ["c"])
        assert listener.get_message(timeout=30)["type"] == "smessage"


def test_a_message_is_sent_only_if_its_transaction_commits(db):
    with subscribed(db.keys, b"c") as listener:
        with suppress(ZeroDivisionError), db.transaction() as tx:
            tx.keys.publish("c", "rolled back")
            raise ZeroDivisionError
        with db.transaction() as tx:
            with pytest.raises(redis.ResponseError):
                tx.keys.eval("redis.call('PUBLISH', 'c', 'undone') error('x')", 0)
            tx.keys.publish("c", "committed")
            assert listener.get_message() is None
        assert heard(listener, 1) == [(b"c", b"committed")]


def test_a_handler_runs_in_redis_pys_thread(db):
    got = []
    listener = db.keys.pubsub()
    listener.subscribe(c=lambda message: got.append(message["data"]))
    thread = listener.run_in_thread(0.01)
    db.keys.publish("c", "m")
    until(lambda: got == [b"m"])
    thread.stop()
    thread.join()
    assert db.keys.pubsub_channels() == []


def test_a_subscriber_that_falls_behind_is_told_and_subscribes_again(db, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_UNDELIVERED_BYTES", 1000)
    with subscribed(db.keys, b"c") as listener:
        for _ in range(3):
            db.keys.publish("c", bytes(2000))
        until(lambda: listener.connection._session.finished)
        with pytest.raises(redis.ConnectionError, match="unread"):
            listener.get_message()
        assert heard(listener, 1) == [(b"c", 1)]


def test_keyspace_notifications(db, keys, clock):
    keys.config_set("notify-keyspace-events", "Egxn$")
    assert keys.config_get("notify*") == {"notify-keyspace-events": "g$xnE"}
    with subscribed(keys, patterns=["__key*"]) as listener:
        keys.set("a", 1, ex=5)
        keys.rename("a", "b")
        keys.rpush("unasked", 1)
        keys.persist("missing")
        clock.advance(5)
        events = "new a, set a, expire a, new b, rename_from a, rename_to b, new unasked, expired b"
        expected = [event.split() for event in events.split(", ")]
        assert heard(listener, 8) == [(f"__keyevent@0__:{event}", key) for event, key in expected]
        keys.config_set("notify-keyspace-events", "KA")
        db.keys.with_options(db=3).hset("h", "f", 1)
        assert heard(listener, 1) == [("__keyspace@3__:h", "hset")]


@pytest.mark.parametrize(
    ("name", "value"), [("maxmemory", "1gb"), ("notify-keyspace-events", "Km"), ("nosuch", "1")]
)
def test_a_setting_that_would_have_no_effect_is_refused(db, name, value):
    with pytest.raises(facetdb.Unsupported):
        db.keys.config_set(name, value)


def test_a_lock_excludes_and_belongs_to_its_holder(keys, clock):
    first, second = (keys.lock("l", timeout=10, blocking=False) for _ in range(2))
    assert (first.acquire(), second.acquire(), first.extend(10)) == (True, False, True)
    clock.advance(21)
    assert second.acquire()
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        first.release()
    second.release()
    assert not keys.exists("l")


def test_all_of_it_works_between_processes(target):
    worker = """
listener = keys.pubsub(ignore_subscribe_messages=True)
listener.subscribe("down")
keys.rpush("ready", 1)
job = keys.blpop("jobs", 30)[1]
keys.set("watched", "same")
keys.publish("up", job + next(listener.listen())["data"])
"""
    with facetdb.open(target) as db, subscribed(db.keys, b"up") as listener:
        db.keys.set("watched", "same")
        with db.keys.pipeline() as pipe, elsewhere(target, worker) as process:
            pipe.watch("watched")
            assert db.keys.blpop("ready", 60)
            db.keys.rpush("jobs", "job, ")
            db.keys.publish("down", "message")
            assert heard(listener, 1) == [(b"up", b"job, message")]
            with pytest.raises(redis.WatchError):
                pipe.execute()
        assert (process.returncode, db.check()) == (0, [])


def test_processes_that_wait_on_one_queue_get_each_job_once(target):
    worker = "while keys.blmove('jobs', 'done', 30) != b'stop': pass"
    with facetdb.open(target) as db, elsewhere(target, worker), elsewhere(target, worker):
        for job in [*range(40), "stop", "stop"]:
            db.keys.rpush("jobs", job)
        until(lambda: not db.keys.llen("jobs"))
        assert db.keys.lrange("done", 0, -1) == [b"%d" % n for n in range(40)] + [b"stop"] * 2
