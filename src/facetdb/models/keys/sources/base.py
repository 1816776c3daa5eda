"""What the `kv` tables share. They show database 0, and a record's key is that of its head."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from facetdb.core import bytetext
from facetdb.core.bytetext import render
from facetdb.core.catalog import Container
from facetdb.core.changelog import Image
from facetdb.core.columns import TIMESTAMPTZ, VARCHAR, Column
from facetdb.core.records import Conditions, Difference, Narrowing, Record, Rows, Source, points
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys import elements, heads, keyspace, slots
from facetdb.models.keys.heads import NEVER, Head, Kind

_ROWS_AT_ONCE = 4096

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND

KEY, VALUE = (Column(name, VARCHAR, False) for name in ("key", "value"))
EXPIRES_AT = Column("expires_at", TIMESTAMPTZ)


class KeySource(Source):
    """The keys of one kind."""

    kind: Kind
    expiry = EXPIRES_AT.name

    def __init__(self, container: Container) -> None:
        self.container = container
        self.prefix = keyspace.PREFIXES[0]

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Use equalities on `key`. Heads are not in order of name, so a range is no help."""
        if (given := points(conditions, KEY.name)) is None:
            return None
        names = map(bytetext.parse, given)
        return Narrowing("key", (slots.key_of(self.prefix, name) for name in names))

    def _head(self, stored: bytes | None) -> Head | None:
        head = None if stored is None else heads.decode(stored)
        return head if head is not None and head.kind is self.kind else None

    def _name(self, key: bytes) -> str:
        return render(slots.name_of(self.prefix, key))


class Written(NamedTuple):
    """Those elements of one value that a commit wrote, as they were before it or after it."""

    head: Head | None
    elements: Mapping[Hashable, tuple[Any, ...]]
    """The cells of each, under whatever tells it from the others."""
    is_whole: bool
    """Whether these are all the elements that the value has."""


_NOTHING = Written(None, {}, True)


class ElementSource(KeySource):
    """One record to an element: the key, the element's cells, and the time of expiry.

    The change log lacks the elements of a large value that a commit did not write. When they go,
    come or get a new expiry time all the same, a record whose cells are None stands for them.
    """

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[tuple[Any, ...]]]:
        """Each element's cells, in the order of the columns, a bounded number at a time."""
        raise NotImplementedError

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        """The elements in a head, or among those of its value's pairs that a commit wrote."""
        raise NotImplementedError

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        found, names = Rows([], []), [column.name for column in self.columns]
        for key, stored in pairs:
            if (head := self._head(stored)) is None:
                continue
            name, at = self._name(key), expiry_of(head)
            for page in self.cells(txn, head):
                records = [dict(zip(names, (name, *cells, at), strict=True)) for cells in page]
                found.keys.extend([key] * len(records))
                found.records.extend(records)
                if head.value_id or len(found.keys) >= _ROWS_AT_ONCE:
                    yield found
                    found = Rows([], [])
        yield found

    def differences(self, images: Sequence[Image]) -> Iterator[Difference]:
        by_value: dict[bytes, list[Image]] = defaultdict(list)
        for image in images:
            if (anchor := elements.anchor_of(self.container, image[0])) not in (None, image[0]):
                by_value[anchor].append(image)

        def side(stored: bytes | None, after: bool) -> Written:
            if (head := self._head(stored)) is None:
                return _NOTHING
            own = by_value.get(elements.anchor(self.container, head.value_id), ())
            pairs = [(key, value) for key, *both in own if (value := both[after]) is not None]
            return self.written(head, pairs)

        for key, before, after in images:
            if key.startswith(self.prefix):
                yield from self.compare(self._name(key), side(before, False), side(after, True))

    def compare(self, name: str, old: Written, new: Written) -> Iterator[Difference]:
        """What became of one key's elements."""

        def rest(side: Written) -> Record | None:
            return self._record(name, side.head, (None,) * (len(self.columns) - 2))

        if old.head and new.head and old.head.value_id == new.head.value_id:
            if old.head.expires != new.head.expires and not new.is_whole:
                yield self._difference(rest(old), rest(new))
        elif not (old.is_whole and new.is_whole):
            # What is known of one side cannot be set against the other, so it is replaced outright.
            if not old.is_whole:
                yield self._difference(rest(old), None)
                old = _NOTHING
            if not new.is_whole:
                yield from self.compare(name, old, _NOTHING)
                yield self._difference(None, rest(new))
                return
        for element in {**old.elements, **new.elements}:
            before, after = (
                self._record(name, s.head, s.elements.get(element)) for s in (old, new)
            )
            if before != after:
                yield self._difference(before, after)

    def _record(self, name: str, head: Head | None, cells: tuple[Any, ...] | None) -> Record | None:
        if head is None or cells is None:
            return None
        values = (name, *cells, expiry_of(head))
        return {column.name: value for column, value in zip(self.columns, values, strict=True)}

    def _difference(self, before: Record | None, after: Record | None) -> Difference:
        record = after or before or {}
        return Difference({name: record[name] for name in self.identity}, before, after)


def expiry_of(head: Head) -> datetime | None:
    return None if head.expires == NEVER else instant(head.expires)


def instant(milliseconds: int) -> datetime:
    """A time since 1970, or the last that Python has."""
    return _EPOCH + min(milliseconds, _LATEST) * _MILLISECOND
