"""The async API has all that the plain one has, and gives the same answers."""

import asyncio
import inspect
import subprocess
import sys
from datetime import timedelta

import pymongo
import pytest
import redis
import redis.asyncio

import facetdb

PAIRED = [name.removeprefix("Async") for name in facetdb.__all__ if name.startswith("Async")]


def public(kind):
    return {name for name in dir(kind) if name[0] != "_"}


@pytest.mark.parametrize("name", PAIRED)
def test_nothing_of_the_plain_api_is_missing(name):
    plain, twin = getattr(facetdb, name), getattr(facetdb, f"Async{name}")
    if name == "Keys":  # The rest is redis-py's business.
        assert {each for each in vars(plain) if each[0] != "_"} - public(twin) == set()
        return
    assert public(plain) - public(twin) == set()
    for member in public(plain):
        if inspect.isfunction(method := getattr(plain, member)):
            ours = inspect.signature(getattr(twin, member)).parameters.values()
            theirs = inspect.signature(method).parameters.values()
            assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


async def test_no_attribute_of_a_plain_object_is_missing(adb):
    async with adb.serve() as server:
        for twin in (server, adb.wide("w"), adb.bucket("b"), adb.xml("x"), adb.collection("c")):
            for name in public(twin._plain):
                assert name in dir(twin), (twin, name)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("AsyncCollection", "collection.AsyncCollection"),
        ("AsyncDocumentDatabase", "database.AsyncDatabase"),
        ("AsyncCursor", "cursor.AsyncCursor"),
        ("AsyncChangeStream", "change_stream.AsyncChangeStream"),
    ],
)
def test_what_pymongo_awaits_is_awaited(ours, theirs):
    module, name = theirs.split(".")
    ours, theirs = getattr(facetdb, ours), getattr(getattr(pymongo.asynchronous, module), name)
    for member in public(ours) & public(theirs):
        kinds = {inspect.iscoroutinefunction(getattr(each, member)) for each in (ours, theirs)}
        assert len(kinds) == 1, member


async def test_opening_awaited_or_entered(target):
    db = await facetdb.open_async(target)
    await db.keys.set("a", 1)
    await db.close()
    async with facetdb.open_async(target, create=False) as db:
        assert await db.keys.get("a") == b"1"
    with pytest.raises(facetdb.UsageError, match="closed"):
        await db.keys.get("a")
    with pytest.raises(facetdb.InvalidArgument, match="timeout"):
        await asyncio.create_task(facetdb.open_async(target, timeout=0))


async def test_keys(adb):
    keys = adb.keys.with_options(decode_responses=True)
    assert isinstance(keys, redis.asyncio.Redis)
    assert await keys.hset("h", mapping={"a": 1}) == 1
    assert await keys.hgetall("h") == {"a": "1"}
    assert [name async for name in keys.scan_iter()] == ["h"]
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        await keys.incr("h")
    script = keys.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    assert await script(["n"], [2]) == 2
    async with keys.pipeline() as pipe:
        await script(["n"], [3], client=pipe)
        assert await pipe.incr("n").get("n").execute() == [5, 6, "6"]
    async with keys.lock("lock", timeout=5):
        assert not await keys.lock("lock").acquire(blocking=False)
    assert await keys.blpop(["none"], 0.01) is None
    with pytest.raises(facetdb.Unsupported):
        keys.monitor()


async def test_watch(adb):
    async with adb.keys.pipeline() as pipe:
        await pipe.watch("n")
        assert await pipe.get("n") is None
        await adb.keys.set("n", 1)
        pipe.multi()
        with pytest.raises(redis.WatchError):
            await pipe.set("n", 2).execute()

    async def double(pipe):
        n = int(await pipe.get("n"))
        pipe.multi()
        pipe.set("n", n * 2)

    await asyncio.gather(*(adb.keys.transaction(double, "n") for _ in range(4)))
    assert await adb.keys.get("n") == b"16"


