"""The graph as streams of records: one for each label, and one for each edge type.

A property that SQL would take for a declared column, such as `_id`, appears with one more leading
underscore. So does one that could be taken for the result: `__id` appears as `___id`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from facetdb.core import indexes, values
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container, Index
from facetdb.core.changelog import Image
from facetdb.core.columns import BIGINT, Column
from facetdb.core.keyset import KeySet, Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.records import Conditions, Difference, Interval, Narrowing, Record, Rows, Source
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, prefix_end, unpack_int
from facetdb.models.graph import indexed, names
from facetdb.models.graph.layout import Layout, Properties, decode_hops, own_part, pack_name
from facetdb.models.graph.properties import term_range
from facetdb.models.graph.reader import Direction, GraphReader
from facetdb.models.graph.rules import Rules

_ENDS: dict[str, Direction] = {"_from": "out", "_to": "in"}


class GraphSource(Source):
    schemaless = True
    integer_keys = True
    identity = ("_id",)

    def __init__(self, container: Container, table: str) -> None:
        self.container = container
        self.name = table
        self._layout = container.derived(Layout)
        self._declared = tuple(column.name for column in self.columns)
        self._is_partial = container.veil is not None and container.veil.hides_records
        """Whether some elements are hidden. Another name may then come to have this table's."""

    def column(self, name: str) -> str:
        """The name that a property has in the records."""
        return _column_name(name, self._declared)

    @property
    def _listed(self) -> bytes:
        """The prefix under which its ids can be scanned."""
        return self.prefix

    def count(self, txn: Transaction) -> int:
        return sum(map(len, txn.pages(self._listed, prefix_end(self._listed))))

    def _blanks(self, name: str) -> list[tuple[str, ...]]:
        veil = self.container.veil
        hidden = Rules(veil.sight).of(name).hidden if veil else ()
        return [(self.column(each),) for each in sorted(hidden)]

    def _as_columns(self, properties: Properties) -> Properties:
        renamed = _column_names(tuple(properties), self._declared)
        return (
            properties if renamed is None else dict(zip(renamed, properties.values(), strict=True))
        )

    def _by_id(self, txn: Transaction, intervals: Sequence[Interval]) -> Narrowing:
        listed = self._listed

        def keys() -> Iterator[bytes]:
            for interval in intervals:
                if interval.is_point:
                    yield self.prefix + pack_int(interval.low)
                else:
                    for key, _ in txn.scan(*_id_range(listed, interval)):
                        yield self.prefix + key[len(listed) :]

        return Narrowing("key", keys())


class NodeSource(GraphSource):
    """All nodes. It is no table, but has a mirror for Cypher's patterns without a label."""

    columns = (Column("_id", BIGINT, nullable=False),)

    def __init__(self, container: Container, table: str = "") -> None:
        super().__init__(container, table)
        self.prefix = self._layout.nodes

    def decode(self, key: bytes, value: bytes) -> Record | None:
        return self._record(key, values.decode(value)[1])

    def _record(self, key: bytes, properties: Properties) -> Record:
        return {"_id": unpack_int(key, len(self.prefix)), **self._as_columns(properties)}


