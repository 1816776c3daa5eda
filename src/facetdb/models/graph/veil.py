"""The graph as it is shown to those from whom some of its properties or elements are hidden.

Every key follows the records that imply it (see `layout`):
- An edge, in its record and in both directions, is shown only if both of its ends are.
- An import key may repeat any property, so a node that has a hidden one shows none.
- Where elements are hidden, a label or type is known only while a shown element has it. The suffix
  of its name in SQL would tell of others, so it has none; `names.tables` adds its own.

Nothing may be written through it. `beneath` has the writes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from facetdb.core import values
from facetdb.core.catalog import Container, Index
from facetdb.core.changelog import Image
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.security.veils import Sight, Veil, shown_images
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end, unpack, unpack_int
from facetdb.models.graph import indexed, names
from facetdb.models.graph.layout import (
    Layout,
    Node,
    decode_edge,
    decode_hops,
    encode_edge,
    encode_node,
    own_part,
    pack_name,
)
from facetdb.models.graph.remembered import Witnesses
from facetdb.models.graph.rules import Rules
from facetdb.models.graph.sources import Vanished

Shown = Callable[[set[int]], set[int]]
"""Gives those of some nodes whose edges may be shown."""


class GraphVeil(Veil):
    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        self.rules = Rules(sight)
        self.hides_records = self.rules.hides_elements
        layout = self._layout = whole.derived(Layout)
        self._spaces: dict[bytes, Callable[[Transaction, list[Pair]], list[Pair]]] = {
            layout.nodes: lambda _, pairs: self._nodes(pairs),
            layout.edges: lambda txn, pairs: self._edges(pairs, lambda ids: self._ends(txn, ids)),
            layout.imports: self._import_keys,
        }
        if self.hides_records:
            self._spaces |= {layout.outgoing: self._hops, layout.incoming: self._hops}
            self._spaces |= {layout.labels: self._listed, layout.names: self._names}
            self._spaces[layout.tables] = lambda *_: []

    def hides_index(self, index: Index) -> bool:
        """A node may have any further label, under which the index's property may be hidden."""
        of_nodes = indexed.LABEL in index.options
        rule = self.rules.of(index.options[indexed.LABEL if of_nodes else indexed.TYPE])
        hidden = self.rules.ever_hidden if of_nodes else rule.hidden
        return rule.closed or any(name.casefold() in hidden for name in indexed.fields_of(index))

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        shown: list[Pair] = []
        for space, run in groupby(pairs, lambda pair: pair[0][:SPACE_BYTES]):
            own = list(run)
            shown += self._spaces[space](txn, own) if space in self._spaces else own
        return shown

    def past(self, txn: Transaction, images: Sequence[Image]) -> list[Image]:
        """An edge is hidden unless its ends are among the images; see `TypeSource.context`."""
        return shown_images(images, self._records)

    def vanished(self, txn: Transaction, container: Container, name: str) -> Vanished | None:
        with txn.as_system():
            return Vanished(txn, container, name) if self.hides_records else None

    def redacted(self, node: Node) -> Node:
        rule = self.rules.of(*node.labels)
        return Node(node.id, node.labels, rule.shown(node.properties)) if rule.hidden else node

    def _records(self, pairs: list[Pair]) -> list[Pair]:
        nodes = self._nodes(pair for pair in pairs if pair[0].startswith(self._layout.nodes))
        edges = (pair for pair in pairs if pair[0].startswith(self._layout.edges))
        ends = {unpack_int(key, SPACE_BYTES) for key, _ in nodes}
        return nodes + self._edges(edges, lambda _: ends)

    def _nodes(self, pairs: Iterable[Pair]) -> list[Pair]:
        rules, shown = self.rules, []
        for key, value in pairs:
            labels, properties, _ = values.decode(value)
            if rules.admit(rule := rules.of(*labels), properties):
                if rule.hidden:
                    value = encode_node(labels, rule.shown(properties), None)
                shown.append((key, value))
        return shown

    def _edges(self, pairs: Iterable[Pair], ends: Shown) -> list[Pair]:
        rules, found = self.rules, []
        for key, value in pairs:
            _, source, type, target, properties = decode_edge(key, value)
            if rules.admit(rule := rules.of(type), properties):
                if rule.hidden:
                    value = encode_edge(source, target, rule.shown(properties))
                found.append(((key, value), source, target))
        return self._joining(found, ends)

    def _hops(self, txn: Transaction, pairs: list[Pair]) -> list[Pair]:
        found: list[tuple[Pair, int, int]] = []
        records: dict[bytes, bytes] = {}
        for head, run in groupby(pairs, lambda pair: own_part(pair[0])):
            node, own = unpack_int(head, SPACE_BYTES), list(run)
            for pair, (type, other, edge) in zip(own, decode_hops(own, len(head)), strict=True):
                if not (rule := self.rules.of(type)).closed:
                    found.append((pair, node, other))
                    if rule.by:
                        records[pair[0]] = self._layout.edge_key(type, edge)
        if records:
            admitted = dict(self._edges(txn.get_many(records.values()).items(), lambda ids: ids))
            barred = {key for key, record in records.items() if record not in admitted}
            found = [each for each in found if each[0][0] not in barred]
        return self._joining(found, lambda ids: self._ends(txn, ids))

    def _joining(self, found: list[tuple[Pair, int, int]], ends: Shown) -> list[Pair]:
        if not self.hides_records:
            return [pair for pair, _, _ in found]
        shown = ends({end for _, *both in found for end in both})
        return [pair for pair, one, other in found if one in shown and other in shown]

    def _listed(self, txn: Transaction, pairs: list[Pair]) -> list[Pair]:
        ids = [unpack_int(key, key.index(0, SPACE_BYTES) + 1) for key, _ in pairs]
        shown = self._admitted(txn, ids)
        return [pair for pair, node in zip(pairs, ids, strict=True) if node in shown]

    def _import_keys(self, txn: Transaction, pairs: list[Pair]) -> list[Pair]:
        entries = [(key, values.decode(value)) for key, value in pairs]
        keys = (self._layout.node_key(node) for _, held in entries for node in held.values())
        nodes = self._nodes(txn.get_many(keys).items())
        keyed = {unpack_int(key, SPACE_BYTES) for key, value in nodes if values.decode(value)[2]}
        return [
            (key, values.encode(shown))
            for key, held in entries
            if (shown := {space: node for space, node in held.items() if node in keyed})
        ]

    def _names(self, txn: Transaction, pairs: list[Pair]) -> list[Pair]:
        layout, witnesses, shown = self._layout, txn.store.local(Witnesses), []
        for key, _ in pairs:
            name = unpack(key, SPACE_BYTES)[1]
            space = layout.labels if key.startswith(names.LABEL, SPACE_BYTES) else layout.edges
            if not self.rules.of(name).closed and witnesses.exist(
                txn, self, space + pack_name(name), (layout.nodes, prefix_end(layout.edges))
            ):
                shown.append((key, name.encode()))
        return shown

    def _ends(self, txn: Transaction, ids: set[int]) -> set[int]:
        """A writer may delete a node before its edges, and must go on seeing those."""
        return self._admitted(txn, ids, missing_too=txn.may_write)

    def _admitted(
        self, txn: Transaction, ids: Iterable[int], *, missing_too: bool = False
    ) -> set[int]:
        rules, keys = self.rules, {self._layout.node_key(node): node for node in ids}
        shown = set()
        for key, value in txn.get_many(keys).items():
            labels, properties, _ = values.decode(value)
            node = keys.pop(key)
            if rules.admit(rules.of(*labels), properties):
                shown.add(node)
        return shown.union(keys.values()) if missing_too else shown
