"""What asyncio adds to a call, and how soon the pytest fixtures are ready."""

import asyncio
import statistics
import time

import facetdb
import facetdb_pytest
from benchmarks.harness import Line, duration, race


def transfer(db):
    with db.transaction() as tx:
        return tx.keys.incr("a") + tx.keys.decr("b")


async def transfer_async(db):
    async with db.transaction() as tx:
        return await tx.keys.incr("a") + await tx.keys.decr("b")


def both(work):
    return work, work


WORK = {
    "GET": both(lambda db: db.keys.get("k")),
    "SET": both(lambda db: db.keys.set("k", 1)),
    "find_one": both(lambda db: db.collection("c").find_one({"_id": 7})),
    "find, 1,000 documents": both(lambda db: db.collection("c").find().to_list()),
    "transaction of two writes": (transfer, transfer_async),
}


def run(folder, scale):
    yield fixtures(max(5, int(50 * scale)))
    with facetdb.open(folder / "a.facet") as db, asyncio.Runner() as loop:
        db.collection("c").insert_many({"_id": n} for n in range(1000))
        for name, work in WORK.items():
            calls = max(5, int((100 if name.startswith("find,") else 2000) * scale))
            yield overhead(name, db, loop, *work, calls)


def overhead(name, db, loop, plain, awaited, calls):
    twin = facetdb.AsyncDatabase(db)

    async def repeat():
        return [await awaited(twin) for _ in range(calls)]

    contenders = {
        "async": lambda _: loop.run(repeat()),
        "plain": lambda _: [plain(db) for _ in range(calls)],
    }
    ours, peer = (seconds / calls for seconds in race(contenders, 5, warm_up=1).values())
    added = f"{duration(max(ours - peer, 0))} more"
    return Line(f"async {name}", duration(ours), f"plain {duration(peer)}", added, "", None)


def fixtures(rounds):
    """Set-up and tear-down of both, without pytest. The first round also imports the server."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for db in facetdb_pytest.facetdb_db.__wrapped__(facetdb_pytest.Clock()):
            for server in facetdb_pytest.facetdb_server.__wrapped__(db):
                assert len(server.urls) >= 5
        times.append(time.perf_counter() - start)
    usual = statistics.median(times)
    first = f"the first {duration(times[0])}"
    return Line("facetdb_server fixture", duration(usual), first, "", "under 200 ms", usual < 0.2)
