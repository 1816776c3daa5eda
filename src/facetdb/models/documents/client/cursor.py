"""The results of `find`, with the methods of pymongo's `Cursor`."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, overload

from pymongo import CursorType
from pymongo.cursor import Cursor as PyMongoCursor

from facetdb.core import cancelling
from facetdb.core.runners import Runner
from facetdb.errors import AccessDenied
from facetdb.models.documents import reads
from facetdb.models.documents.client import arguments, embedded
from facetdb.models.documents.client.arguments import Keys, Shape
from facetdb.models.documents.commands.common import take_seconds
from facetdb.models.documents.commands.reading import parse_tailing
from facetdb.models.documents.errors import (
    InvalidOperation,
    NoSuchDocument,
    OperationFailure,
    UnsupportedAttribute,
    unsupported,
)
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.tailing import Tail
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Target

_CURSOR_TYPES: dict[int, Document] = {
    CursorType.NON_TAILABLE: {},
    CursorType.TAILABLE: {"tailable": True},
    CursorType.TAILABLE_AWAIT: {"tailable": True, "awaitData": True},
}
_POLL_SECONDS = 0.01


class Listing:
    """Documents to be read once, as from pymongo's `CommandCursor`."""

    def __init__(self, documents: Iterable[Document] | None) -> None:
        self._results = None if documents is None else iter(documents)
        self.alive = True
        """False once it is known that there are no more documents."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Document:
        if self._results is None:
            self._results = self._start()
        try:
            return next(self._results)
        except BaseException:
            self.alive = isinstance(self._results, _Following) and not self._results.tail.exhausted
            raise

    next = __next__

    def to_list(self, length: int | None = None) -> list[Document]:
        """The remaining documents, or the next `length` of them."""
        return list(
            islice(self, None if length is None else arguments.integer("length", length, 1))
        )

    def try_next(self) -> Document | None:
        return next(self, None)

    def batch_size(self, batch_size: int) -> Self:
        """It changes no result, and in one process there are no round trips for it to save."""
        arguments.integer("batch_size", batch_size, 0)
        return self

    def close(self) -> None:
        """Let go of the snapshot. A cursor that is read to its end, or dropped, does so itself."""
        if isinstance(self._results, Generator):
            self._results.close()
        self._results, self.alive = iter(()), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> Iterator[Document]:
        """The documents, if they were not given at first."""
        raise NotImplementedError


class Cursor(Listing):
    """Reads nothing until its first document is asked for, and then a page at a time."""

    def __init__(
        self,
        runner: Runner,
        target: Target,
        filter: Mapping[str, Any] | None,
        projection: Shape | None,
        given: dict[str, Any],
    ) -> None:
        super().__init__(None)
        self._runner, self._target = runner, target
        kind = given.pop("cursor_type", CursorType.NON_TAILABLE)
        if kind not in _CURSOR_TYPES:
            raise unsupported(f"the cursor_type {kind}")
        self._command = {
            "filter": arguments.document("the filter", {} if filter is None else filter),
            "projection": arguments.projection(projection),
            **_CURSOR_TYPES[kind],
            **arguments.options(given),
        }
        """The fields of a `find` command. It is replaced, never changed, so clones may share it."""
        self._patience = 1.0
        self._empty = False
        """Set by an empty slice, which no limit can express."""

    def sort(self, key_or_list: Keys, direction: int | None = None) -> Self:
        return self._with(sort=arguments.keys(key_or_list, direction))

    def skip(self, skip: int) -> Self:
        return self._with(skip=arguments.integer("skip", skip, 0))

    def limit(self, limit: int) -> Self:
        """At most this many documents; 0 means all of them."""
        self._with(limit=abs(arguments.integer("limit", limit)))._empty = False
        return self

    def hint(self, index: Keys | None) -> Self:
        return self._with(hint={} if index is None else index)

    def collation(self, collation: Any) -> Self:
        return self._with(collation=collation or {})

    def min(self, spec: Keys) -> Self:
        """The least entry to read of the hinted index, as (field, value) pairs."""
        return self._with(min=spec)

    def max(self, spec: Keys) -> Self:
        """The entry of the hinted index before which to stop."""
        return self._with(max=spec)

    def where(self, code: str) -> Self:
        return self._with(filter=self._command["filter"] | {"$where": code})

    def allow_disk_use(self, allow_disk_use: bool) -> Self:
        return self._with(allow_disk_use=arguments.flag("allow_disk_use", allow_disk_use))

    def comment(self, comment: Any) -> Self:
        return self._with()

    def max_time_ms(self, max_time_ms: int | None) -> Self:
        return self._with(max_time_ms=arguments.integer("max_time_ms", max_time_ms or 0))

    def max_await_time_ms(self, max_await_time_ms: int | None) -> Self:
        """How long a cursor of the type TAILABLE_AWAIT waits for a document."""
        milliseconds = arguments.integer("max_await_time_ms", max_await_time_ms or 1000, 0)
        self._with()._patience = milliseconds / 1000
        return self

    def distinct(self, key: str) -> list[Any]:
        """The values of a field among all that the filter matches, whatever the skip and limit."""
        body = {"distinct": self._target.name, "key": key, "query": self._command["filter"]}
        body |= {n: v for n, v in self._command.items() if n in ("collation", "hint", "maxTimeMS")}
        values: list[Any] = embedded.execute(self._runner, self._target.namespace, body)["values"]
        return values

    @overload
    def __getitem__(self, index: int) -> Document: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Document | Self:
        """One document by its position, or this cursor with a slice as its skip and limit."""
        self._check_unread()
        if isinstance(index, slice):
            start, stop = index.start or 0, index.stop
            if index.step is not None or start < 0 or (stop is not None and stop < start):
                raise NoSuchDocument("a cursor takes a slice that is positive and has no step")
            self.skip(start).limit(0 if stop is None else stop - start)
            self._empty = stop == start
            return self
        if arguments.integer("the index", index) >= 0:
            for document in self.clone().skip(self._command.get("skip", 0) + index).limit(1):
                return document
        raise NoSuchDocument(f"this cursor has no document at position {index}")

    def clone(self) -> Self:
        """An unread cursor with the same query."""
        other = copy(self)
        other._results, other.alive = None, True
        return other

    def rewind(self) -> Self:
        self.close()
        self._results, self.alive = None, True
        return self

    def explain(self) -> Document:
        """Run the query, and describe its plan and its cost in the shape that MongoDB does."""
        body: Document = {"explain": {"find": self._target.name, **self._command}}
        body["maxTimeMS"] = self._command.get("maxTimeMS", 0)
        return embedded.execute(self._runner, self._target.namespace, body) | {"ok": 1.0}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and hasattr(PyMongoCursor, name):
                raise UnsupportedAttribute(f"Cursor.{name}")
            raise AttributeError(f"a Cursor has no attribute {name!r}")

    def _with(self, **given: Any) -> Self:
        self._check_unread()
        self._command = self._command | arguments.options(given)
        return self

    def _start(self) -> Iterator[Document]:
        if self._empty:
            return iter(())
        target, fields = self._target, Fields(self._command, "find")
        seconds, _ = take_seconds(fields), fields.integer("batchSize", 0)
        asked = reads.parse_find(fields)
        tails, waits = parse_tailing(fields)
        if tails:
            return _Following(Tail(self._runner, target, asked, waits=waits), self._patience)
        # The operation must not refer to the cursor, or an abandoned one would keep its snapshot.
        return embedded.stream(
            self._runner, seconds, lambda run: reads.find(run, target, asked, stored=False)
        )

    def _check_unread(self) -> None:
        if self._results is not None:
            raise InvalidOperation("this cursor has been read or closed; rewind or clone it first")


class _Following(Iterator[Document]):
    """A tail's documents. Having stopped, it goes on when more have been inserted."""

    def __init__(self, tail: Tail, patience: float) -> None:
        self.tail = tail
        self._patience = patience if tail.waits else 0.0
        self._ready: deque[Any] = deque()

    def __next__(self) -> Document:
        try:
            return codec.decode(self._next().raw)
        except (AccessDenied, OperationFailure):
            self.tail.close()
            self._ready.clear()
            raise

    def _next(self) -> Any:
        if self._ready and self.tail.lease is not None:
            self.tail.lease.confirm()
        give_up = time.monotonic() + self._patience
        while not self._ready:
            self._ready += self.tail.take(None)[0]
            if not self._ready:
                if self.tail.exhausted or time.monotonic() >= give_up:
                    raise StopIteration
                cancelling.while_waiting()
                time.sleep(_POLL_SECONDS)
        return self._ready.popleft()
