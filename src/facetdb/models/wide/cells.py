"""The cells of a wide table: how they are stored, put and removed. `walks` reads them.

    (table, CELLS, family number, row, qualifier, timestamp descending) -> contents

    contents = 00 | value
             | 01 | length of the label (2 bytes, big-endian) | label in UTF-8 | value

Each family is a key range of its own. Within one, rows and qualifiers sort bytewise, and the
newest version of a column comes first. The first byte of the contents is flags, whose other bits
are set aside for what else a cell may carry before its value.

A cell expires at its timestamp plus its family's time to live, so that time is stored nowhere but
in `core.expiry`. Expired cells are always the oldest of their column.

Invariants:
- A column has at most its family's `max_versions` keys. A put removes the versions that it pushes
  out, and a delete removes keys, so the stored cells are the visible ones and the expired ones.
- A key is in `core.expiry` exactly if its family has a time to live, for the time that it expires.
- If any cell has a label, the policy knows: see `marks.expect_labelled_cells`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from facetdb.core import expiry
from facetdb.core.catalog import Container
from facetdb.core.keyset import Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import descending, pack_bytes, pack_int, prefix_end, unpack, unpack_int
from facetdb.errors import Corrupt, InvalidArgument

MAX_FAMILIES = 255
MAX_TIMESTAMP = (1 << 63) - 1
END_OF_TIME = MAX_TIMESTAMP + 1
ALL_VERSIONS = (1 << 31) - 1
"""The `max_versions` that keeps every version, and so spares a put from counting them."""
FAMILY_BYTES = SPACE_BYTES + len(pack_int(MAX_FAMILIES))
"""The length of every family's prefix, as their numbers run from 1."""
EVERY: Range = b"", prefix_end(b"")
"""The range of all packed rows, or of all packed qualifiers."""
FEW = 64
"""About as many keys as can be read in the time that a further read would take to begin."""

_CELLS = 0
_PLAIN, _LABELLED = b"\x00", b"\x01"
_LABEL_START = 3


class Family(NamedTuple):
    name: bytes
    prefix: bytes
    max_versions: int
    lifetime: int | None
    """The time to live, in milliseconds."""

    def oldest(self, txn: Transaction) -> int:
        """The least timestamp that has not expired."""
        return 0 if self.lifetime is None else max(txn.now - self.lifetime + 1, 0)


NewCell = tuple[Family, bytes, bytes, bytes]
"""Family, row, qualifier and `contents`."""


def table_prefix(container: Container) -> bytes:
    return container.space(_CELLS)


def family_prefix(container: Container, number: int) -> bytes:
    return table_prefix(container) + pack_int(number)


def column_key(family: Family, row: bytes, qualifier: bytes) -> bytes:
    return family.prefix + pack_bytes(row) + pack_bytes(qualifier)


def version_key(column: bytes, timestamp: int) -> bytes:
    return column + descending(pack_int(timestamp))


def column_of(key: bytes) -> bytes:
    """A cell's key without its timestamp."""
    return key[: key.index(0, key.index(0, FAMILY_BYTES) + 1) + 1]


def timestamp_of(key: bytes) -> int:
    return unpack_int(descending(key[len(column_of(key)) :]), 0)


def qualifier_of(key: bytes) -> bytes:
    qualifier: bytes = unpack(column_of(key), FAMILY_BYTES)[1]
    return qualifier


def contents(value: bytes, label: str | None) -> bytes:
    if label is None:
        return _PLAIN + value
    raw = label.encode()
    return _LABELLED + len(raw).to_bytes(2) + raw + value


def label_of(stored: bytes) -> str | None:
    """One that is damaged comes out malformed, and so admits nobody."""
    if stored[:1] == _PLAIN:
        return None
    return stored[_LABEL_START : _value_start(stored)].decode(errors="replace")


def decode(key: bytes, stored: bytes) -> tuple[bytes, bytes, bytes, int, bytes]:
    """`column_of(key)`, row, qualifier, timestamp and value."""
    row_end = key.index(0, FAMILY_BYTES) + 1
    end = key.index(0, row_end) + 1
    value = stored[1:] if stored[:1] == _PLAIN else stored[_value_start(stored) :]
    row, qualifier = key[FAMILY_BYTES + 1 : row_end - 1], key[row_end + 1 : end - 1]
    if 1 in row or 1 in qualifier:  # 01 begins an escape.
        row, qualifier = unpack(key[:end], FAMILY_BYTES)
    return key[:end], row, qualifier, unpack_int(descending(key[end:]), 0), value


def newest(
    txn: Transaction, family: Family, row: bytes, qualifier: bytes
) -> tuple[bytes | None, str | None]:
    """The value and the label of a column's newest version, if it has one that has not expired."""
    column = column_key(family, row, qualifier)
    for key, stored in txn.scan(column, prefix_end(column), limit=1):
        *_, timestamp, value = decode(key, stored)
        if timestamp >= family.oldest(txn):
            return value, label_of(stored)
    return None, None