class LabelSource(NodeSource):
    """The nodes that have one label. Its prefix is that of all nodes."""

    def __init__(self, container: Container, label: str, table: str) -> None:
        super().__init__(container, table)
        self.label = label
        self.version = self._listed * self._is_partial

    @property
    def _listed(self) -> bytes:
        return self._layout.labels + pack_name(self.label)

    @property
    def blanks(self) -> list[tuple[str, ...]]:
        return self._blanks(self.label)

    def decode(self, key: bytes, value: bytes) -> Record | None:
        labels, properties, _ = values.decode(value)
        return self._record(key, properties) if self.label in labels else None

    def scan(self, txn: Transaction, start: bytes, end: bytes) -> Iterator[Rows]:
        for pairs in indexed.node_pages(txn, self._layout, self.label, start, end):
            yield from self.rows(txn, pairs)

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Prefer equalities to ranges, and then the id, a unique index and any other index."""
        choices: list[tuple[bool, int, Narrowing]] = []
        if (ids := conditions.get(("_id",))) is not None:
            choices.append((_are_points(ids), 2, self._by_id(txn, ids)))
        for index in self.container.indexes:
            if index.options.get(indexed.LABEL) != self.label or len(index.fields) > 1:
                continue
            intervals = conditions.get((self.column(index.fields[0][0]),))
            if intervals is None:
                continue
            ranges = [found for interval in intervals if (found := term_range(interval))]
            if len(ranges) == len(intervals):
                narrowing = Narrowing(f"index {index.name}", _indexed_keys(txn, index, ranges))
                choices.append((_are_points(intervals), int(index.unique), narrowing))
        return max(choices, key=lambda choice: choice[:2])[2] if choices else None


class TypeSource(GraphSource):
    """The edges of one type."""

    columns = tuple(Column(name, BIGINT, nullable=False) for name in ("_id", *_ENDS))

    def __init__(self, container: Container, type: str, table: str) -> None:
        super().__init__(container, table)
        self.type = type
        self.prefix = self._layout.edges + pack_name(type)
        self.version = self.prefix * self._is_partial

    @property
    def blanks(self) -> list[tuple[str, ...]]:
        return self._blanks(self.type)

    @property
    def basis(self) -> Range:
        """A write to a node may hide or reveal its edges."""
        return self._layout.nodes if self._is_partial else self.prefix, prefix_end(self.prefix)

    def reach(self, txn: Transaction, written: KeySet) -> KeySet:
        if not self._is_partial:
            return written
        layout, name = self._layout, pack_name(self.type)
        nodes = written.within(layout.nodes, prefix_end(layout.nodes))
        if nodes.ranges:
            return KeySet((), [self.span])
        reached = written.within(*self.span)
        heads = [
            side + key[SPACE_BYTES:] + name
            for side in (layout.outgoing, layout.incoming)
            for key in sorted(nodes.keys)
        ]
        with txn.as_system():
            for pairs in txn.pages_within([(head, prefix_end(head)) for head in heads]):
                hops = decode_hops(pairs, len(own_part(pairs[0][0])))
                reached.keys.update(self.prefix + pack_int(edge) for _, _, edge in hops)
        return reached

    def context(self, images: Sequence[Image]) -> set[bytes]:
        """The ends of the edges, which were shown only if those were."""
        return {
            self._layout.node_key(end)
            for key, before, after in images
            if self._is_partial and key.startswith(self.prefix) and (stored := before or after)
            for end in values.decode(stored)[:2]
        }

    def decode(self, key: bytes, value: bytes) -> Record:
        source, target, properties = values.decode(value)
        edge = unpack_int(key, len(self.prefix))
        return {"_id": edge, "_from": source, "_to": target, **self._as_columns(properties)}

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Use given ids, then given ends, then a range of ids.

        A range of ends is of no use: it spans those nodes' edges of every type.
        """
        ids = conditions.get(("_id",))
        if ids is None or not _are_points(ids):
            for column, direction in _ENDS.items():
                ends = conditions.get((column,))
                if ends is not None and _are_points(ends):
                    return Narrowing(f"index {column}", self._adjacent(txn, ends, direction))
        return None if ids is None else self._by_id(txn, ids)

    def _adjacent(
        self, txn: Transaction, ends: Sequence[Interval], direction: Direction
    ) -> Iterator[bytes]:
        reader = GraphReader(txn, SELECT)
        for node, _ in ends:
            for _, _, edge in reader.hops(node, self.type, direction):
                yield self.prefix + pack_int(edge)


class Vanished(Source):
    """The changes under a name that no shown element has any more, whatever it was the name of."""

    def __init__(self, txn: Transaction, container: Container, name: str) -> None:
        """No veil may be in place. Which names there are shows only in the changes."""
        layout = container.derived(Layout)
        self.container, self.name, self.prefix = container, name, layout.nodes
        self._sources = [
            source(container, known, name)
            for kind, source in ((names.LABEL, LabelSource), (names.TYPE, TypeSource))
            for known, _ in names.known(txn, layout, kind)
            if known.casefold() == name.casefold()
        ]

    def context(self, images: Sequence[Image]) -> set[bytes]:
        return {key for source in self._sources for key in source.context(images)}

    def differences(self, images: Sequence[Image]) -> Iterator[Difference]:
        return chain.from_iterable(source.differences(images) for source in self._sources)


def _are_points(intervals: Sequence[Interval]) -> bool:
    return all(interval.is_point for interval in intervals)


def _id_range(prefix: bytes, interval: Interval) -> Range:
    low, high = (prefix if bound is None else prefix + pack_int(bound) for bound in interval)
    return low, prefix_end(high)


def _indexed_keys(txn: Transaction, index: Index, ranges: Iterable[Range]) -> Iterator[bytes]:
    for start, end in ranges:
        yield from chain.from_iterable(indexes.record_keys(txn, index, start, end))


def _column_name(name: str, declared: tuple[str, ...]) -> str:
    clashes = name.startswith("_") and "_" + name.lstrip("_").casefold() in declared
    return "_" + name if clashes else name


@lru_cache(maxsize=1024)
def _column_names(given: tuple[str, ...], declared: tuple[str, ...]) -> tuple[str, ...] | None:
    """None if no name changes."""
    renamed = tuple(_column_name(name, declared) for name in given)
    return None if renamed == given else renamed
