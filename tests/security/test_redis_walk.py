"""Every Redis command needs a log-in and its grant; and logging in, as stock clients do it."""

from contextlib import ExitStack

import pytest
import redis

import facetdb
from facetdb.models.keys import commands
from facetdb.models.keys.commands.table import COMMANDS
from facetdb.server import logins
from facetdb.server.redis import session
from tests.security.test_keys import refusals
from tests.security.users import audit
from tests.servers import Wire, request, until

commands.load()

EVERY = {each.name: each for it in COMMANDS.values() for each in (it, *it.subcommands.values())}
GROUPS = {"ACL", "CLIENT", "CONFIG", "PUBSUB", "SCRIPT", "XGROUP", "XINFO"}
"""Without a subcommand, these are no command."""
NO_LOGIN = {"AUTH", "QUIT", "RESET"}
NO_GRANT = NO_LOGIN | {"HELLO", "PING", "ECHO", "SELECT", "TIME", "ROLE", "SAVE", "LASTSAVE"}
NO_GRANT |= {"MULTI", "EXEC", "DISCARD", "UNWATCH", "ACL|WHOAMI"}
NO_GRANT |= {f"{way}UNSUBSCRIBE" for way in ("", "P", "S")}
NO_GRANT |= {n for n in EVERY if n.endswith("|HELP") or n.startswith(("CLIENT|", "COMMAND"))}
SAMPLES = {
    "SWAPDB": "0 1",
    "PUBSUB|NUMSUB": "1",
    "PUBSUB|SHARDNUMSUB": "1",
    "XREAD": "STREAMS 1 0",
    "XREADGROUP": "GROUP g c STREAMS 1 >",
}
"""For any other command, "1" serves as each argument: a key, a count of keys and a value."""
NAMELESS = {"KEYS", "SCAN", "RANDOMKEY", "DBSIZE", "FLUSHDB", "FLUSHALL", "INFO", "CONFIG|GET"}
NAMELESS |= {"PSUBSCRIBE", "PUBSUB|NUMPAT", "PUBSUB|CHANNELS", "PUBSUB|SHARDCHANNELS"}
NAMELESS |= {name for name in EVERY if name.startswith(("EVAL", "SCRIPT"))}
"""A grant on any pattern will do for these, and they keep within it."""

NOAUTH = b"-NOAUTH Authentication required.\r\n"
WRONGPASS = b"-WRONGPASS invalid username-password pair or user is disabled.\r\n"
OK = b"+OK\r\n"


@pytest.fixture
def server(db, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0.001)
    with db.serve() as running:
        yield running


@pytest.fixture
def connect(server):
    def connected(*credentials):
        wire = opened.enter_context(Wire(server.ports["redis"]))
        assert not credentials or wire.call("AUTH", *credentials) == OK
        return wire

    with ExitStack() as opened:
        yield connected


@pytest.fixture
def ana(db):
    db.sql("CREATE USER ana PASSWORD 'pw'")
    return "ana", "pw"


def samples(without):
    for name in sorted(EVERY.keys() - GROUPS - without):
        words = name.split("|")
        ones = ["1"] * (abs(EVERY[name].arity) - len(words))
        yield name, words + (SAMPLES[name].split() if name in SAMPLES else ones)


@pytest.mark.parametrize("who", ["new", "older than the users", "dropped"])
def test_no_command_works_without_a_login(db, connect, monkeypatch, who):
    monkeypatch.setattr(session, "MAX_STRANGER_REQUESTS", 1000)
    if who == "older than the users":
        assert (wire := connect()).call("SET", "1", "v") == OK
    db.sql("CREATE USER ana PASSWORD 'pw' SUPERUSER; GRANT ALL ON kv TO PUBLIC")
    if who == "dropped":
        wire = connect("ana", "pw")
        db.sql("DROP USER ana")
    elif who == "new":
        wire = connect()
    replies = {name: wire.call(*words) for name, words in samples(NO_LOGIN)}
    assert {name: reply for name, reply in replies.items() if reply != NOAUTH} == {}
    assert refusals(db) == len(replies)


