"""A user's program. It is type-checked, and never run.

Each misuse is marked with the error that it must give, since a mark without one is an error too.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, assert_type

import redis
import redis.asyncio
from pymongo.results import InsertOneResult, UpdateResult

import facetdb
import facetdb_pytest

Document = dict[str, Any]


def checkout(tx: facetdb.Transaction) -> int:
    return tx.keys.incr("orders")


def plain() -> None:
    with facetdb.open("shop.facet", timeout=5) as db:
        assert_type(db, facetdb.Database)
        client: redis.Redis = db.keys
        assert_type(client.llen("q"), int)
        assert_type(db.keys.get("k"), bytes | str | None)
        orders = db.collection("orders")
        assert_type(orders.insert_one({}), InsertOneResult)
        assert_type(orders.find_one({}), Document | None)
        assert_type(orders.find().sort("n").limit(1).to_list(), list[Document])
        assert_type(orders.watch(), facetdb.ChangeStream)
        assert_type(db.documents()["orders"], facetdb.Collection)
        assert_type(db.wide("w").scan(), Iterator[tuple[bytes, dict[bytes, Any]]])
        assert_type(db.graph.node(db.graph.add_node("P")), facetdb.Node)
        assert_type(db.graph.shortest_path(1, 2), facetdb.Path | None)
        assert_type(db.bucket("b").get("k"), facetdb.Got)
        assert_type(db.xml("x").xpath("/a"), list[facetdb.Match])
        for result in (db.sql(""), db.cypher(""), db.cql(""), db.sparql("")):
            assert_type(result, facetdb.Result)
            assert_type(result.fetchone(), tuple[Any, ...] | None)
            assert_type(result.types, list[facetdb.ColumnType])
            assert_type(result.rowcount, int)
        with db.transaction() as tx:
            assert_type(tx, facetdb.Transaction)
        assert_type(db.run(checkout), int)
        for change in db.changes("orders"):
            assert_type(change, facetdb.Change)
        with db.serve() as server:
            assert_type(server.cql_address, tuple[str, int])
        assert_type(db.as_user("ana").import_files("a.csv", "a"), facetdb.ImportReport)
        assert_type(db.export_file("a", "a.csv"), facetdb.ExportReport)
        assert_type(db.backup("b.facet"), facetdb.CopyReport)
        assert_type(db.info(), facetdb.Info)
        assert_type(facetdb.sync(db, "b.facet", "carts"), facetdb.SyncReport)

        facetdb.open("shop.facet", time_out=5)  # type: ignore[call-arg]
        facetdb.Databse  # type: ignore[attr-defined]  # noqa: B018
        db.sql(5)  # type: ignore[arg-type]
        db.keys.get(None)  # type: ignore[arg-type]
        db.graph.edges(1, direction="up")  # type: ignore[arg-type]
        orders.insert({})  # type: ignore[attr-defined]
        tx.serve()  # type: ignore[attr-defined]


async def checkout_async(tx: facetdb.AsyncTransaction) -> int:
    return await tx.keys.incr("orders")


async def with_asyncio() -> None:
    assert_type(await facetdb.open_async(":memory:"), facetdb.AsyncDatabase)
    async with facetdb.open_async("shop.facet", timeout=5) as db:
        assert_type(db, facetdb.AsyncDatabase)
        client: redis.asyncio.Redis = db.keys
        assert_type(await client.llen("q"), int)
        assert_type(await db.keys.get("k"), bytes | str | None)
        orders = db.collection("orders", namespace="shop")
        assert_type(orders.name, str)
        assert_type(await orders.update_one({}, {}, upsert=True), UpdateResult)
        assert_type(await orders.find_one({}), Document | None)
        assert_type(await orders.create_index("n"), str)
        assert_type(await orders.find().sort("n").limit(1).to_list(), list[Document])
        async for document in await orders.aggregate([]):
            assert_type(document, Document)
        assert_type(await orders.watch(), facetdb.AsyncChangeStream)
        assert_type(db.documents()["orders"], facetdb.AsyncCollection)
        async for row, _ in (await db.create_wide("w", {})).scan():
            assert_type(row, bytes)
        nodes: AsyncIterator[facetdb.Node] = db.graph.nodes("P")
        assert_type(await db.graph.neighbors((await anext(nodes)).id), list[int])
        assert_type(await db.bucket("b").get("k"), facetdb.Got)
        assert_type(await db.xml("x").xpath("/a"), list[facetdb.Match])
        for result in (
            await db.sql(""),
            await db.cypher(""),
            await db.cql(""),
            await db.sparql(""),
        ):
            assert_type(result, facetdb.Result)
        async with db.transaction() as tx:
            assert_type(tx, facetdb.AsyncTransaction)
        assert_type(await db.run(checkout_async), int)
        async for change in db.changes("orders"):
            assert_type(change, facetdb.Change)
        assert_type(await db.changes("orders"), facetdb.AsyncChangeFeed)
        async with db.serve(redis_port=0) as server:
            assert_type(server.redis_url, str)
        assert_type(await (await db.as_user("ana")).import_files("a.csv"), facetdb.ImportReport)
        assert_type(await db.backup("b.facet"), facetdb.CopyReport)

        await facetdb.open_async("shop.facet", time_out=5)  # type: ignore[call-arg]
        db.sql("SELECT 1")  # type: ignore[unused-coroutine]
        await db.sql(5)  # type: ignore[arg-type]
        await db.run(checkout)  # type: ignore[arg-type]
        await orders.find()  # type: ignore[misc]
        await orders.count_documents()  # type: ignore[call-arg]
        await orders.insert({})  # type: ignore[attr-defined]
        await db.graph.degree(1, direction="up")  # type: ignore[arg-type]
        await db.serve(redis_port="0")  # type: ignore[arg-type]


def test_with_fixtures(facetdb_server: facetdb.Server, facetdb_clock: facetdb_pytest.Clock) -> None:
    assert_type(facetdb_server.mongo_url, str)
    facetdb_clock.advance("soon")  # type: ignore[arg-type]
