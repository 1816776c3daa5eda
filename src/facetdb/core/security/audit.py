"""The audit log: chains of events, each entry of which has a hash of all before it.

    (audit, 0, chain, number) -> MessagePack [the members of `Event`..., times] | hash (32 bytes)
    (audit, 1, chain)         -> MessagePack [its last number, that entry's hash]

    hash = SHA-256(the hash before it, or nothing | the entry's key | its MessagePack)

Numbers count from 1. A chain belongs to one process, and to one commit at a time, so writers never
meet at a key. Nothing here, or anywhere else, changes or deletes an entry.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from facetdb.core import catalog, layout, values
from facetdb.core.security import tables
from facetdb.core.security.trail import POLICY, Event
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack, pack_int, prefix_end, unpack
from facetdb.engine.contract import SnapshotLost
from facetdb.errors import Conflict

ENTRIES, _HEADS = (layout.space(tables.IDS["audit"], number) for number in range(2))

_HASH_BYTES = 32


class _Chains:
    """This process's, each with the last transaction to take it."""

    def __init__(self, store: Store) -> None:
        self._lock = threading.Lock()
        self._holders: dict[int, Transaction] = {}

    def take(self, txn: Transaction) -> int:
        with self._lock:
            idle = (chain for chain, holder in self._holders.items() if not holder.is_open)
            chain = next(idle, None) or txn.store.ids.records(1)[0]
            self._holders[chain] = txn
            return chain


def append(txn: Transaction, events: Iterable[Event]) -> None:
    """Call it once, as the transaction commits. Like events may share an entry."""
    with txn.as_system():
        catalog.find(txn, tables.NAMESPACE, "audit")  # It may be watched.
    chain = txn.store.local(_Chains).take(txn)
    head = _HEADS + pack_int(chain)
    try:  # The transaction's own snapshot may be older than the chain's last commit.
        stored, _ = txn.store.engine.glance(head, head, False)
    except SnapshotLost:
        raise Conflict("the audit log could not be read. Nothing was written.") from None
    number, digest = values.decode(stored) if stored else (0, b"")
    firsts: dict[Event | int, Event] = {}
    times: Counter[Event | int] = Counter()
    for at, event in enumerate(events):
        firsts.setdefault(alike := at if event.event == POLICY else event._replace(time=0), event)
        times[alike] += 1
    for alike, event in firsts.items():
        number += 1
        key, body = ENTRIES + pack(chain, number), values.encode((*event, times[alike]))
        digest = sha256(digest + key + body).digest()
        txn.insert(key, body + digest)
    txn.put(head, values.encode((number, digest)))


def decode(key: bytes, stored: bytes) -> tuple[Any, ...]:
    """The members of `Event`, then times, chain, number and hash."""
    body, digest = stored[:-_HASH_BYTES], stored[-_HASH_BYTES:]
    return *values.decode(body), *unpack(key, len(ENTRIES)), digest


def faults(txn: Transaction) -> Iterator[str]:
    ends: dict[int, tuple[int, bytes]] = {}
    for key, stored in txn.scan(ENTRIES, prefix_end(ENTRIES)):
        chain, number = unpack(key, len(ENTRIES))
        last, digest = ends.get(chain, (0, b""))
        if number != last + 1:
            yield f"chain {chain} lacks its entries from {last + 1} to {number - 1}"
        elif sha256(digest + key + stored[:-_HASH_BYTES]).digest() != stored[-_HASH_BYTES:]:
            yield f"entry {number} of chain {chain} does not match its hash"
        ends[chain] = number, stored[-_HASH_BYTES:]
    for key, stored in txn.scan(_HEADS, prefix_end(_HEADS)):
        [chain], (number, digest) = unpack(key, len(_HEADS)), values.decode(stored)
        if ends.pop(chain, None) != (number, digest):
            yield f"chain {chain} does not end with the entry {number} that its head names"
    for chain in ends:
        yield f"chain {chain} has lost its head"