@pytest.mark.parametrize("grant", ["ALL ON SCHEMA main", "ALL ON KEYS 'other:*'"])
def test_no_command_works_without_its_grant(db, connect, ana, grant):
    db.sql(f"GRANT {grant} TO ana")
    wire, exempt = connect(*ana), NO_GRANT | (NAMELESS if "KEYS" in grant else set())
    replies = {name: wire.call(*words) for name, words in samples(exempt)}
    assert {name: reply for name, reply in replies.items() if reply[:7] != b"-NOPERM"} == {}
    assert refusals(db) == len(replies)


def test_no_command_changes_anything_with_select_alone(db, connect, ana):
    db.keys.set("1", "1")
    db.sql("GRANT SELECT ON kv TO ana")
    wire, feed = connect(*ana), db.changes("kv.strings")
    for name, words in samples(NO_GRANT | {name for name in EVERY if "SUBSCRIBE" in name}):
        assert not EVERY[name].writes or wire.call(*words).startswith(b"-NOPERM"), name
        assert EVERY[name].writes or wire.call(*words), name
    assert list(feed) == []


def test_no_command_shows_or_changes_a_hidden_key(db, connect, ana):
    db.keys.set("1", "classified")
    db.sql("GRANT ALL ON kv TO ana; LABEL KEYS '1' AS 'ops'")
    wire = connect(*ana)
    for name, words in samples(NO_GRANT | {name for name in EVERY if "SUBSCRIBE" in name}):
        words[-1] = "0.001" if name.startswith(("BL", "BR", "BZ")) else words[-1]
        reply = wire.call(*words)
        assert b"classified" not in reply
        assert not reply.startswith(b"-WRONGTYPE"), name
    assert (db.keys.keys(), db.keys.get("1"), db.keys.ttl("1")) == ([b"1"], b"classified", -1)


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_logs_in(db, server, ana, protocol):
    def client(name=None, password=None):
        login = {"username": name, "password": password, "protocol": protocol, "retry": None}
        return redis.Redis(port=server.ports["redis"], db=1, decode_responses=True, **login)

    db.sql("""GRANT ALL ON kv TO ana; CREATE USER "default" PASSWORD 'other'""")
    with client(*ana) as named, client(password="other") as nameless:
        assert (named.acl_whoami(), nameless.acl_whoami()) == ("ana", "default")
        assert named.set("k", "v" * 100_000)
        db.sql("REVOKE UPDATE ON kv FROM ana")
        with pytest.raises(redis.exceptions.NoPermissionError, match="not been granted UPDATE"):
            named.set("k", "v")
        db.sql("DROP USER ana")
        with pytest.raises(redis.AuthenticationError):
            named.get("k")
    for credentials in [(), ("default", "wrong"), ("nobody", "other")]:
        with client(*credentials) as stranger, pytest.raises(redis.AuthenticationError):
            stranger.ping()


def test_a_wrong_password_and_an_unknown_user_are_answered_and_recorded_alike(db, connect, ana):
    wire = connect()
    for words in [("ana", "hunter2"), ("nobody", "hunter2"), ("hunter2",), ("ana", b"\xff")]:
        assert wire.call("AUTH", *words) == WRONGPASS
    assert wire.call("HELLO", 3, "AUTH", "ana", "hunter2", "SETNAME", "x") == WRONGPASS
    assert wire.call("AUTH", *ana) == OK
    assert wire.call("CLIENT", "GETNAME") == b"$-1\r\n"
    recorded = audit(db, "who", "event", "times", where="protocol = 'redis'")
    assert sorted(entry[:2] for entry in recorded for _ in range(entry[2])) == [
        *[("ana", "failed login")] * 3,
        ("ana", "login"),
        ("default", "failed login"),
        ("nobody", "failed login"),
    ]
    assert "hunter2" not in repr(audit(db, "*"))


def test_another_login_drops_what_the_first_had_open_and_a_failed_one_nothing(db, connect, ana):
    db.sql("CREATE USER root PASSWORD 'pw' SUPERUSER")
    wire = connect("root", "pw")
    wire.call("HELLO", 3)
    wire.call("SUBSCRIBE", "c")
    assert wire.call("AUTH", "ana", "wrong") == WRONGPASS
    assert wire.call("ACL", "WHOAMI") == b"$4\r\nroot\r\n"
    assert wire.call("AUTH", *ana) == OK
    assert db.keys.publish("c", "m") == 0
    assert wire.call("GET", "k").startswith(b"-NOPERM")
    assert wire.call("RESET") == b"+RESET\r\n"
    assert [wire.call("PING"), wire.call("MULTI")] == [NOAUTH] * 2


