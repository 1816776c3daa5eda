"""Holding more than fits in memory.

What is spilled is pickled into a temporary file that has no name, so only this process can reach
it and nothing outlives a crash. Sizes are estimates of that form; decoded values take a few times
as much.
"""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Generic, TypeVar

from facetdb.core.transaction import UNBOUNDED
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import setting

T = TypeVar("T")

MAX_MEMORY = 100 << 20
"""For each stage."""

_CHUNK_BYTES = 256 << 10
_ITEM_BYTES = 100
_SAMPLE_BYTES = 4096


class Gauge:
    """The size of a series of values. A large one is weighed; small ones are sampled."""

    __slots__ = ("_each", "_unweighed", "total")

    def __init__(self) -> None:
        self.total = self._each = self._unweighed = 0

    def add(self, value: Any) -> int:
        """Return the total."""
        if self._unweighed:
            self._unweighed -= 1
        else:
            self._each = len(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)) + _ITEM_BYTES
            self._unweighed = min(15, _SAMPLE_BYTES // self._each)
        self.total += self._each
        return self.total


class Spill:
    """A file of runs, which is closed when the last of their readers is let go."""

    def __init__(self, scope: Scope, stage: str) -> None:
        require_disk(scope, stage)
        scope.run.spend(UNBOUNDED)
        self._run, self._stage, self._size = scope.run, stage, 0
        try:
            self._file = scope.run.txn.store.scratch_file()
        except OSError as error:
            raise self._failure(error) from None
        weakref.finalize(self, self._file.close)

    def write(self, items: Iterable[T]) -> Callable[[], Iterator[T]]:
        """Store a run now, and return what reads it, holding one chunk of it at a time."""
        starts = []
        for chunk in chunks(items):
            starts.append(self._size)
            try:
                self._file.seek(self._size)
                pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise self._failure(error) from None
            self._size = self._file.tell()
            self._run.spend(len(chunk))
        return lambda: chain.from_iterable(map(self._read, starts))

    def _read(self, start: int) -> list[Any]:
        self._file.seek(start)
        chunk: list[Any] = pickle.load(self._file)
        self._run.spend(len(chunk))
        return chunk

    def _failure(self, error: OSError) -> OperationFailure:
        return OperationFailure(
            f"{self._stage} cannot write a temporary file: {error}; free some space, or set TMPDIR",
            Reason.OperationFailed,
        )


def require_disk(scope: Scope, stage: str) -> None:
    if not setting.of(scope).allow_disk:
        raise OperationFailure(
            f"{stage} needs more than {MAX_MEMORY >> 20} MB of memory, and allowDiskUse is off",
            Reason.QueryExceededMemoryLimitNoDiskUseAllowed,
        )


class Spool(Generic[T]):
    """Reads all of the items now, and gives them in the same order as often as wanted."""

    def __init__(self, items: Iterable[T], scope: Scope, stage: str) -> None:
        self._held: list[T] = []
        self._spilled: Callable[[], Iterable[T]] = tuple
        remaining, gauge = iter(items), Gauge()
        for item in remaining:
            self._held.append(item)
            if gauge.add(item) > MAX_MEMORY:
                self._spilled = Spill(scope, stage).write(remaining)
                break

    def __iter__(self) -> Iterator[T]:
        return chain(self._held, self._spilled())


def gather(items: Iterable[T], stage: str, code: int, gauge: Gauge) -> list[T]:
    """The items, for a result that has to be in memory with what `gauge` has already counted."""
    held = []
    for item in items:
        held.append(item)
        if gauge.add(item) > MAX_MEMORY:
            raise OperationFailure(
                f"{stage} may put {MAX_MEMORY >> 20} MB into one document; filter or project first",
                code,
            )
    return held


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    """The items, some hundreds of kilobytes at a time."""
    chunk, gauge = [], Gauge()
    for item in items:
        chunk.append(item)
        if gauge.add(item) > _CHUNK_BYTES:
            yield chunk
            chunk, gauge = [], Gauge()
    if chunk:
        yield chunk
