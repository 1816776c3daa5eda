"""A wide table as it is shown to those from whom families, columns or single cells are hidden.

A label's path is a family, or a family and a qualifier. Hidden versions keep their places among a
column's `max_versions`, so a put is refused wherever they would make a difference to it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import InvalidArgument
from facetdb.models.wide import cells
from facetdb.models.wide.arguments import shown
from facetdb.models.wide.cells import ALL_VERSIONS, FAMILY_BYTES, Family, NewCell
from facetdb.models.wide.families import names_by_prefix


class CellVeil(Veil):
    """Its writes stand in for those of `cells`. They go by labels alone, and not by grants, since
    one may be allowed to write a family and not to read it."""

    has_parts = True

    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        if sight.by:
            raise InvalidArgument(
                "a wide table's rows have no label; give each cell its own, with put(..., label=)"
            )
        if any(len(path) > 2 for path in sight.hidden):
            raise InvalidArgument("a wide table's label is on a family, or on family.qualifier")
        self.hides_records = True
        known = {name.casefold() for name in whole.definition["families"]}
        self.unknown = frozenset(path for path in sight.hidden if path and path[0] not in known)
        names, granted = names_by_prefix(whole), sight.granted(SELECT)
        self._readable = {at for at, name in names.items() if granted is None or name in granted}
        self._hidden_qualifiers = {
            prefix: {path[1] for path in sight.hidden if path[:-1] == (name.casefold(),)}
            for prefix, name in names.items()
            if sight.hidden.isdisjoint([(), (name.casefold(),)])
        }
        """For each family that is not hidden as a whole."""
        plain = {prefix for prefix, hidden in self._hidden_qualifiers.items() if not hidden}
        self._spared = set() if sight.cells else plain & self._readable

    def spares(self, start: bytes, end: bytes) -> bool:
        return start[:FAMILY_BYTES] in self._spared and end.startswith(start[:FAMILY_BYTES])

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        readable, admits = self._readable, self._admits
        return [pair for pair in pairs if pair[0][:FAMILY_BYTES] in readable and admits(*pair)]

    def put(self, txn: Transaction, new: Iterable[NewCell], timestamp: int | None) -> None:
        new = list(new)
        counts = Counter((cell[0], cells.column_key(*cell[:3])) for cell in new)
        for family, column in counts:
            if not self._admits_column(column):
                raise self.refusal(txn, f"it puts a column of {shown(family.name)} that is hidden")
        with txn.as_system():
            for (family, column), count in counts.items() if self.sight.cells else ():
                if self._collides(txn, family, column, count, timestamp):
                    raise self.collision(txn)
            cells.put(txn, new, timestamp)

    def delete(
        self, txn: Transaction, family: Family, prefix: bytes, until: int | None = None
    ) -> None:
        with txn.as_system():
            for key in self._admitted(txn, prefix):
                if until is None or cells.timestamp_of(key) <= until:
                    cells.remove(txn, family, key)

    def delete_version(
        self, txn: Transaction, family: Family, column: bytes, timestamp: int | None
    ) -> None:
        prefix = column if timestamp is None else cells.version_key(column, timestamp)
        with txn.as_system():
            for key in islice(self._admitted(txn, prefix), 1):
                cells.remove(txn, family, key)

    def _admits(self, key: bytes, stored: bytes) -> bool:
        return self._admits_column(key) and self.sight.admits(cells.label_of(stored))

    def _admits_column(self, key: bytes) -> bool:
        hidden = self._hidden_qualifiers.get(key[:FAMILY_BYTES])
        if not hidden:
            return hidden is not None
        return shown(cells.qualifier_of(key)).casefold() not in hidden

    def _admitted(self, txn: Transaction, prefix: bytes) -> Iterator[bytes]:
        return (pair[0] for pair in txn.scan(prefix, prefix_end(prefix)) if self._admits(*pair))

    def _collides(
        self, txn: Transaction, family: Family, column: bytes, count: int, timestamp: int | None
    ) -> bool:
        """Whether hidden versions would be lost to `count` puts, or change what those do."""
        oldest = family.oldest(txn)
        if timestamp is not None:
            if timestamp < oldest:
                return False
            if (replaced := txn.get(key := cells.version_key(column, timestamp))) is not None:
                return not self._admits(key, replaced)
            count = 1
        limit = 1 if family.max_versions == ALL_VERSIONS else family.max_versions
        stored = txn.scan(column, prefix_end(column), limit=limit)
        live = [pair for pair in stored if cells.timestamp_of(pair[0]) >= oldest]
        hidden = [not self._admits(*pair) for pair in live]
        if not any(hidden):
            return False
        is_ahead = timestamp is None and hidden[0] and cells.timestamp_of(live[0][0]) >= txn.now
        return is_ahead or len(live) + count > family.max_versions
