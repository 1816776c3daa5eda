"""The reads of a transaction: its snapshot under its own writes, in pages, within an allowance.

Whatever is read passes through the veil of its container, if the gate has put one there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from facetdb.core import longkeys
from facetdb.core.buffer import WriteBuffer
from facetdb.core.cancelling import pending
from facetdb.core.layout import OWNER_BYTES
from facetdb.core.longkeys import STEM
from facetdb.core.modes import Mode
from facetdb.core.reads import Reads
from facetdb.core.tuples import successor
from facetdb.engine.contract import Pair, Position, Session

if TYPE_CHECKING:
    from facetdb.core.security.veils import Screen

T = TypeVar("T")

BYTES_A_STEP = 500
UNBOUNDED = 1 << 62
"""For `Transaction.spend`: the bytes that one step can copy, and work that has no known end."""

CALL_COST = 8
_FIRST_PAGE, _MAX_PAGE, _PAGE_BYTES = 16, 4096, 4 << 20
_RANGES_A_CALL, _FEW = 256, 64
UNREAD: Any = object()
NOTHING: dict[bytes, bytes | None] = {}
NO_VEILS: Mapping[bytes, Screen] = {}
_value = itemgetter(1)


class TooLong(Exception):
    """An operation has spent its allowance, and should be run where it holds up no one."""


class Reading:
    """The half of `Transaction` that reads. The other half holds the session."""

    __slots__ = ("_mode", "_prefetched", "_reads", "_writes", "allowance", "veils")

    _mode: Mode
    _prefetched: dict[bytes, bytes | None]
    _reads: Reads | None
    _writes: WriteBuffer
    allowance: int | None
    """What is left to `spend`, if there is a limit."""
    veils: Mapping[bytes, Screen]
    """By the owner of the keys that each covers."""

    def _shown(self, screen: Screen, pairs: Sequence[Pair]) -> list[Pair]:
        raise NotImplementedError

    def _ask(self, call: Callable[..., T], *arguments: Any) -> T:
        """`call(session, *arguments)`."""
        raise NotImplementedError

    def _heed_cancel(self) -> None:
        raise NotImplementedError

    def use_session(self, operation: Callable[[Session], T]) -> T:
        """For the parts of `core` that read or trim the log itself."""
        return self._ask(operation)

    def position(self) -> Position:
        """Where the snapshot stands in the log."""
        return self.use_session(lambda session: session.position())

    @property
    def only_reads(self) -> bool:
        """Whether it sees one committed state from start to end, and need not note its reads."""
        return self._mode is Mode.READ

    def get(self, key: bytes) -> bytes | None:
        if self.veils and key[:OWNER_BYTES] in self.veils:
            return self.get_many([key]).get(key)
        writes = self._writes
        value: bytes | None = writes.values.get(key, UNREAD)
        if value is not UNREAD:
            return value
        if writes.clears and writes.cleared(key):
            return None
        value = self._prefetched.get(key, UNREAD)
        if value is UNREAD:
            value = self._ask(longkeys.get, key)
            if self._reads is not None:
                self._reads.key(key, value)
            if self.allowance is not None:
                self.spend(CALL_COST + len(value or b"") // BYTES_A_STEP)
        return value

    def prefetch(self, keys: list[bytes]) -> None:
        """Read keys in one call, for `get` to find later. Long keys and values are left out.

        It does nothing in a transaction that can move to another snapshot.
        """
        if keys and self._reads is None and self._mode is not Mode.CURSOR:
            if max(map(len, keys)) > STEM:
                keys = [key for key in keys if len(key) <= STEM]
            self._prefetched = self._ask(lambda session: session.get_small(keys))

    def follow(self, key: bytes) -> bytes | None:
        """Read the key that `key` holds as its value. That second key must be short."""
        target = self.get(key)
        return None if target is None else self.get(target)

    def get_many(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that exist, in no particular order."""
        wanted = list(keys)
        if len(wanted) == 1 and not self.veils:  # Which `get` reads in half the time.
            value = self.get(wanted[0])
            return {} if value is None else {wanted[0]: value}
        found = self._get_many(wanted)
        for owner, screen in self.veils.items():
            if pairs := [(key, found.pop(key)) for key in list(found) if key.startswith(owner)]:
                found.update(self._shown(screen, pairs))
        return found

    def _get_many(self, wanted: list[bytes]) -> dict[bytes, bytes]:
        writes = self._writes
        own: dict[bytes, bytes] = {}
        if writes.clears or not writes.values.keys().isdisjoint(wanted):
            own = {key: value for key in wanted if (value := writes.values.get(key)) is not None}
            wanted = [key for key in wanted if key not in writes.values]
            if writes.clears:
                wanted = [key for key in wanted if not writes.cleared(key)]
        if not wanted:
            return own
        self.spend(CALL_COST + len(wanted))
        found = self._ask(longkeys.get_many, wanted)
        if self._reads is not None:
            self._reads.keys(wanted, found)
        if self.allowance is not None:
            self.spend(sum(map(len, found.values())) // BYTES_A_STEP)
        found.update(own)
        return found

    def scan(
        self, start: bytes, end: bytes, *, reverse: bool = False, limit: int | None = None
    ) -> Iterator[Pair]:
        """The pairs of a range in key order. Give `limit` when known: less is read and guarded."""
        if limit is None:
            return chain.from_iterable(self.pages(start, end, reverse=reverse))
        pages = self.pages(start, end, reverse=reverse, first=min(max(limit, 1), _MAX_PAGE))
        return islice(chain.from_iterable(pages), limit)

    def pages(
        self, start: bytes, end: bytes, *, reverse: bool = False, first: int = _FIRST_PAGE
    ) -> Iterator[list[Pair]]:
        """`scan`, as non-empty lists that grow from `first` pairs to a few megabytes.

        Writing meanwhile is safe. Each page shows the writes made before it was fetched.
        """
        screen = self.veils and self.veils.get(start[:OWNER_BYTES])
        if screen and not screen.spares(start, end):
            return self._veiled_pages(screen, start, end, reverse, first)
        return self._pages(start, end, reverse, first)

    def _veiled_pages(
        self, screen: Screen, start: bytes, end: bytes, reverse: bool, size: int
    ) -> Iterator[list[Pair]]:
        """Where a page ends must not depend on what is hidden, since EXPLAIN would show it."""
        while True:
            page: list[Pair] = []
            weight = 0
            stored = self._pages(start, end, reverse, size)
            for pair in chain.from_iterable(self._shown(screen, pairs) for pairs in stored):
                page.append(pair)
                weight += len(pair[1])
                if len(page) == size or weight >= _PAGE_BYTES:
                    break
            else:
                yield from [page] * bool(page)
                return
            start, end = (start, page[-1][0]) if reverse else (successor(page[-1][0]), end)
            size = _next_size(size, page)
            yield page

    def _pages(self, start: bytes, end: bytes, reverse: bool, first: int) -> Iterator[list[Pair]]:
        low, high = longkeys.widen(start, end)
        exact, size = (low, high) == (start, end), first

        def read(session: Session, low: bytes, high: bytes) -> tuple[list[Pair], Pair, bytes]:
            pairs, stop = longkeys.page(session, low, high, reverse, size)
            covered = (stop, high) if reverse else (low, stop)
            if not exact:
                covered = max(covered[0], start), min(covered[1], end)
                pairs = [pair for pair in pairs if start <= pair[0] < end]
            if self._reads is not None:
                self._reads.page(session, covered, pairs)
            return pairs, covered, stop

        while low < high:
            span = low, high
            if self._writes:  # A page is bounded however much of the range is buffered.
                span = longkeys.widen(*self._writes.nearest(low, high, reverse, max(size, 64)))
                span = span[0], min(span[1], high)  # Widening again would repeat a group.
            pairs, covered, stop = self._ask(read, *span)
            if self.allowance is not None:
                self.spend(CALL_COST + len(pairs) + _weight(pairs) // BYTES_A_STEP)
            low, high = (low, stop) if reverse else (stop, high)
            if shown := self._writes.overlay(pairs, *covered, reverse) if self._writes else pairs:
                yield shown
            if low < high:  # Most who have a limit never ask for another page.
                size = _next_size(size, pairs)

    def pages_of(self, keys: Sequence[bytes]) -> Iterator[list[Pair]]:
        """The pairs of those keys that exist, in the order given, in pages like `pages`."""
        done, size = 0, _FIRST_PAGE * 4
        while done < len(keys):
            batch = keys[done : done + size]
            found = self.get_many(batch)
            pairs = [(key, found[key]) for key in batch if key in found]
            done += size
            if pairs:
                size = _next_size(size, pairs)
                yield pairs

    def scan_few(self, ranges: Sequence[Pair], limit: int) -> list[list[Pair] | None]:
        """The pairs of each range, in one call. None stands for `limit` or more, or long keys."""

        def read(session: Session) -> list[list[Pair] | None]:
            found = longkeys.few(session, ranges, limit)
            for at, pairs in enumerate(found if self._reads is not None or self._writes else ()):
                if pairs is not None:
                    if self._reads is not None:
                        self._reads.page(session, ranges[at], pairs)
                    found[at] = self._writes.overlay(pairs, *ranges[at], False)
            return found

        self.spend(CALL_COST * len(ranges))
        found = self._ask(read)
        if self.allowance is not None:
            self.spend(sum(limit if pairs is None else len(pairs) for pairs in found))
        for at, (start, _) in enumerate(ranges if self.veils else ()):
            if screen := self.veils.get(start[:OWNER_BYTES]):
                pairs = found[at]
                pairs = (
                    list(self.scan(*ranges[at], limit=limit))
                    if pairs is None
                    else self._shown(screen, pairs)
                )
                found[at] = pairs if len(pairs) < limit else None
        return found

    def pages_within(self, ranges: Sequence[Pair]) -> Iterator[list[Pair]]:
        """`pages` of each range in turn. Ranges that hold little are read many to a call."""
        for at in range(0, len(ranges), _RANGES_A_CALL):
            batch = ranges[at : at + _RANGES_A_CALL]
            for span, pairs in zip(batch, self.scan_few(batch, _FEW), strict=True):
                if pairs is None:
                    yield from self.pages(*span, first=_FEW * 4)
                elif pairs:
                    yield pairs

    def measure(self, start: bytes, end: bytes) -> tuple[int, int]:
        """The number of keys in a range of the bare snapshot, and their bytes with their values."""
        self.spend(UNBOUNDED)
        if start[:OWNER_BYTES] in self.veils:
            sizes = [
                (len(pairs), sum(len(key) + len(value) for key, value in pairs))
                for pairs in self.pages(start, end)
            ]
            return sum(count for count, _ in sizes), sum(size for _, size in sizes)
        self.depend_on(start, end)
        return self.use_session(lambda session: session.measure(start, end))

    def depend_on(self, start: bytes, end: bytes) -> None:
        """Count a range as read, because its contents will be learned in another way."""
        if self._reads is not None:
            self._ask(self._reads.range, (start, end))
        else:
            self.position()  # Which an engine with many writers counts as reading everything.

    def spend(self, steps: int) -> None:
        """Account for work about to be done, in steps of a microsecond or so. May raise `TooLong`.

        Reads and writes do this themselves. Call it for work that they do not bound.
        """
        if self.allowance is not None:
            self.allowance -= steps
            if self.allowance < 0:
                raise TooLong
        elif pending:
            self._heed_cancel()


def _next_size(size: int, pairs: list[Pair]) -> int:
    fitting = (len(pairs) or 1) * _PAGE_BYTES // (_weight(pairs) + 1)
    return max(1, min(size * 4, _MAX_PAGE, fitting))


def _weight(pairs: list[Pair]) -> int:
    return sum(map(len, map(_value, pairs)))
