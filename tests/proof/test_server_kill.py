"""`kill -9` of the server under 50 clients loses nothing that it acknowledged."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import facetdb
from facetdb.server import scheduler
from tests.servers import Wire, facetdb_server, request, until

CLIENTS = 50


def write(port, client, acknowledged):
    """Number the client's writes. Half are transactions over three kinds of key."""
    with suppress(OSError), Wire(port) as wire:
        while True:
            number = acknowledged[client] + 1
            if client % 2:
                steps = [("SET", f"last:{client}", number)]
            else:
                steps = [("MULTI",), ("SET", f"last:{client}", number)]
                steps += [("SADD", f"set:{client}", number), ("ZADD", "all", number, client)]
                steps += [("EXEC",)]
            wire.socket.sendall(b"".join(request(*step) for step in steps))
            replies = [wire.reply() for _ in steps]
            if not replies[-1].endswith(b"\r\n"):
                return
            assert b"-" not in b"".join(replies)
            acknowledged[client] = number


def faults(db, acknowledged):
    for client, number in enumerate(acknowledged):
        last = int(db.keys.get(f"last:{client}") or 0)
        if not number <= last <= number + 1:
            yield f"client {client} was told of {number}, and {last} is stored"
        others = db.keys.scard(f"set:{client}"), db.keys.zscore("all", client) or 0
        if client % 2 == 0 and others != (last, last):
            yield f"a transaction of client {client} is half there"


def test_nothing_acknowledged_is_lost(target, long):
    draw, acknowledged = random.Random(4), [0] * CLIENTS
    for _ in range(100 if long else 3):
        goal = min(acknowledged) + 2
        with ThreadPoolExecutor(CLIENTS) as pool, facetdb_server(target) as server:
            clients = [pool.submit(write, server.port, n, acknowledged) for n in range(CLIENTS)]
            until(lambda: min(acknowledged) >= goal)  # noqa: B023
            time.sleep(draw.uniform(0, 0.2))
            server.process.kill()
        for client in clients:
            client.result()
        with facetdb.open(target) as db:
            assert [*faults(db, acknowledged), *db.check()] == []


def test_the_checker_catches_a_reply_that_comes_without_its_commit(db, monkeypatch):
    def forgetful(runner, jobs, **options):
        with runner.block() as txn:
            outcomes = [job.run(txn) for job in jobs]
            txn._writes = type(txn._writes)()
        return outcomes

    monkeypatch.setattr(scheduler, "run_together", forgetful)
    acknowledged = [0, 0]
    with ThreadPoolExecutor(1) as pool, db.serve() as server:
        pool.submit(write, server.ports["redis"], 1, acknowledged)
        until(lambda: acknowledged[1])
    assert "client 1 was told of" in next(faults(db, acknowledged))
