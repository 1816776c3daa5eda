"""The derived store: the quads, in child processes, exactly as one transaction sees them.

    a transaction's state = a process's state, with these keys read again:
        those that the log lists between the two snapshots, in either order
        those that either transaction has written, unless both wrote the same

So it is never stale. Each sight has processes of its own, which get nothing that is hidden. A
query has an evaluator to itself. The keeper holds only what is committed, and makes the large
moves, so that evaluators share their memory.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from facetdb.core.catalog import Container
from facetdb.core.keyset import KeySet
from facetdb.core.store import POLL_SECONDS, Store
from facetdb.core.transaction import Transaction
from facetdb.errors import StorageError
from facetdb.models.rdf import quads
from facetdb.models.rdf.sparql import spelling
from facetdb.models.rdf.sparql.processes import Check, Died, Keeper, Process
from facetdb.models.rdf.terms import DEFAULT_GRAPH

MAX_SIGHTS = 8
"""The one that was used longest ago is let go."""

_MAX_IDLE, _SMALL_MOVE, _BATCH = 4, 20_000, 4096
_SPAN = quads.SPAN[0], quads.GRAPHS_SPAN[1]


class Derived:
    """One sight's."""

    def __init__(self) -> None:
        self._keeper: Keeper | None = None
        self._keeping, self._lock = threading.Lock(), threading.Lock()
        self._idle: list[Process] = []
        self.zones: set[bool] = set()
        """`Facts.zones`, of all that any of its processes was ever given."""

    @contextmanager
    def lend(self, txn: Transaction, rdf: Container, view: object) -> Iterator[Process]:
        """An evaluator in the transaction's state, which all counts as read."""
        txn.depend_on(*_SPAN)
        process = None
        try:
            try:
                process = self._take(view)
                if process is None or not _Move(self, txn, rdf, process).make(is_small=True):
                    process = None
                    process = self._fork(txn, rdf)
                    _Move(self, txn, rdf, process).make()
            except Died:
                said = "the process that holds RDF for SPARQL has ended; is memory short?"
                raise StorageError(said) from None
            yield process
        except BaseException:
            if process is not None:
                process.end()
            raise
        with self._lock:
            self._idle = [*self._idle[1 - _MAX_IDLE :], process]

    def close(self) -> None:
        for process in filter(None, [*self._idle, self._keeper]):
            process.end()

    def _take(self, view: object) -> Process | None:
        """The latest, unless another has the view already."""
        with self._lock:
            self._idle = [each for each in self._idle if each.is_alive and not each.state.is_worn]
            self._idle.sort(key=lambda each: view in each.views)
            return self._idle.pop() if self._idle else None

    def _fork(self, txn: Transaction, rdf: Container) -> Process:
        def moved(bare: Transaction) -> Keeper:
            keeper, self._keeper = self._keeper, None  # Unless its move is finished, it is useless.
            is_fit = (
                keeper is not None and keeper.is_alive and _Move(self, bare, rdf, keeper).make()
            )
            if keeper is None or not is_fit or keeper.state.is_worn:
                self._idle, keeper = [], Keeper()
                _Move(self, bare, rdf, keeper).make()
            return keeper

        while not self._keeping.acquire(timeout=POLL_SECONDS):
            txn.spend(0)
        try:
            keeper = txn.on_snapshot(moved)
            process, self._keeper = keeper.fork(lambda: None), keeper
            return process
        finally:
            self._keeping.release()


