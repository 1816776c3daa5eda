"""List-append histories, and the search for what no serial order could explain.

Each transaction appends unique words to lists and reads whole lists. A list's final state gives
the order of its versions, and so every dependency between two transactions: one wrote after the
other, read what it wrote, or read what it then replaced. A history is serializable exactly when
those form no cycle.
"""

import random
import time
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import facetdb
from facetdb.core.transaction import Transaction
from facetdb.engine import postgres_sql
from tests.proof import cells, clients


class Attempt(NamedTuple):
    name: str
    committed: bool
    reads: list
    """Each list that was read, and the words seen in it."""
    appends: list
    """Each list that was appended to, and the word."""


def client(db, seed, count, scans=0.2):
    """`scans` is the share of steps that read through SQL. Four in ten append."""
    draw = random.Random(seed)
    for number in range(count):
        reads, appends = [], []
        name, committed = f"{seed}.{number}", True

        def pick(number=number):  # Moving on to new lists keeps them short, and creates records.
            return draw.choice(cells.MODELS), f"{number // 25}{draw.choice('ab')}"

        if draw.random() < 0.15:
            cell = "keys", pick()[1]
            db.keys.append(cell[1], f" {name}")
            appends.append((cell, name))
        elif draw.random() < 0.15:
            found = cells.through_sql(db)
            reads = [(cell, _words(found.get(cell))) for cell in (pick(), pick(), pick(), pick())]
        else:
            try:
                with db.transaction() as tx:
                    for step in range(draw.randint(2, 4)):
                        cell, action = pick(), draw.random()
                        if action < scans:
                            text = cells.through_sql(tx, cell[0]).get(cell)
                        else:
                            text = cells.get(tx, *cell)
                        reads.append((cell, _words(text)))
                        if action > 0.6:
                            appends.append((cell, f"{name}.{step}"))
                            cells.put(tx, *cell, f"{text or ''} {name}.{step}")
                        yield
            except facetdb.Conflict:
                committed = False
        yield Attempt(name, committed, reads, appends)


def dawdle(draw, least, most):
    """Have this process pause for so many seconds between checking its reads and writing.

    Where writers run side by side, only the engine guards that moment.
    """

    def write_late(txn, session):
        time.sleep(draw.uniform(least, most))
        write(txn, session)

    write, Transaction._write = Transaction._write, write_late


def dawdling_client(db, seed, count, isolation=None):
    """`client` for a process of its own. `isolation` plants a bug."""
    if not db._store.engine.single_writer:
        dawdle(random.Random(seed), 0.02, 0.08)
    if isolation:
        postgres_sql.BEGIN_WRITE = f"BEGIN ISOLATION LEVEL {isolation}"
    for result in client(db, seed, count):
        yield result
        if result and int(result.name.partition(".")[2]) % 5 == 4:
            clients.wait_for_the_others()  # One that ran ahead would have its lists to itself.


def final_lists(db):
    return {cell: _words(text) for cell, text in cells.through_sql(db).items()}


def anomalies(history, final):
    committed = [attempt for attempt in history if attempt.committed]
    writer = {append: attempt.name for attempt in committed for append in attempt.appends}
    stored = [(cell, word) for cell, words in final.items() for word in words]
    found = [f"lost: {append}" for append in writer.keys() - set(stored)]
    found += [f"never committed: {append}" for append in set(stored) - writer.keys()]
    found += ["appended twice"] * (len(stored) > len(set(stored)))
    if found:
        return found
    before = defaultdict(set)
    for cell, words in final.items():
        for earlier, later in pairwise(words):
            before[writer[cell, later]].add(writer[cell, earlier])
    for attempt in committed:
        for cell, seen in attempt.reads:
            words = final.get(cell, [])
            if seen != words[: len(seen)]:
                return [f"{attempt.name} saw {cell} as it never was: {seen}"]
            if seen:
                before[attempt.name].add(writer[cell, seen[-1]])
            if len(seen) < len(words):
                before[writer[cell, words[len(seen)]]].add(attempt.name)
    try:
        TopologicalSorter({name: names - {name} for name, names in before.items()}).prepare()
    except CycleError as error:
        return [f"cycle: {error.args[1]}"]
    return []


def _words(text):
    return (text or "").split()
