"""What a process has learned of the graph, shared by its reads for as long as it holds."""

from __future__ import annotations

from typing import Any

from facetdb.core.changelog import Position
from facetdb.core.keyset import Range
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.graph.reader import GraphReader

_MAX_COMMITS = 64
"""Looking through more of the log than this would cost more than it saves."""
_MAX_SIGHTS, _MAX_WITNESSES = 4, 10_000


class Known:
    """Fans, by way and node, as they are in one state of the graph. Any thread may add to it."""

    __slots__ = ("fans", "size")

    def __init__(self) -> None:
        self.fans: dict[Any, dict[Any, Any]] = {}
        self.size = 0


class Remembered:
    """Decoded adjacency, for each sight of it. Ask for it with `store.local(Remembered)`."""

    def __init__(self, store: Store) -> None:
        self._latest: dict[Sight | None, tuple[Position, Known]] = {}

    def for_reader(self, graph: GraphReader) -> Known:
        """It is shared only with a transaction that has written nothing, and notes no reads."""
        txn, veil, layout = graph.txn, graph.container.veil, graph.layout
        if not txn.only_reads:
            return Known()
        sight = veil.sight if veil is not None and veil.hides_records else None
        here, latest = txn.position(), self._latest.get(sight)
        if latest is not None and latest[0] == here:
            return latest[1]
        # Whatever changes an IN key changes an OUT key. A record may hide or reveal either.
        basis = layout.outgoing if sight is None else layout.nodes, prefix_end(layout.outgoing)
        known = latest[1] if latest and _is_unchanged(txn, latest[0], basis) else Known()
        if latest is None and len(self._latest) >= _MAX_SIGHTS:
            self._latest = {key: each for key, each in list(self._latest.items()) if key is None}
        if latest is None or here.number >= latest[0].number:
            self._latest[sight] = here, known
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
    if abs(txn.position().number - since.number) > _MAX_COMMITS:
        return False
    changed = txn.changed_since(since, *span)
    return changed is not None and not changed
