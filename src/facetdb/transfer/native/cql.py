"""A CQL table as a script for `cqlsh -f`: its schema, and its cells with their timestamps and TTLs.

It is not CSV, since cqlsh's COPY takes empty text for null, and has no place for either of those.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from facetdb.core.columns import literal
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema import keyspaces, tables
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage import cells, rows
from facetdb.models.wide.cql.storage.reader import Reader
from facetdb.models.wide.cql.storage.rows import Row
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.system import statements
from facetdb.models.wide.cql.types.base import Type
from facetdb.transfer.batches import TABLE
from facetdb.transfer.native import Job, Written
from facetdb.transfer.writers import write_lines

_BRACKETS = {"list": "[]", "set": "{}", "tuple": "()", "udt": "{}"}
_PLAIN = {"boolean", "tinyint", "smallint", "int", "bigint", "varint", "decimal", "blob"}
_PLAIN |= {"uuid", "timeuuid", "duration"}
"""Their constants are their JSON without quotes. Any value can be given as its bytes."""


def export(job: Job) -> Written:
    source = job.source(tables.MODEL, "cql", "a CQL table")
    table, now = tables.of(source.container), job.txn.now // 1000
    spell, written = _increments if table.counts else _inserts, 0
    with job.output() as stream:
        write_lines(stream, _schema(job.txn, table))
        for _, found in Reader(job.txn, table).scan(*source.span, False, 1000):
            write_lines(stream, (line for row in found for line in spell(table, row, now)))
            job.tell(written := written + len(found))
    return Written(TABLE, source.count(job.txn) if table.statics else written)


def _schema(txn: Transaction, table: Table) -> Iterator[str]:
    keyspace = keyspaces.lookup(txn, table.keyspace)
    labels = dict.fromkeys(_user_types(column.type for column in table.columns))
    for word, text in [
        ("KEYSPACE", statements.keyspace(keyspace)),
        *(("TYPE", statements.user_type(keyspace, label)) for label in labels),
        ("TABLE", statements.table(table, False)),
        *(("INDEX", statements.index(table, index)) for index in table.indexes),
    ]:
        yield text.replace(word, f"{word} IF NOT EXISTS", 1)


def _user_types(types: Iterable[Type]) -> Iterator[str]:
    """Each after those that it uses."""
    for each in types:
        yield from _user_types(each.members)
        if each.name == "udt":
            yield each.label


def _inserts(table: Table, row: Row, now: int) -> Iterator[str]:
    """One for each stamp. A collection goes whole, under the stamp of its newest element."""
    groups: dict[tuple[int, int], list[Column]] = defaultdict(list)
    for column in table.others:
        if row[column.slot] is not None:
            stamps: Any = rows.stamps_of(row, column)
            groups[max(filter(None, stamps)) if column.type.multicell else stamps].append(column)
    stamp, is_marked = cells.load(table, row, now).single.get(rows.MARKER, ((0, 0), None))
    if is_marked:
        groups.setdefault(stamp, [])
    key = [column for column in table.key if row[column.slot] is not None]
    for (timestamp, until), columns in groups.items():
        names = ", ".join(quote(each.name) for each in (*key, *columns))
        values = ", ".join(_literal(each.type, row[each.slot]) for each in (*key, *columns))
        using = f"USING TIMESTAMP {timestamp} AND TTL {until and until - now}"
        yield f"INSERT INTO {table} ({names}) VALUES ({values}) {using};"


def _increments(table: Table, row: Row, now: int) -> Iterator[str]:
    key = [column for column in table.key if row[column.slot] is not None]
    where = " AND ".join(
        f"{quote(each.name)} = {_literal(each.type, row[each.slot])}" for each in key
    )
    for column in table.others:
        if (count := row[column.slot]) is not None:
            name = quote(column.name)
            yield f"UPDATE {table} SET {name} = {name} + {count} WHERE {where};"


def _literal(type_: Type, value: Any) -> str:
    """Not JSON, from which Cassandra reads a decimal as a double, and which has no NaN."""
    if value is None:
        return "null"
    if type_.name == "map":
        pairs = (": ".join(map(_literal, type_.members, pair)) for pair in value)
        return f"{{{', '.join(pairs)}}}"
    if type_.name in _BRACKETS:
        is_record = type_.name in ("tuple", "udt")
        items = map(_literal, type_.members if is_record else repeat(type_.members[0]), value)
        if type_.name == "udt":
            items = map("{}: {}".format, map(quote, type_.fields), items)
        return ", ".join(items).join(_BRACKETS[type_.name])
    if type(value) is str and value.isprintable():
        return literal(value)
    if type_.name == "timestamp":
        return str(value)
    if type_.name in _PLAIN or (type(value) is float and math.isfinite(value)):
        return type_.to_json(value).strip('"')
    return f"blobAs{type_.name}(0x{type_.encode(value).hex()})"
