"""Random CQL, as lines of a golden script, for comparing two servers.

Values, keys and timestamps come from small pools, so that writes collide and queries find rows.
What Cassandra leaves undefined is left out:

- a counter that is added to after it was deleted;
- two writes with one timestamp and one time to live, whose winner depends on the wall clock;
- several conditions of which one is false and one invalid, such as `< []`, tried in any order.

So are four reads that Cassandra 5.0 gets wrong, and whose answers nobody should copy:

- a storage-attached index does not find an empty string or blob;
- a filter on a static set or map finds elements that were deleted;
- `SELECT JSON *` over several partitions does not follow its ORDER BY;
- CONTAINS goes wrong on a frozen list that clusters in descending order.
"""

from random import Random
from typing import NamedTuple

from tests.cql.generator import reads, tables, writes

ROUNDS, WRITES, READS = 3, 30, 40


class Case(NamedTuple):
    schema: list
    statements: list


def case(seed):
    """One table, and rounds of writes to it and then reads."""
    rng = Random(seed)
    table = tables.table(rng)
    writer, statements = writes.Writer(rng, table), []
    for remaining in reversed(range(ROUNDS)):
        deletes_counters = not remaining
        statements += [writer.write() for _ in range(WRITES)]
        if table.counts and deletes_counters:
            statements += [writer.counter_deletion() for _ in range(3)]
        statements.append("SELECT * FROM t")
        statements += [reads.read(rng, table) for _ in range(READS)]
    return Case(table.schema, statements)
