"""What a process has learned of the graph, shared by its reads for as long as it holds."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from facetdb.core.changelog import Position
from facetdb.core.keyset import KeySet, Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end, unpack_int
from facetdb.models.graph.layout import own_part
from facetdb.models.graph.reader import GraphReader

_MAX_COMMITS = 64
"""Looking through more of the log than this would cost more than it saves."""
_MAX_BYTES, _MAX_TOPICS = 32 << 20, 64
_MAX_SIGHTS, _MAX_WITNESSES = 4, 10_000

RECORDS = "records"
"""The topic of nodes' stored records. Each `Way` is a topic too, of their fans."""


class Known:
    """What is true of some nodes, by topic, in one state of the graph. Any thread may use it."""

    __slots__ = ("_bytes", "_lock", "_topics")

    def __init__(self) -> None:
        self._topics: dict[str, dict[int, Any]] = {}
        self._bytes = 0
        """Of all that was learned since it was last empty."""
        self._lock = threading.Lock()

    def recall(self, topic: str, nodes: Iterable[int]) -> list[Any]:
        """With None for each node that is not known. Nothing in it may be changed."""
        with self._lock:
            return list(map(self._topics.get(topic, {}).get, nodes))

    def learn(self, topic: str, facts: Mapping[Any, Any], size: int) -> None:
        with self._lock:
            if self._bytes > _MAX_BYTES or len(self._topics) > _MAX_TOPICS:
                self._topics, self._bytes = {}, 0
            self._topics.setdefault(topic, {}).update(facts)
            self._bytes += size

    def successor(self, changed: set[int]) -> Known:
        """For a state in which only some nodes have other records or edges.

        The rest is moved, as a copy would cost every commit the size of the whole. Whoever still
        reads the old state begins again from nothing.
        """
        new = Known()
        with self._lock:
            new._topics, new._bytes, self._topics, self._bytes = self._topics, self._bytes, {}, 0
        for facts in new._topics.values():
            for node in facts.keys() & changed:
                del facts[node]
        return new


class Remembered:
    """The newest `Known` of each sight. Ask for it with `store.local(Remembered)`."""

    def __init__(self, store: Store) -> None:
        self._latest: dict[Sight | None, tuple[Position, Known]] = {}

    def for_reader(self, graph: GraphReader) -> Known:
        """It is shared only with a transaction that has written nothing, and notes no reads."""
        txn, veil, layout = graph.txn, graph.container.veil, graph.layout
        if not txn.only_reads:
            return Known()
        sight = veil.sight if veil is not None and veil.hides_records else None
        here, latest = txn.position(), self._latest.get(sight)
        if latest is None:
            if len(self._latest) >= _MAX_SIGHTS:
                self._latest = {key: own for key, own in list(self._latest.items()) if key is None}
            return self._keep(sight, here, Known())
        since, known = latest
        if since == here:
            return known
        changed = _changes(txn, since, (layout.nodes, prefix_end(layout.incoming)))
        is_newer = here.number >= since.number
        # Under a veil, a record may hide or reveal the edges of other nodes.
        if changed is None or changed.ranges or (changed and (sight is not None or not is_newer)):
            known = Known()
        elif changed:
            by_node = layout.nodes, layout.outgoing, layout.incoming
            heads = {own_part(key) for key in changed.keys if key.startswith(by_node)}
            known = known.successor({unpack_int(head, SPACE_BYTES) for head in heads})
        return self._keep(sight, here, known) if is_newer else known

    def _keep(self, sight: Sight | None, position: Position, known: Known) -> Known:
        self._latest[sight] = position, known
        return known


class Witnesses:
    """For a sight and a prefix, a key that was shown there, or when there was none.

    Ask for it with `store.local(Witnesses)`.
    """

    def __init__(self, store: Store) -> None:
        self._found: dict[tuple[Sight, bytes], bytes | Position] = {}

    def exist(self, txn: Transaction, veil: Veil, prefix: bytes, basis: Range) -> bool:
        """Whether a lifted veil shows any key under a prefix. That depends only on `basis`."""
        asked = veil.sight, prefix
        known = self._found.get(asked)
        if isinstance(known, bytes):
            if veil.show(txn, list(txn.get_many([known]).items())):
                return True
        elif known is not None and txn.only_reads and _is_unchanged(txn, known, basis):
            self._found[asked] = txn.position()
            return False
        if len(self._found) >= _MAX_WITNESSES:
            self._found = {}
        for pairs in txn.pages(prefix, prefix_end(prefix), first=4):
            for key, _ in veil.show(txn, pairs):
                self._found[asked] = key
                return True
        if txn.only_reads:
            self._found[asked] = txn.position()
        return False


def _is_unchanged(txn: Transaction, since: Position, span: Range) -> bool:
    changed = _changes(txn, since, span)
    return changed is not None and not changed


def _changes(txn: Transaction, since: Position, span: Range) -> KeySet | None:
    if abs(txn.position().number - since.number) > _MAX_COMMITS:
        return None
    return txn.changed_since(since, *span)