class _Move:
    def __init__(self, of: Derived, txn: Transaction, rdf: Container, process: Process) -> None:
        self._zones = of.zones
        self._txn, self._veil, self._process = txn, rdf.veil, process
        self._check: Check = lambda: txn.spend(0)

    def make(self, *, is_small: bool = False) -> bool:
        """False, with nothing done, if the log cannot tell how, or if it is not small after all."""
        txn, state = self._txn, self._process.state
        here, own = txn.position(), txn.buffered(*_SPAN)
        if here == state.position and not (own or state.written or state.cleared):
            return True
        if state.position is None:
            changed: KeySet | None = KeySet((), [_SPAN])
        else:
            changed = txn.changed_since(state.position, *_SPAN)
        if changed is None or (is_small and (changed.ranges or len(changed.keys) > _SMALL_MOVE)):
            return False
        written, cleared = {key: txn.own_write(key) for key in own.keys}, set(own.ranges)
        changed.keys.update(key for key, _ in written.items() ^ state.written.items())
        changed.ranges += cleared ^ state.cleared
        if changed and self._send(changed):
            self._process.views.clear()
            state.facts, state.is_worn = self._process.ask(self._check, "settle")
            state.is_worn |= txn.position() != here  # A cursor's snapshot can move meanwhile.
        state.position, state.written, state.cleared = here, written, cleared
        return True

    def _send(self, changed: KeySet) -> bool:
        """Whether anything that is shown may have changed."""
        txn, tell = self._txn, self._process.tell
        whole = self._overlapped(changed)
        keys = sorted(key for key in changed.keys if quads.graph_of(key) not in whole)
        shown = self._shown([key for key in keys if key.startswith(quads.QUADS)])
        spans = [quads.span(graph) for graph in sorted(whole)]
        for graph in whole:
            tell("forget", graph)
        for at in range(0, len(shown), _BATCH):
            gone = [quads.decode(key) for key in shown[at : at + _BATCH]]
            tell("remove", [quad for quad in gone if quad[3][0] != quads.HASHED])
            for start in {quad[:3] for quad in gone if quad[3][0] == quads.HASHED}:
                tell("forget", *start)  # The key does not say which object it was.
                spans.append(quads.span(*start))
        for page in chain(txn.pages_of(shown), txn.pages_within(spans)):
            added = quads.decode_all(page)
            self._zones |= spelling.zones(quad[3] for quad in added)
            tell("add", added)
        listed = {quads.graph_of(key) for key in keys if key.startswith(quads.GRAPHS)}
        touched = (whole | listed | set(map(quads.graph_of, shown))) - {DEFAULT_GRAPH}
        named = set(map(quads.graph_of, txn.get_many(map(quads.graph_key, touched))))
        dropped = touched - named - whole
        dropped &= set(self._process.ask(self._check, "graphs") if dropped else ())
        for graph in dropped:
            tell("forget", graph)
        if named:
            tell("name", sorted(named))
        return bool(whole or shown or named or dropped)

    def _overlapped(self, changed: KeySet) -> set[str]:
        """The graphs to read again in full, since a range of keys does not say what it held."""
        if not changed.ranges:
            return set()
        graphs = {DEFAULT_GRAPH, *self._process.ask(self._check, "graphs")}
        graphs.update(quads.graph_of(key) for key, _ in self._txn.scan(*quads.GRAPHS_SPAN))
        ranges = KeySet((), changed.ranges).frozen()
        return {
            g for g in graphs if ranges.overlaps(*quads.span(g)) or quads.graph_key(g) in ranges
        }

    def _shown(self, keys: list[bytes]) -> list[bytes]:
        if self._veil is None:
            return keys
        with self._txn.as_system():
            return [key for key, _ in self._veil.show(self._txn, [(key, b"") for key in keys])]


class Sights:
    """A database's derived stores. Their processes end when nothing refers to them."""

    def __init__(self, store: Store) -> None:
        self._process, self._lock = store.process, threading.Lock()
        self._held: dict[str | None, Derived] = {}

    def of(self, store: Store, rdf: Container) -> Derived:
        if self._process is not store.process:
            self._process, self._lock, self._held = store.process, threading.Lock(), {}
        sight = None if rdf.veil is None else rdf.veil.sight.stamp
        with self._lock:
            derived = self._held.pop(sight) if sight in self._held else Derived()
            self._held[sight] = derived
            if len(self._held) > MAX_SIGHTS:
                del self._held[next(iter(self._held))]
        return derived

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()
