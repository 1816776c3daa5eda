"""What an optimistic transaction has read, and whether that still holds in a newer snapshot.

With a single writer, the change log tells: `Reads` looks there for the keys and ranges read.

With many writers, others are committing at the same moment, and only the engine can order them.
So `Rereads` reads everything again inside the committing session, which both compares it and puts
it under the engine's own protection. An engine may refuse a commit for a mere neighbour of a key
that was read. Such a commit can be tried again, so users lose only to real changes.
"""

from collections.abc import Iterable, Mapping

from facetdb.core import changelog, longkeys, values
from facetdb.core.buffer import WriteBuffer
from facetdb.core.keyset import KeySet, Range
from facetdb.engine.contract import Pair, Position, Session

_MAX_REREAD = 5000
"""Past this many pairs, reading the log is quicker, although it conflicts with every commit."""


class Reads:
    """Each method is given the session that the read was made in."""

    __slots__ = ("_logged", "_position")

    def __init__(self, position: Position | None) -> None:
        self._logged = KeySet()
        self._position = position

    def key(self, key: bytes, value: bytes | None) -> None:
        self._logged.keys.add(key)

    def keys(self, wanted: Iterable[bytes], found: Mapping[bytes, bytes]) -> None:
        self._logged.keys.update(wanted)

    def page(self, session: Session, span: Range, pairs: list[Pair]) -> None:
        self._logged.ranges.append(span)

    def range(self, session: Session, span: Range) -> None:
        """A range whose contents were learned in another way."""
        self._position = self._position or session.position()
        self._logged.ranges.append(span)

    def so_far(self) -> tuple[int, KeySet] | None:
        """The snapshot's number in the log and all that was read, if the log alone can judge it."""
        return None if self._position is None else (self._position.number, self._logged)

    def hold(self, session: Session, writes: WriteBuffer) -> bool:
        """Whether nothing has changed in `session`, which is about to commit if it is writable."""
        if self._position is not None:
            if self._logged and changelog.overwritten(session, self._position, self._logged):
                return False
            if not session.writable:
                self._position = session.position()
        return True


class Rereads(Reads):
    __slots__ = ("_keys", "_pages", "_pairs")

    def __init__(self) -> None:
        super().__init__(None)
        self._keys: dict[bytes, bytes | None] = {}
        self._pages: dict[Range, tuple[int, bytes]] = {}
        self._pairs = 0

    def key(self, key: bytes, value: bytes | None) -> None:
        self._keys[key] = _digest(value)

    def keys(self, wanted: Iterable[bytes], found: Mapping[bytes, bytes]) -> None:
        self._keys.update({key: _digest(found.get(key)) for key in wanted})

    def page(self, session: Session, span: Range, pairs: list[Pair]) -> None:
        self._pairs += len(pairs) + 1
        if self._pairs > _MAX_REREAD or longkeys.widen(*span) != span:
            self.range(session, span)
        else:
            self._pages[span] = len(pairs), _digest_pairs(pairs)

    def so_far(self) -> None:
        return None

    def hold(self, session: Session, writes: WriteBuffer) -> bool:
        keys = self._keys
        if session.writable and not writes.clears:
            # Inserting a key proves that it is still missing, and guards none of its neighbours.
            new = {key for key in keys if keys[key] is None and writes.values.get(key) is not None}
            writes.fresh |= new
            keys = {key: digest for key, digest in keys.items() if key not in new}
        found = longkeys.get_many(session, list(keys))
        if any(_digest(found.get(key)) != digest for key, digest in keys.items()):
            return False
        limit = max((count for count, _ in self._pages.values()), default=0) + 1
        pages = session.scan_many(list(self._pages), limit)
        for stored, (_, digest) in zip(pages, self._pages.values(), strict=True):
            if _digest_pairs([longkeys.original_pair(*pair) for pair in stored]) != digest:
                return False
        return super().hold(session, writes)


def _digest(value: bytes | None) -> bytes | None:
    """A short value stands for itself, and a hash is longer than any of those."""
    if value is None or len(value) < 64:
        return value
    from hashlib import blake2b

    return blake2b(value).digest()


def _digest_pairs(pairs: list[Pair]) -> bytes:
    return _digest(values.encode(sorted(pairs))) or b""