def read_together(txn: Transaction, columns: Sequence[bytes]) -> list[Pair] | None:
    """All pairs from the first to the last of a row's sorted columns, if one read gets them."""
    if len(columns) < 2:
        return None
    limit = FEW + 4 * len(columns)
    pairs = list(txn.scan(columns[0], prefix_end(columns[-1]), limit=limit))
    return pairs if len(pairs) < limit else None


def put(txn: Transaction, new: Iterable[NewCell], timestamp: int | None) -> None:
    """Add a version for each cell, in order. A version with the same timestamp is replaced.

    Without a timestamp, a version gets the time, or else one more than the column's newest.
    """
    rows: dict[bytes, tuple[Family, dict[bytes, list[bytes]]]] = {}
    for family, row, qualifier, content in new:
        head = family.prefix + pack_bytes(row)
        columns = rows.setdefault(head, (family, {}))[1]
        columns.setdefault(head + pack_bytes(qualifier), []).append(content)
    # All reads come first, since one that follows writes has to sort them in.
    found = [(family, some, _version_keys(txn, family, some)) for family, some in rows.values()]
    for family, columns, keys in found:
        for column, stored in columns.items():
            if timestamp is None:
                _append(txn, family, column, keys[column], stored)
            elif timestamp >= family.oldest(txn):
                _place(txn, family, keys[column], version_key(column, timestamp), stored[-1])


def delete(txn: Transaction, family: Family, prefix: bytes, until: int | None = None) -> None:
    """Remove a column, a family of a row or a whole family, but not versions after `until`."""
    if until is not None or family.lifetime is not None:
        for key, _ in txn.scan(prefix, prefix_end(prefix)):
            if until is None or timestamp_of(key) <= until:
                remove(txn, family, key)
        return
    # Every later read of the transaction is held against each deleted range, so few are made.
    keys = [key for key, _ in txn.scan(prefix, prefix_end(prefix), limit=FEW)]
    if len(keys) == FEW:
        txn.delete_range(prefix, prefix_end(prefix))
    else:
        for key in keys:
            txn.delete(key)


def delete_version(txn: Transaction, family: Family, column: bytes, timestamp: int | None) -> None:
    """Remove the version at `timestamp`, or else the newest."""
    if timestamp is not None:
        remove(txn, family, version_key(column, timestamp))
    else:
        for key, _ in txn.scan(column, prefix_end(column), limit=1):
            remove(txn, family, key)


def remove(txn: Transaction, family: Family, key: bytes) -> None:
    txn.delete(key)
    unschedule(txn, family, key)


def schedule(txn: Transaction, family: Family, key: bytes) -> None:
    if family.lifetime is not None:
        expiry.schedule(txn, key, timestamp_of(key) + family.lifetime)


def unschedule(txn: Transaction, family: Family, key: bytes) -> None:
    if family.lifetime is not None:
        expiry.cancel(txn, key, timestamp_of(key) + family.lifetime)


def _value_start(stored: bytes) -> int:
    start = _LABEL_START + int.from_bytes(stored[1:_LABEL_START])
    if stored[:1] != _LABELLED or not _LABEL_START < start <= len(stored):
        raise Corrupt("a cell has flags that are not known, or a label that is cut short")
    return start


def _version_keys(
    txn: Transaction, family: Family, columns: Collection[bytes]
) -> dict[bytes, list[bytes]]:
    """For columns of one row, the keys that a put must know of, newest first."""
    pairs = read_together(txn, sorted(columns))
    if pairs is None:
        limit = 1 if family.max_versions == ALL_VERSIONS else family.max_versions
        return {
            column: [key for key, _ in txn.scan(column, prefix_end(column), limit=limit)]
            for column in columns
        }
    found: dict[bytes, list[bytes]] = {column: [] for column in columns}
    for key, _ in pairs:
        found.get(column_of(key), []).append(key)
    return found


def _append(
    txn: Transaction, family: Family, column: bytes, keys: list[bytes], stored: list[bytes]
) -> None:
    keep = family.max_versions
    first = max(txn.now, timestamp_of(keys[0]) + 1) if keys else txn.now
    if first + len(stored) - 1 > MAX_TIMESTAMP:
        raise InvalidArgument(
            "this column has a version with the greatest possible timestamp, so none can follow "
            "it. Nothing was written; delete that version, or pass a timestamp."
        )
    for at in range(max(len(stored) - keep, 0), len(stored)):
        txn.insert(key := version_key(column, first + at), stored[at])
        schedule(txn, family, key)
    for key in keys[max(keep - len(stored), 0) :]:
        remove(txn, family, key)


def _place(txn: Transaction, family: Family, keys: list[bytes], key: bytes, stored: bytes) -> None:
    crowds = len(keys) >= family.max_versions and key not in keys
    if crowds and key > keys[-1]:  # It is older than all that are kept.
        return
    txn.put(key, stored)
    schedule(txn, family, key)
    if crowds:
        remove(txn, family, keys[-1])
