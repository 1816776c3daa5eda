"""Transactions, waiting and cancelling, among many tasks."""

import asyncio
import os
import random
import threading
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest

import facetdb
from facetdb.aio.threads import PLACES
from facetdb.core.attempts import QUICK
from facetdb.core.modes import Mode
from facetdb.models.keys.waiting import Waiters


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


async def cancelled(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def poppers(db):
    return len(db._store.local(Waiters)._by_key)


@asynccontextmanager
async def write_lock_held(db):
    taken, done = threading.Event(), threading.Event()

    def hold():
        db._store.engine.reserve_turn()
        with db._runner.block(Mode.LOCKED if db._store.engine.single_writer else Mode.READ):
            taken.set()
            done.wait()
        db._store.engine.release_turn()

    (holder := threading.Thread(target=hold)).start()
    await until(taken.is_set)
    try:
        yield
    finally:
        done.set()
        holder.join()


async def test_a_transaction_commits_all_or_nothing(adb):
    async def order(fails):
        async with adb.transaction() as tx:
            await asyncio.gather(tx.keys.incr("n"), tx.collection("c").insert_one({}))
            assert await tx.keys.blpop("none") is None
            if fails:
                raise KeyError
        return tx

    with pytest.raises(KeyError):
        await order(True)
    tx = await order(False)
    assert (await adb.keys.get("n"), await adb.collection("c").count_documents({})) == (b"1", 1)
    with pytest.raises(facetdb.UsageError, match="has ended"):
        await tx.keys.get("n")


async def test_db_is_refused_in_its_own_transaction_while_other_tasks_go_on(adb):
    began = asyncio.Event()

    async def other():
        await began.wait()
        await adb.keys.set("n", 5)

    async def own():
        async with adb.transaction() as tx:
            await tx.keys.incr("n")
            for misuse in (adb.keys.get("n"), adb.keys.blpop("q"), adb.transaction().__aenter__()):
                with pytest.raises(facetdb.UsageError, match="inside its own transaction"):
                    await misuse
            began.set()
            await beside

    beside = asyncio.create_task(other())
    with pytest.raises(facetdb.Conflict):
        await own()
    assert await adb.keys.get("n") == b"5"


async def test_run_gets_every_task_through_a_hot_key(adb):
    async def add(tx):
        n = int(await tx.keys.get("n") or 0)
        await asyncio.sleep(0.001)
        await tx.keys.set("n", n + 1)
        return n

    tasks = PLACES + 8
    assert sorted(await asyncio.gather(*(adb.run(add) for _ in range(tasks)))) == [*range(tasks)]


async def test_cancelling_a_repeated_loser_gives_up_its_turn(adb, db):
    attempts, has_turn = [], asyncio.Event()

    async def lose(tx):
        attempts.append(await tx.keys.incr("n"))
        if len(attempts) > QUICK:
            has_turn.set()
            await asyncio.Future()
        await asyncio.sleep(0.04)
        raise facetdb.Conflict("lost")

    task = asyncio.create_task(adb.run(lose))
    await has_turn.wait()
    await cancelled(task)
    assert await adb.keys.incr("n") == 1
    assert not getattr(db._store.engine, "_turns", None)


async def test_those_who_wait_for_commits_hold_no_thread(adb, db):
    await adb.collection("c").insert_one({})
    feeds = [await adb.changes("c", wait=None) for _ in range(50)]
    before = threading.active_count()
    changes = asyncio.gather(*map(anext, feeds))
    pops = asyncio.gather(*(adb.keys.blpop(f"q{n}") for n in range(100)))
    await until(lambda: poppers(db) == 100)
    assert threading.active_count() <= before + PLACES + 5
    async with adb.transaction() as tx:
        await tx.collection("c").insert_one({"_id": 1})
        for n in range(100):
            await tx.keys.rpush(f"q{n}", n)
    assert [int(item) for _, item in await pops] == [*range(100)]
    assert [change.key for change in await changes] == [{"_id": 1}] * 50


async def test_those_who_wait_for_the_write_lock_starve_no_reader_and_can_be_cancelled(adb, db):
    await adb.keys.set("n", 0)
    async with write_lock_held(db):
        first, *rest = [asyncio.create_task(adb.keys.incr("n")) for _ in range(2 * PLACES + 1)]
        await asyncio.sleep(0)
        assert await adb.keys.get("n") == b"0"
        await cancelled(first)
    assert max(await asyncio.gather(*rest)) == 2 * PLACES


async def test_a_wait_for_another_handles_lock_can_be_cancelled(target):
    with facetdb.open(target) as holder:
        async with facetdb.open_async(target) as adb:
            await adb.keys.set("n", 0)
            async with write_lock_held(holder):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(adb.keys.incr("n"), 0.05)
            assert await adb.keys.incr("n") == 1


async def test_closing_ends_every_wait(new_db):
    adb = facetdb.AsyncDatabase(new_db())
    await adb.collection("c").insert_one({})
    feed = await adb.changes("c", wait=None)
    waits = asyncio.gather(adb.keys.blpop("q"), anext(feed), return_exceptions=True)
    await until(lambda: poppers(adb.plain))
    await adb.close()
    assert [type(error) for error in await waits] == [facetdb.UsageError] * 2


ENDLESS = {
    "query": lambda db: db.sql("SELECT sum(hash(n)) FROM range(1000000000000) t(n)"),
    "sleep": lambda db: db.sql("INSERT INTO t VALUES (1); SELECT pg_sleep(1000)"),
    "cypher": lambda db: db.cypher(
        "CREATE (:P) WITH range(1, 9999) AS r UNWIND r AS a UNWIND r AS b UNWIND r AS c "
        "RETURN sum(a + b + c)",
        timeout=None,
    ),
    "script": lambda db: db.keys.eval(
        "redis.call('SET', 'k', 1) while redis.pcall('EXISTS', 'k') == 1 do "
        "redis.pcall('GET', 'other') end",
        0,
    ),
}


@pytest.mark.parametrize("work", ENDLESS)
async def test_a_timeout_stops_endless_work_which_leaves_nothing(adb, work):
    await adb.sql("CREATE TABLE t (n INT); SELECT sum(n) FROM t")
    await adb.cypher("RETURN 1")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.1):
            await ENDLESS[work](adb)
    async with adb.transaction() as tx:
        await tx.keys.set("kept", 1)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await ENDLESS[work](tx)
    assert (await adb.sql("SELECT count(*) FROM t")).fetchone() == (0,)
    assert await adb.graph.find_node("P") is None
    assert await adb.keys.keys() == [b"kept"]