async def test_publish_and_subscribe(adb):
    async with adb.keys.pubsub() as listener:
        await listener.subscribe("news")
        assert (await listener.get_message())["type"] == "subscribe"
        assert await listener.get_message(timeout=0.01) is None
        waiting = asyncio.create_task(anext(listener.listen()))
        async with adb.transaction() as tx:
            await tx.keys.publish("news", "hello")
        assert (await waiting)["data"] == b"hello"
    assert await adb.keys.pubsub_numsub("news") == [(b"news", 0)]


async def test_documents(adb):
    orders = adb.collection("orders")
    await orders.insert_many({"_id": n, "odd": n % 2} for n in range(250))
    with pytest.raises(pymongo.errors.DuplicateKeyError):
        await orders.insert_one({"_id": 1})
    cursor = orders.find({"odd": 1}).sort("_id", -1).skip(1)
    assert [each["_id"] for each in await cursor.to_list(2)] == [247, 245]
    assert [each["_id"] async for each in cursor] == list(range(243, 0, -2))
    assert not cursor.alive
    assert len(await (await cursor.rewind()).to_list()) == 124
    assert await (await orders.aggregate([{"$count": "n"}])).to_list() == [{"n": 250}]
    with pytest.raises(pymongo.errors.OperationFailure):
        await orders.find({"$nothing": 1}).to_list()
    with pytest.raises(facetdb.Unsupported):
        orders.find_raw_batches()
    assert await adb.documents().orders.count_documents({}) == 250
    await orders.database.drop_collection(orders)
    assert await adb.documents().list_collection_names() == []


async def test_a_dropped_cursor_lets_go_of_its_snapshot(adb, db):
    await adb.collection("c").insert_many({} for _ in range(300))
    async for _ in adb.collection("c").find():
        assert db._store.idle._seen
        break
    while db._store.idle._seen:
        await asyncio.sleep(0.001)


async def test_a_change_stream(adb):
    orders = adb.collection("orders")
    await orders.insert_one({"_id": 0})
    async with await orders.watch(max_await_time_ms=1) as stream:
        assert await stream.try_next() is None
        waiting = asyncio.create_task(anext(stream))
        await orders.insert_one({"_id": 1})
        assert (await waiting)["fullDocument"] == {"_id": 1}
        await orders.drop()
        assert [event["operationType"] async for event in stream] == ["drop", "invalidate"]


async def test_the_change_feed(adb):
    await adb.sql("CREATE TABLE t (n INT PRIMARY KEY)")
    feed = await adb.changes("t")
    token = feed.token
    await adb.sql("INSERT INTO t VALUES (1), (2)")
    assert [change.after async for change in feed] == [{"n": 1}, {"n": 2}]
    assert len([change async for change in adb.changes("t", token, wait=0.01)]) == 2


async def test_a_function_of_the_wrong_kind_is_refused(adb, db, tmp_path):
    async def later(*_):
        raise AssertionError

    with pytest.raises(facetdb.UsageError, match=r"use facetdb\.open_async"):
        db.run(later)
    with pytest.raises(facetdb.UsageError, match="must be an async def"):
        await adb.run(lambda tx: None)
    for call in adb.bucket("b").update("k", later), adb.backup(tmp_path / "b", progress=later):
        with pytest.raises(facetdb.UsageError, match="not an async def"):
            await call


@pytest.mark.parametrize("value", ["DATE '12000-01-01'", "INTERVAL 2000000000 DAYS"])
async def test_a_value_that_python_cannot_hold_fails_only_its_fetch(adb, value):
    result = await adb.sql(f"SELECT {value}")
    assert result.arrow().num_rows == 1
    with pytest.raises(facetdb.QueryError, match="Python cannot hold"):
        result.fetchall()


