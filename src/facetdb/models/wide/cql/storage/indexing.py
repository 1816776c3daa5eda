"""Secondary indexes: what `core.indexes` needs to know of a table.

An entry's term is that of a value, an element or a key, or of a key and then its value. A row is
entered by what it stores, so an expired cell keeps its entry until the row is next written.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from facetdb.core import indexes
from facetdb.core.catalog import Container, Index
from facetdb.core.indexes import IndexedSource
from facetdb.core.keyset import Range
from facetdb.core.records import Record
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.schema.tables import Fold, Secondary, Table
from facetdb.models.wide.cql.storage import layout, rows
from facetdb.models.wide.cql.types.base import Type

MAX_SORTED = 20_000
"""A range of an index that has more entries than this is no better than a scan."""


class StoredRows(IndexedSource):
    """Each record is {"row": the row as it is stored}."""

    def __init__(self, container: Container) -> None:
        table = tables.of(container)
        self.container, self.name = container, container.name
        self.prefix = layout.spaces(table).rows
        self._secondaries = {each.entry.id: (each, each.fold) for each in table.indexes}

    def decode(self, key: bytes, value: bytes) -> Record:
        return {"row": rows.decode(value)}

    def terms(self, index: Index, record: Record) -> Collection[bytes]:
        (_, column, part, _), fold = self._secondaries[index.id]
        row = record["row"]
        value = row[column.slot] if column.slot < len(row) else None
        return () if value is None else terms_of(column.type, part, value, fold)


def terms_of(type: Type, part: str, value: Any, fold: Fold = None) -> Collection[bytes]:
    """Those by which a value is found: of its keys, values or entries, or else of the whole."""
    if part in ("", "full"):
        return (term_of(type, value, fold),)
    first, last = type.members[0], type.members[-1]
    if part == "entries":
        return {first.term(key) + last.term(item) for key, item in value}
    if type.name == "map":
        value = [pair[part == "values"] for pair in value]
    return {term_of(first if part == "keys" else last, item, fold) for item in value}


def term_of(type: Type, value: Any, fold: Fold) -> bytes:
    return type.term(fold(value) if fold else value)


def build(txn: Transaction, table: Table, name: str) -> None:
    [index] = [each for each in table.container.indexes if each.name == name]
    table.container.derived(StoredRows).build(txn, index)


def equal(txn: Transaction, index: Secondary, term: bytes, keys: Range) -> Iterator[list[bytes]]:
    """Those of a range of keys that are entered under a term, in order, a page at a time."""
    return indexes.record_keys(txn, index.entry, term + keys[0], term + keys[1])


def between(txn: Transaction, index: Secondary, terms: Range) -> list[bytes] | None:
    """The keys that are entered under a range of terms, in order, unless they are too many."""
    found: list[bytes] = []
    for keys in indexes.record_keys(txn, index.entry, *terms):
        found += keys
        if len(found) > MAX_SORTED:
            return None
    return sorted(found)


def above(term: bytes, inclusive: bool) -> Range:
    return term if inclusive else prefix_end(term), b"\xff"


def below(term: bytes, inclusive: bool) -> Range:
    return b"\x00", prefix_end(term) if inclusive else term
