"""The keys of a table.

    (table, ROWS)   | place                  -> a row that has something live; see `rows`
    (table, GRAVES) | place                  -> a row that has only tombstones
    (table, CUTS)   | partition              -> [the newest timestamp of its cuts]
    (table, CUTS)   | partition | start, end -> [timestamp, when it is purged]

    place     = partition | a term for each clustering column, inverted if it is descending
    partition = token | the partition key's bytes, or their hash if they are long

So rows are in Cassandra's order. A partition's static columns are a row whose place is the bare
partition. A *cut* is the tombstone of a range of places, or of a whole partition.

Invariants: a place is in at most one of ROWS and GRAVES. No row holds a cell that a tombstone
covers, since a deletion removes what it finds and a write checks for the deletions before it. A
read therefore looks only at ROWS, however much has been deleted.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from facetdb.core import indexes
from facetdb.core.catalog import Container
from facetdb.core.keyset import Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import descending, pack_bytes, pack_int, prefix_end
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.schema.tables import Column, Table

MAX_KEY_BYTES = 65_535
MIN_TOKEN, MAX_TOKEN = -(1 << 63), (1 << 63) - 1
EVERY_ROW: Range = b"\x00", b"\xff"
"""What follows the partition in the places of all its rows but the static one."""
WHOLE: Range = b"", b"\xff"

_ROWS, _GRAVES, _CUTS = range(3)
_SHORT_KEY, _HASH_BYTES = 32, 33
_INT_ZERO = pack_int(0)[0]
_LOW = (1 << 64) - 1
_C1, _C2 = 0x87C37B91114253D5, 0x4CF5AD432745937F
_BLOCKS = struct.Struct("<QQ").iter_unpack
_SIGNS = bytes(byte >> 7 for byte in range(256))


class Spaces:
    """The prefixes of a table's keys. Get it with `spaces`."""

    def __init__(self, container: Container) -> None:
        self.rows, self.graves, self.cuts = map(container.space, (_ROWS, _GRAVES, _CUTS))


def spaces(table: Table) -> Spaces:
    return table.container.derived(Spaces)


def partition(columns: Sequence[Column], values: Sequence[Any]) -> bytes:
    raw = partition_bytes(columns, values)
    if not raw:
        raise Invalid(f"the partition key {columns[0].name} cannot be empty")
    name = raw if len(raw) <= _SHORT_KEY else blake2b(raw, digest_size=_HASH_BYTES).digest()
    return pack_int(token(raw)) + pack_bytes(name)


def partition_bytes(columns: Sequence[Column], values: Sequence[Any]) -> bytes:
    """The key as Cassandra serializes it, which decides its token."""
    if len(columns) == 1:
        raw = columns[0].type.encode(values[0])
    else:
        parts = [column.type.encode(value) for column, value in zip(columns, values, strict=True)]
        raw = b"".join([(len(part) & 0xFFFF).to_bytes(2) + part + b"\x00" for part in parts])
    if len(raw) > MAX_KEY_BYTES:
        raise _too_long("partition key", columns)
    return raw


def clustering(columns: Sequence[Column], values: Sequence[Any]) -> bytes:
    """The terms of some clustering columns."""
    packed = b""
    for column, value in zip(columns, values, strict=False):
        term = column.type.term(value)
        packed += descending(term) if column.descending else term
        if len(term) > MAX_KEY_BYTES and len(column.type.encode(value)) > MAX_KEY_BYTES:
            raise _too_long("clustering key", [column])
    return packed


def place_of(table: Table, row: Sequence[Any]) -> bytes:
    key = row[tables.FIRST_SLOT : tables.FIRST_SLOT + len(table.key)]
    count = len(table.partition)
    rest = () if key[-1] is None else key[count:]
    return partition(table.partition, key[:count]) + clustering(table.clustering, rest)


def partition_end(key: bytes) -> int:
    """How much of a key, in any space, its partition takes up."""
    return key.index(0, SPACE_BYTES + 1 + abs(key[SPACE_BYTES] - _INT_ZERO)) + 1


def tokens(low: int, high: int) -> Range:
    """The places whose tokens are from `low` to `high`, both included."""
    return pack_int(low), pack_int(high + 1)


def truncate(txn: Transaction, table: Table) -> None:
    own = spaces(table)
    for prefix in (own.rows, own.graves, own.cuts, *map(indexes.prefix, table.container.indexes)):
        txn.delete_range(prefix, prefix_end(prefix))


def token(raw: bytes) -> int:
    """Half of MurmurHash3, as Cassandra has it: there the last bytes are taken as signed.

    No library has that variant, and drivers compute it too. No bytes come before every key.
    """
    if not raw:
        return MIN_TOKEN
    one = two = 0
    whole = len(raw) & ~15
    for low, high in _BLOCKS(raw[:whole]) if whole else ():
        one ^= _mixed(low, _C1, 31, _C2)
        one = (((one << 27 | one >> 37) + two) * 5 + 0x52DCE729) & _LOW
        two ^= _mixed(high, _C2, 33, _C1)
        two = (((two << 31 | two >> 33) + one) * 5 + 0x38495AB5) & _LOW
    if len(raw) > whole:
        one ^= _mixed(_signed(raw[whole : whole + 8]), _C1, 31, _C2)
    if len(raw) > whole + 8:
        two ^= _mixed(_signed(raw[whole + 8 :]), _C2, 33, _C1)
    two ^= len(raw)
    one = ((one ^ len(raw)) + two) & _LOW
    result = (_spread(one) + _spread((one + two) & _LOW)) & _LOW
    return result if result <= MAX_TOKEN else MAX_TOKEN if result == 1 << 63 else result - _LOW - 1


def _signed(tail: bytes) -> int:
    """Each byte with its high bit set inverts all that are above it."""
    word = int.from_bytes(tail, "little")
    if not tail.isascii():
        flips = int.from_bytes(tail.translate(_SIGNS), "little") * 0x0101010101010100
        word ^= (flips & 0x0101010101010101) * 0xFF
    return word


def _mixed(word: int, first: int, turn: int, second: int) -> int:
    word = word * first & _LOW
    return (word << turn | word >> 64 - turn) * second & _LOW


def _spread(word: int) -> int:
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCD & _LOW
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53 & _LOW
    return word ^ word >> 33


def _too_long(what: str, columns: Sequence[Column]) -> Invalid:
    names = ", ".join(column.name for column in columns)
    return Invalid(f"a {what} may have {MAX_KEY_BYTES:,} bytes at most, and {names} has more")
