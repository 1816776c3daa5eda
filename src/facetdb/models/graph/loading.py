"""Adding millions of edges in one transaction that spills.

Adjacency keys come in no useful order, and each small batch of them would rewrite most pages of the
engine's tree. So their numbers are set aside, and the keys are made later, sorted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from facetdb.core import values
from facetdb.errors import InvalidArgument
from facetdb.models.graph import names
from facetdb.models.graph.layout import ZERO, pack_name
from facetdb.models.graph.properties import fit, is_plain
from facetdb.models.graph.store import BadItem, GraphStore, NewEdge

Numbers = np.ndarray[Any, np.dtype[np.int64]]

_SET_ASIDE = 6_000_000
_KEYS_AT_ONCE = 100_000
_REMEMBERED = 2_000_000


class EdgeLoader:
    """Until `finish`, the graph's invariants do not hold. No node may be deleted meanwhile."""

    def __init__(self, store: GraphStore) -> None:
        self._store = store
        self._resolved: dict[str | None, dict[str, int]] = defaultdict(dict)
        self._waiting: dict[str, list[Numbers]] = defaultdict(list)
        """For each type, arrays with a row each for the sources, the targets and the ids."""
        self._count = 0

    def resolve(self, texts: Sequence[str], space: str | None) -> list[int]:
        """`GraphStore.resolve`, for keys that keep coming back."""
        known = self._resolved[space]
        if len(known) > _REMEMBERED:
            known.clear()
        found: list[Any] = list(map(known.get, texts))
        if all(found):
            return found
        new = [text for text, node in zip(texts, found, strict=True) if node is None]
        try:
            resolved = dict(zip(new, self._store.resolve(new, space), strict=True))
        except BadItem as error:
            raise BadItem(texts.index(new[error.position]), error.cause) from None
        known.update(resolved)
        return list(map(resolved.get, texts, found))

    def add(
        self,
        sources: list[int],
        types: Sequence[str],
        targets: list[int],
        properties: Sequence[Mapping[str, Any]],
    ) -> None:
        """The ends must have come from `resolve`."""
        store, distinct = self._store, dict.fromkeys(types)
        try:
            packed = {type: pack_name(type) for type in distinct}
            fitted = properties if is_plain(properties) else list(map(fit, properties))
            records = list(map(values.encode, zip(sources, targets, fitted, strict=True)))
        except InvalidArgument:
            packed = {}  # The plain way says which edge it is.
        if not packed or store.indexes_edges or store.container.veil is not None:
            store.add_edges(list(map(NewEdge, sources, types, targets, properties)), resolved=True)
            return
        names.register(store.txn, store.layout, names.TYPE, distinct)
        numbers = np.array([sources, targets, store.new_ids(len(records))], np.int64)
        places: dict[str, list[int]] = defaultdict(list)
        for at, type in enumerate(types) if len(packed) > 1 else ():
            places[type].append(at)
        for type, name in packed.items():
            own = numbers[:, places[type]] if places else numbers
            stored = [records[at] for at in places[type]] if places else records
            keys = _keys(store.layout.edges + name, own[2])
            store.txn.insert_sorted(list(zip(keys, stored, strict=True)))
            self._waiting[type].append(own)
        self._count += len(records)
        if self._count >= _SET_ASIDE:
            self.finish()

    def finish(self) -> None:
        txn, layout = self._store.txn, self._store.layout
        while self._waiting:
            type, parts = self._waiting.popitem()
            sources, targets, ids = np.concatenate(parts, axis=1)
            parts.clear()
            sides = (layout.outgoing, sources, targets), (layout.incoming, targets, sources)
            for side, near, far in sides:
                order = np.argsort(
                    near * (far.max() + 1) + far
                )  # An overflow would cost only time.
                for first in range(0, len(order), _KEYS_AT_ONCE):
                    some = order[first : first + _KEYS_AT_ONCE]
                    keys = _keys(side, near[some], pack_name(type), far[some], ids[some])
                    txn.insert_sorted(list(zip(keys, repeat(b""))))
        self._count = 0


def _keys(*parts: bytes | Numbers) -> list[bytes]:
    """For each row, the parts joined, with each number as `pack_int` gives it. None may be 0."""
    rows = next(len(part) for part in parts if not isinstance(part, bytes))
    columns, kept = [], []
    for part in parts:
        if isinstance(part, bytes):
            columns.append(np.broadcast_to(np.frombuffer(part, np.uint8), (rows, len(part))))
            kept.append(np.ones((rows, len(part)), bool))
        else:
            digits = part.astype(">u8").view(np.uint8).reshape(rows, 8)
            significant = np.logical_or.accumulate(digits != 0, axis=1)
            columns += [significant.sum(axis=1, dtype=np.uint8, keepdims=True) + ZERO, digits]
            kept += [np.ones((rows, 1), bool), significant]
    mask = np.hstack(kept)
    ends = np.concatenate([[0], mask.sum(axis=1).cumsum()]).astype(np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(np.hstack(columns)[mask])]
    made = pa.Array.from_buffers(pa.binary(), rows, buffers)
    return made.to_numpy(zero_copy_only=False).tolist()  # type: ignore[no-any-return]