@asynccontextmanager
async def paused_after_the_commit(db, coroutine):
    """Gives a task whose first commit is durable, while its call has yet to return."""
    reached, go_on = threading.Event(), threading.Event()
    db._store.on_commit = lambda: (reached.set(), go_on.wait())
    task = asyncio.create_task(coroutine)
    await until(reached.is_set)
    yield task
    await asyncio.sleep(0.01)
    db._store.on_commit, db._store.upkeep_due = None, 0
    go_on.set()


async def test_a_cancel_in_mid_commit_comes_at_the_next_await(adb, db):
    steps = []

    async def work():
        async with adb.transaction() as tx:
            await tx.keys.incr("n")
        steps.append("committed")
        await adb.keys.incr("n")

    async with paused_after_the_commit(db, work()) as task:
        task.cancel("why")
    with pytest.raises(asyncio.CancelledError, match="why"):
        await task
    assert (steps, await adb.keys.get("n"), task.cancelling()) == (["committed"], b"1", 1)


async def test_a_timeout_that_comes_too_late_is_forgotten(adb, db):
    limit = asyncio.timeout(None)

    async def work():
        async with limit:
            item = await adb.keys.lpop("q")
        return item, await adb.keys.llen("q")

    await adb.keys.rpush("q", "a")
    async with paused_after_the_commit(db, work()) as task:
        limit.reschedule(0)
    assert limit.expired()
    assert await task == (b"a", 0)


async def test_a_pipeline_that_has_written_gives_its_replies_in_spite_of_a_cancel(adb, db):
    await adb.keys.rpush("q", "a")
    task = asyncio.create_task(adb.keys.pipeline(False).lpop("q").blpop("none").execute())
    await until(lambda: poppers(db))
    task.cancel()
    assert await task == [b"a", None]


async def test_cancels_at_random_moments_lose_nothing_and_leave_nothing_open(adb, db):
    chance, items, got, commits = random.Random(1), 150, [], []

    async def take():
        got.append(int((await adb.keys.blpop("q"))[1]))

    async def count():
        async with adb.transaction() as tx:
            await tx.keys.incr("a")
            await tx.keys.incr("b")
        commits.append(None)

    async def follow():
        changes.append((await anext(feed)).key["_id"])

    await adb.collection("c").insert_one({})
    feed, changes = await adb.changes("c", wait=None), []
    for n in range(items):
        tasks = [asyncio.create_task(work()) for work in (take, count, follow)]
        await adb.keys.rpush("q", n)
        if n % 2:
            await adb.collection("c").insert_one({"_id": n})
        for task in tasks:
            await asyncio.sleep(chance.choice([0, 0, 0.0002, 0.001]))
            task.cancel()
        for task in tasks:
            with suppress(asyncio.CancelledError):
                await task
    assert got + [int(n) for n in await adb.keys.lrange("q", 0, -1)] == [*range(items)]
    assert [int(n or 0) for n in await adb.keys.mget("a", "b")] == [len(commits)] * 2
    changes += [change.key["_id"] async for change in adb.changes("c", feed.token)]
    assert changes == [*range(1, items, 2)]
    assert (poppers(db), db._store.idle._seen) == (0, {})