async def test_the_other_models(adb):
    pages = await adb.create_wide("pages", {"c": {}})
    async with pages.batch(batch_size=2) as batch:
        for row in "abc":
            await batch.put(row, {"c:x": row})
    assert [row async for row, _ in pages.scan()] == [b"a", b"b", b"c"]
    a, b = [await adb.graph.add_node("P", {"n": n}) for n in (1, 2)]
    await adb.graph.add_edge(a, "KNOWS", b)
    assert [edge.target async for edge in adb.graph.edges(a)] == [b]
    assert (await adb.cypher("MATCH (p:P) RETURN sum(p.n)")).fetchall() == [(3,)]
    await adb.bucket("carts").put("ana", [1])
    assert await anext(adb.bucket("carts").keys()) == "ana"
    await adb.xml("notes").put("a", "<note>tea</note>")
    assert await adb.xml("notes").xpath("string(/note)") == [("a", "tea")]
    await adb.sparql("INSERT DATA { <urn:a> <urn:b> 5 }")
    assert (await adb.sparql("SELECT ?n { ?s ?p ?n }")).fetchall() == [(5,)]
    await adb.cql("CREATE TABLE k (id int PRIMARY KEY)")
    await adb.cql("INSERT INTO k (id) VALUES (?)", [7])
    result = await adb.sql("SELECT id, INTERVAL 1 DAY FROM k")
    assert list(result) == [(7, timedelta(days=1))]
    assert result.arrow().num_rows == 1


async def test_users_files_and_serving(adb, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n')
    await adb.import_files(tmp_path / "a.jsonl", "a")
    async with adb.serve() as server, redis.asyncio.from_url(server.redis_url) as client:
        await client.set("k", "v")
    assert await adb.keys.get("k") == b"v"
    await adb.backup(tmp_path / "copy.facet")
    async with facetdb.open_async(tmp_path / "copy.facet") as copy:
        assert (await copy.collection("a").find_one())["n"] == 1
    await adb.sql("CREATE USER root SUPERUSER; CREATE USER ana")
    with pytest.raises(facetdb.AccessDenied):
        await (await adb.as_user("ana")).collection("a").find_one()


NEVER_ON_THE_LOOP = """
import asyncio, concurrent.futures.thread, sys, threading
import facetdb
from facetdb.engine.sqlite import SQLiteEngine

faults = []

def note(what):
    if threading.current_thread() is threading.main_thread():
        faults.append(what)

def spied(name, method):
    return lambda *args, **options: note(name) or method(*args, **options)

for name in ("__init__", "_borrow", "_take_turn", "_give_back", "close"):
    setattr(SQLiteEngine, name, spied(name, getattr(SQLiteEngine, name)))

async def main():
    sys.addaudithook(lambda event, args: event in ("import", "open") and note(args[0]))
    async with facetdb.open_async(":memory:") as db:
        async with db.transaction() as tx:
            await tx.keys.pipeline().rpush("q", 1).execute()
            await tx.collection("c").insert_many([{"n": n} for n in range(200)])
            await tx.graph.add_node("P")
            await tx.bucket("b").put("k", 1)
        await db.keys.blpop("q")
        async with db.keys.pubsub() as listener:
            await listener.subscribe("news")
            await listener.get_message()
        async for _ in db.documents().c.find({"n": {"$gte": 0}}).sort("n"):
            break
        await (await db.collection("c").watch(max_await_time_ms=1)).try_next()
        [_ async for _ in db.changes("c", wait=0.001)]
        [_ async for _ in (await db.create_wide("w", {"f": {}})).scan()]
        (await db.sql("SELECT now(), uuid(), avg(n) FROM c")).fetchall()
        async with db.serve():
            pass
    print(faults)

asyncio.run(main())
"""


@pytest.mark.sqlite
def test_the_loop_neither_imports_nor_touches_the_engine():
    assert subprocess.check_output([sys.executable, "-c", NEVER_ON_THE_LOOP], text=True) == "[]\n"