def test_a_transaction_or_a_subscription_from_before_the_first_user_ends(db, connect):
    queuer, listener = connect(), connect()
    assert [queuer.call("MULTI"), queuer.call("SET", "k", "v")] == [OK, b"+QUEUED\r\n"]
    listener.call("SUBSCRIBE", "c")
    db.sql("CREATE USER ana")
    db.keys.publish("c", "m")
    assert (queuer.call("EXEC"), listener.rest(), db.keys.exists("k")) == (NOAUTH, NOAUTH, 0)


def test_a_revocation_in_another_process_reaches_subscribers_and_waiters(target):
    with facetdb.open(target) as db, facetdb.open(target) as other, db.serve() as server:
        db.sql("CREATE USER ana PASSWORD 'pw'; GRANT ALL ON kv TO ana")
        with Wire(server.ports["redis"]) as listener, Wire(server.ports["redis"]) as waiter:
            assert [wire.call("AUTH", "ana", "pw") for wire in (listener, waiter)] == [OK] * 2
            listener.call("SUBSCRIBE", "c")
            waiter.send("BLPOP", "q", 0)
            until(lambda: db.keys.info("clients")["blocked_clients"])
            other.sql("REVOKE ALL ON kv FROM ana; GRANT ALL ON KEYS 'other:*' TO ana")
            other.keys.pipeline().publish("c", "m").rpush("q", "job").execute()
            assert [wire.reply()[:7] for wire in (listener, waiter)] == [b"-NOPERM"] * 2
            assert (listener.rest(), db.keys.llen("q")) == (b"", 1)


def test_a_stranger_is_given_little_room(db, connect, ana):
    for start, fault in [(b"*11\r\n", b"multibulk"), (b"*2\r\n$16385\r\n", b"bulk")]:
        (wire := connect()).socket.sendall(start)
        assert wire.rest() == b"-ERR Protocol error: unauthenticated %b length\r\n" % fault
    (wire := connect()).socket.sendall(b"PING\r\n" * 200)
    assert wire.rest() == NOAUTH * session.MAX_STRANGER_REQUESTS
    (wire := connect()).socket.sendall(request("AUTH", *ana) + request("ECHO", "x" * 20_000))
    assert (wire.reply(), len(wire.reply())) == (OK, 20_010)


def test_only_a_superuser_sees_or_disturbs_the_clients_of_others(db, connect, ana):
    db.sql("CREATE USER root PASSWORD 'pw' SUPERUSER; CREATE USER bo PASSWORD 'pw'")
    db.sql("GRANT ALL ON kv TO PUBLIC")
    root, bo, first, second = (connect(name, "pw") for name in ("root", "bo", "ana", "ana"))
    number = int(first.call("CLIENT", "ID")[1:])
    first.send("BLPOP", "q", 0)
    until(lambda: b"blocked_clients:1" in second.call("INFO"))
    assert [wire.call("CLIENT", "LIST").count(b"user=ana") for wire in (root, bo)] == [2, 0]
    assert b"connected_clients:1\r\nblocked_clients:0" in bo.call("INFO")
    assert b"total_commands" not in bo.call("INFO")
    for words in [("UNBLOCK", number), ("KILL", "ID", number), ("KILL", "USER", "ana")]:
        assert bo.call("CLIENT", *words) == b":0\r\n"
    bo.call("MULTI")
    bo.call("CLIENT", "KILL", "TYPE", "normal")
    assert bo.call("EXEC") == b"*1\r\n:0\r\n"
    assert bo.call("CONFIG", "SET", "notify-keyspace-events", "").startswith(b"-NOPERM")
    assert (second.call("CLIENT", "UNBLOCK", number), first.reply()) == (b":1\r\n", b"*-1\r\n")
    assert (root.call("CLIENT", "KILL", "USER", "ANA"), first.rest()) == (b":2\r\n", b"")
