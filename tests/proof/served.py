"""List-append histories through the stock drivers, on two servers that share one database."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import product

from tests import servers
from tests.proof import cells, clients, histories
from tests.proof.drivers import Bolt, Cql, Mongo, Redis, Refused, Sql

KINDS = Redis, Mongo, Bolt, Cql, Sql, Sql
_ATTEMPTS = 5


def prepare_server():
    """It reads even small containers from mirrors, and pauses between its check and its write."""
    cells.use_tiny_mirrors()
    histories.dawdle(random.Random(), 0.005, 0.02)


@contextmanager
def drivers_of_two_servers(target, plant=""):
    """Each kind on each server. `plant` is Python for both to run."""
    prelude = f"from tests.proof import served\nserved.prepare_server()\n{plant}"
    with ExitStack() as stack:
        both = [stack.enter_context(servers.facetdb_server(target, prelude=prelude)) for _ in "ab"]
        yield [
            stack.enter_context(closing(kind(server.ports[kind.scheme])))
            for kind, server in product(KINDS, both)
        ]


def client(driver, seed, turn):
    """Like `histories.client`. Each turn has lists of its own, which keeps them short."""
    draw = random.Random(f"{seed}.{turn}")
    models = [model for model in driver.reads if model != "rdf"]  # Nobody here appends to those.
    for number in range(_ATTEMPTS):
        name, reads, appends, committed = f"{seed}.{turn}.{number}", [], [], True
        lists = [(model, f"{turn}{letter}") for model in models for letter in "abc"]
        lists += [cell for cell in lists if cell[0] in driver.writes] * 2
        try:
            with driver.transaction():
                for cell in dict.fromkeys(draw.sample(lists, draw.randint(2, 4))):
                    text = driver.get(*cell) or ""
                    reads.append((cell, text.split()))
                    if cell[0] in driver.writes and draw.random() < 0.5:
                        appends.append((cell, name))
                        driver.put(*cell, f"{text} {name}")
                    yield
        except Refused:
            committed = False
        yield histories.Attempt(name, committed, reads, appends)


def interleaved(drivers, turn):
    """In one thread and a seeded order, so that a planted bug shows on every run."""
    jobs = [(lambda _, seed: client(drivers[seed], seed, turn), n) for n in range(len(drivers))]
    return clients.interleaved(None, jobs)


def side_by_side(drivers, turn):
    """Each driver on a thread of its own, so that the two servers commit at the same moment."""
    running = [client(driver, seed, turn) for seed, driver in enumerate(drivers)]
    with ThreadPoolExecutor(len(drivers)) as pool:
        return [attempt for steps in pool.map(list, running) for attempt in steps if attempt]
