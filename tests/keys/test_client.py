import inspect
import pickle
import re
import socket
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from uuid import UUID

import pytest
import redis

import facetdb
from tests.security.users import user


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Stands in for the network, and fails any test that reached for it."""
    attempts = []

    def attempt(*arguments, **options):
        attempts.append(arguments)
        raise AssertionError("reached for the network")

    monkeypatch.setattr(socket, "socket", attempt)
    monkeypatch.setattr(socket, "getaddrinfo", attempt)
    yield
    assert attempts == []


def test_results_have_the_types_that_redis_py_gives(db):
    keys = db.keys
    assert isinstance(keys, redis.Redis)
    assert keys.set("k", 1.5) is True
    assert keys.incrbyfloat("k", 1) == 2.5
    assert type(keys.type("k")) is bytes
    assert keys.mget([]) == []
    assert keys.hset("h", mapping={"f": memoryview(b"v")}) == 1
    assert keys.hrandfield("h", 1, withvalues=True) == [b"f", b"v"]
    assert list(keys.hscan_iter("h")) == [(b"f", b"v")]
    keys["item"] = bytearray(b"x")
    assert ("item" in keys, keys["item"]) == (True, b"x")


def test_decimal_and_uuid_are_taken_as_their_text(db):
    db.keys.set(UUID(int=1), Decimal("42.50"))
    assert db.keys.get("00000000-0000-0000-0000-000000000001") == b"42.50"


def test_options_choose_decoding_and_a_database(db):
    text = db.keys.with_options(decode_responses=True)
    other = text.with_options(db=3)
    other.hset("h", "é", "ü")
    assert other.client().hgetall("h") == {"é": "ü"}
    assert other.pipeline().type("h").keys().execute() == ["hash", ["h"]]
    assert other.get_encoder().decode_responses
    assert text.dbsize() == 0
    with pytest.raises(facetdb.InvalidArgument, match="0 to 15"):
        db.keys.with_options(db=16)


def test_a_response_callback_belongs_to_one_client(db):
    db.keys.set("k", 7)
    db.keys.set_response_callback("GET", int)
    assert (db.keys.get("k"), db.keys.pipeline().get("k").execute()) == (7, [7])
    assert db.keys.client().get("k") == b"7"


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda keys: keys.hget("k", "f"), redis.ResponseError),
        (lambda keys: keys.set("k", None), redis.DataError),
        (lambda keys: keys.set("k", True), redis.DataError),
        (lambda keys: keys.set("k", "\ud800"), redis.DataError),
        (lambda keys: keys.with_options(decode_responses=True).get("k"), UnicodeDecodeError),
    ],
)
def test_errors_belong_to_both_families(db, call, kind):
    db.keys.set("k", b"\xff")
    with pytest.raises(kind) as caught:
        call(db.keys)
    assert isinstance(caught.value, facetdb.Error)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda keys: keys.dump("k"), "DUMP"),
        (lambda keys: keys.client_pause(1), "PAUSE"),
        (lambda keys: keys.monitor(), "MONITOR"),
        (lambda keys: keys.select(1), "SELECT"),
        (lambda keys: keys.with_options(protocol=2), "protocol"),
        (lambda keys: keys.json().pipeline().get("k").execute(), "JSON.GET"),
    ],
)
def test_what_is_missing_is_refused_by_name(db, call, name):
    with pytest.raises(facetdb.Unsupported, match=name) as caught:
        call(db.keys)
    assert isinstance(caught.value, redis.ResponseError)
    assert db.keys.dbsize() == 0


def test_libraries_that_take_a_pool_can_have_this_one(db):
    redis.Redis(connection_pool=db.keys.connection_pool).set("k", Decimal("1.50"))
    assert db.keys.get("k") == b"1.50"


@pytest.mark.parametrize("transaction", [True, False])
def test_a_pipeline_is_one_commit(db, transaction):
    pipe = db.keys.pipeline(transaction)
    for number in range(1000):
        pipe.set(number, number).execute_command("GET", number)
    before = db._store.commits
    assert pipe.execute()[-1] == b"999"
    assert db._store.commits - before <= 2  # The other may be the first upkeep.


def test_no_method_opens_a_socket(db):
    for client in (db.keys, db.keys.pipeline()):
        for name, method in inspect.getmembers(client, inspect.ismethod):
            waits = re.match(r"b[lrz].*(pop|move)|xread|transaction", name)
            for count in range(0 if name.startswith("_") or waits else 4):
                with suppress(Exception), warnings.catch_warnings(action="ignore"):
                    method(*["1"] * count)
    assert db.keys.ping()


@pytest.mark.parametrize("transaction", [True, False])
def test_a_failing_command_does_not_stop_the_others(db, transaction):
    pipe = db.keys.pipeline(transaction)
    first, error, nothing, last = pipe.set("a", "x").incr("a").mget([]).incr("b").execute(False)
    assert (first, nothing, last) == (True, [], 1)
    assert isinstance(error, redis.ResponseError)
    with pytest.raises(facetdb.Error, match=r"Command # 1 \(INCRBY a 1\) of pipeline caused"):
        pipe.incr("a").incr("b").execute()
    assert (len(pipe), db.keys.get("b")) == (0, b"2")


@pytest.mark.parametrize("bad", [("GET",), ("NOSUCH",)])
@pytest.mark.parametrize(("transaction", "written"), [(True, 0), (False, 1)])
def test_a_command_that_cannot_be_queued_stops_only_a_transaction(db, bad, transaction, written):
    with pytest.raises(redis.ResponseError, match="Command # 2"):
        db.keys.pipeline(transaction).set("a", 1).execute_command(*bad).execute()
    assert db.keys.exists("a") == written


def test_pipelines_are_atomic_between_threads(db):
    def bump(_):
        return db.keys.pipeline().incr("a").hincrby("h", "b").execute()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(bump, range(200))) == [[n, n] for n in range(1, 201)]


def test_a_transaction_sees_its_own_writes_and_rolls_them_back(db):
    db.keys.hset("old", mapping=dict.fromkeys(range(300), "v"))

    def fail(tx):
        assert tx.keys.pipeline().flushall().set("k", 1).incr("k").execute() == [True, True, 2]
        assert tx.keys.keys() == [b"k"]
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        db.run(fail)
    db.reclaim()
    assert (db.keys.keys(), len(db.keys.hgetall("old"))) == ([b"old"], 300)


def test_a_pipeline_does_not_outlive_its_transaction(db):
    with db.transaction() as tx:
        pipe = tx.keys.pipeline().set("k", 1)
    with pytest.raises(facetdb.UsageError):
        pipe.execute()


@pytest.mark.parametrize(
    ("read", "write", "conflicts"),
    [
        (("GET", "new"), ("SET", "new", 1), True),
        (("HGET", "h", 1), ("HSET", "h", 1, "w"), True),
        (("HLEN", "h"), ("HSET", "h", "new", "w"), True),
        (("DBSIZE",), ("SET", "new", 1), True),
        (("HGET", "h", 1), ("FLUSHDB",), True),
        (("HSET", "h", 1, "w"), ("HSET", "other", 1, "w"), False),
        (("SETEX", "a", 10, 1), ("SETEX", "b", 10, 1), False),
    ],
)
def test_transactions_conflict_over_keys(db, read, write, conflicts):
    db.keys.hset("h", mapping=dict.fromkeys(range(300), "v"))
    with suppress(facetdb.Conflict), db.transaction() as tx, ThreadPoolExecutor(1) as pool:
        tx.keys.execute_command(*read)
        tx.keys.set("mine", 1)
        pool.submit(db.keys.execute_command, *write).result()
    assert db.keys.exists("mine") == (not conflicts)


def test_a_principal_is_asked_for_what_each_command_needs(db):
    reader, writer = user(db, "SELECT ON kv").keys, user(db, "INSERT, UPDATE, DELETE ON kv").keys
    writer.set("k", "secret")
    assert reader.get("k") == b"secret"
    for denied in (
        lambda: reader.delete("k"),
        lambda: reader.pipeline().set("k", 1).execute(),
        lambda: writer.get("k"),
        lambda: writer.set("k", 1, get=True),
    ):
        with pytest.raises(facetdb.AccessDenied):
            denied()
    assert db.keys.get("k") == b"secret"