async def test_a_cursor_that_was_stopped_never_passes_for_whole(adb, db):
    reached = threading.Event()

    def items(txn):
        yield 1
        reached.set()
        while True:
            txn.spend(1)

    cursor = facetdb.AsyncListing(facetdb.Listing(db._runner.stream(items)), adb._threads)
    task = asyncio.create_task(cursor.to_list())
    await until(reached.is_set)
    await cancelled(task)
    assert await cursor.next() == 1
    for _ in range(2):
        with pytest.raises(facetdb.UsageError, match="a cancel stopped this cursor"):
            await cursor.to_list()
    assert not db._store.idle._seen


async def test_repeated_losers_wait_in_line_without_a_thread(adb):
    has_turn, go_on, tries = asyncio.Event(), asyncio.Event(), {}

    async def lose(tx):
        task = asyncio.current_task()
        tries[task] = tries.get(task, 0) + 1
        if tries[task] <= QUICK:
            raise facetdb.Conflict("lost")
        has_turn.set()
        await go_on.wait()
        return await tx.keys.incr("n")

    before, tasks = threading.active_count(), 5 * PLACES
    counts = asyncio.gather(*(adb.run(lose) for _ in range(tasks)))
    await until(lambda: has_turn.is_set() and sum(tries.values()) > tasks * QUICK)
    assert sum(tries.values()) == tasks * QUICK + 1
    assert threading.active_count() < before + 3 * PLACES
    go_on.set()
    assert sorted(await counts) == [*range(1, tasks + 1)]


async def test_whoever_has_the_turn_needs_no_place(adb):
    tries, has_turn, go_on = [], asyncio.Event(), asyncio.Event()

    async def lose(tx):
        tries.append(await tx.keys.incr("n"))
        if len(tries) <= QUICK:
            raise facetdb.Conflict("lost")
        has_turn.set()
        await go_on.wait()

    task = asyncio.create_task(adb.run(lose))
    await has_turn.wait()
    async with AsyncExitStack() as places:
        for _ in range(PLACES):
            await places.enter_async_context(adb._threads._calls.places)
        go_on.set()
        await until(task.done)
    assert await adb.keys.get("n") == b"1"


async def test_run_sees_a_conflict_through_a_task_group(adb):
    faults = [facetdb.Conflict("lost"), KeyError()]

    async def step(tx):
        await tx.keys.incr("n")
        raise faults.pop(0)

    async def work(tx):
        async with asyncio.TaskGroup() as group:
            group.create_task(step(tx))

    with pytest.raises(ExceptionGroup) as raised:
        await adb.run(work)
    assert raised.group_contains(KeyError)
    assert await adb.keys.get("n") is None


async def test_a_transactions_calls_take_one_place_and_end_with_its_block(adb):
    with suppress(KeyError):
        async with adb.transaction() as tx:
            calls = [ENDLESS["query"](tx), *(tx.keys.incr("n") for _ in range(2 * PLACES))]
            calls = asyncio.gather(*calls, return_exceptions=True)
            await until(lambda: adb._threads._calls.running)
            assert adb._threads._calls.places._value == PLACES - 1
            raise KeyError
    for error in await calls:
        assert isinstance(error, facetdb.UsageError)
        assert "has ended" in str(error)
    assert await adb.keys.get("n") is None


@pytest.mark.parametrize("work", [*ENDLESS, "plain"])
async def test_closing_stops_what_is_running(new_db, work):
    adb, began = facetdb.AsyncDatabase(new_db()), threading.Event()
    await adb.sql("CREATE TABLE t (n INT)")
    if work == "plain":
        await adb.create_function("began", lambda n: began.set() or n, ["BIGINT"], "BIGINT")
        query = "SELECT sum(hash(began(n))) FROM range(1000000000000) t(n)"
        task = asyncio.create_task(asyncio.to_thread(adb.plain.sql, query))
        await until(began.is_set)
    else:
        task = asyncio.create_task(ENDLESS[work](adb))
        await asyncio.sleep(0.05)
    await adb.close()
    with pytest.raises(facetdb.UsageError, match="the database is closed"):
        await task


async def test_a_cancel_outlasts_a_timeout_that_came_with_it(adb, db):
    limit = asyncio.timeout(None)

    async def work():
        async with limit:
            await adb.keys.incr("n")
        await adb.keys.incr("n")

    async with paused_after_the_commit(db, work()) as task:
        limit.reschedule(0)
        task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await adb.keys.get("n") == b"1"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_loops_in_turn_at_once_and_after_a_fork(target):
    async def count():
        await asyncio.gather(*(adb.keys.incr("n") for _ in range(2 * PLACES)))

    with facetdb.open(target) as db:
        adb = facetdb.AsyncDatabase(db)
        asyncio.run(count())
        (other := threading.Thread(target=asyncio.run, args=[count()])).start()
        asyncio.run(count())
        other.join()
        if not (child := os.fork()):
            try:
                asyncio.run(count())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert int(db.keys.get("n")) == 4 * 2 * PLACES
