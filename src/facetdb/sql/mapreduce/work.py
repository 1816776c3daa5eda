"""What a job does to one partition. Both engines run these same functions, in other processes.

    pieces --mapped--> entries --the engine's sort--> entries --reduced--> entries --> pairs

An entry is two byte strings: one to sort by, and a pickle. A mapped entry holds a key with some of
its values, so the engine moves one entry where a mapper has made thousands of pairs.
"""

from __future__ import annotations

import pickle
import reprlib
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import itemgetter
from types import GeneratorType
from typing import Any, ClassVar

import cloudpickle

from facetdb.core.batches import weighed
from facetdb.errors import Error, FunctionFailed, InvalidArgument
from facetdb.sql.mapreduce import keys
from facetdb.sql.mapreduce.pieces import Piece

Pair = tuple[Any, Any]
Entry = tuple[bytes, bytes]
Groups = defaultdict[Any, list[Any]]
Mapper = Callable[[Any], Any]
Reducer = Callable[[Any, Iterator[Any]], Any]

BUFFER_BYTES = 96 << 20
ENTRY_OVERHEAD = 64
"""Roughly what sorting an entry takes, besides its bytes."""

_ENTRY_BYTES = 1 << 20
_KEY_BYTES = 200
"""Roughly what Python spends on a key's place in the buffer, and its list."""
_MOST_UNWEIGHED = 2048
_MANY, _WHOLE = frozenset([GeneratorType, list, tuple]), (str, bytes, Mapping)
"""What is surely several results, and what is one although it can be iterated."""
_NO_RECORD: Any = object()

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 300
_brief.maxdict = _brief.maxlist = 20


@dataclass(frozen=True)
class Job:
    """It can be pickled by `cloudpickle`. A subclass says what mapping and reducing are."""

    mapper: Any
    reducer: Any
    combiner: Any = None
    buffer_bytes: int = BUFFER_BYTES
    has_one_reducer: ClassVar[bool] = False
    """Whether all entries must go to one call of `reduced`."""

    def pickled(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self))
        except Exception as error:
            raise InvalidArgument(
                f"the job's functions cannot be sent to other processes: {error}. They cannot use "
                "the database, an open file or a lock from outside; read what they need first"
            ) from None

    def mapped(self, pieces: Iterable[Piece]) -> Generator[Entry, None, None]:
        """The entries of any share of the input, in no order."""
        groups: Groups = defaultdict(list)
        of_values, of_a_key = 0, 0.0
        for count, key, value in self._fill(groups, pieces):
            of_values += count * _weight(value)
            of_a_key += (_weight(key) + _KEY_BYTES - of_a_key) / 4
            if of_values + len(groups) * of_a_key < self.buffer_bytes:
                continue
            if self.combiner is not None:
                self._combine(groups)
                of_values = _weight_of_all(groups)
                if of_values + len(groups) * of_a_key < self.buffer_bytes * 0.7:
                    continue
            yield from _emptied(groups)
            of_values = 0
        if self.combiner is not None:
            self._combine(groups)
        yield from _emptied(groups)

    def reduced(self, entries: Iterable[Entry]) -> Generator[Entry, None, None]:
        """`entries` are sorted by their first part, and include all that have the same.

        Sorted likewise, the entries of all calls are the result. `pair` reads one.
        """
        raise NotImplementedError

    def _fill(self, groups: Groups, pieces: Iterable[Piece]) -> Iterator[tuple[int, Any, Any]]:
        """Map into `groups`. Now and then it yields how many it has added, with one to weigh."""
        raise NotImplementedError

    def _combine(self, groups: Groups) -> None:
        raise NotImplementedError


class Functions(Job):
    """A job of Python functions."""

    def reduced(self, entries: Iterable[Entry]) -> Generator[Entry, None, None]:
        for order, key, values in grouped(entries):
            for number, value in enumerate(_results(self.reducer, "reducer", key, values)):
                yield order + number.to_bytes(6), dumps((key, value))

    def _fill(self, groups: Groups, pieces: Iterable[Piece]) -> Iterator[tuple[int, Any, Any]]:
        mapper, record, is_over, count = self.mapper, _NO_RECORD, False, 1

        def each_mapped() -> Iterator[Iterable[Any]]:
            nonlocal record, is_over
            for piece in pieces:
                for record in piece.records():
                    made = mapper(record)
                    yield made if type(made) in _MANY else _as_pairs(made)
                record = _NO_RECORD
            is_over = True

        pairs, key, value = chain.from_iterable(each_mapped()), None, None
        while not is_over:
            try:
                for made in islice(pairs, count):
                    match made:  # Unlike an assignment, it does not take "ab" for a pair.
                        case (key, value):
                            groups[key].append(value)
                        case _:
                            raise _NoPair(made)
            except (Exception, SystemExit) as error:
                if record is _NO_RECORD:
                    raise
                raise _mapper_failure(error, record, key) from _cause(error)
            yield count, key, value
            room = self.buffer_bytes // 16 // (_weight(key) + _weight(value))
            count = max(1, min(2 * count, room, _MOST_UNWEIGHED))

    def _combine(self, groups: Groups) -> None:
        for key, values in groups.items():
            if len(values) > 1:
                groups[key] = list(_results(self.combiner, "combiner", key, iter(values)))


def pair(entry: Entry) -> Pair:
    """The key and the value in an entry of the result."""
    found: Pair = pickle.loads(entry[1])
    return found


def grouped(entries: Iterable[Entry]) -> Iterator[tuple[bytes, Any, Iterator[Any]]]:
    """For each key of sorted entries: its bytes, itself, and its values, which are read lazily."""
    for order, same in groupby(entries, itemgetter(0)):
        key, first = pickle.loads(next(same)[1])
        later = (pickle.loads(payload)[1] for _, payload in same)  # noqa: B031
        yield order, key, chain(first, chain.from_iterable(later))


def batched(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    return weighed(entries, lambda e: len(e[0]) + len(e[1]) + ENTRY_OVERHEAD, _ENTRY_BYTES)


def dumps(value: Any) -> bytes:
    """`pickle` is the quicker, but only names a script's classes, which other processes lack."""
    try:
        if b"__main__" not in (pickled := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)):
            return pickled
    except Exception:
        pass
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        said = f"a job's values must be picklable, unlike {_brief.repr(value)}"
        raise InvalidArgument(f"{said}: {error}") from None


class _NoPair(Exception):
    pass


def _as_pairs(made: Any) -> Iterable[Any]:
    if made is not None and (isinstance(made, _WHOLE) or not isinstance(made, Iterable)):
        raise _NoPair(made)
    return () if made is None else made


def _emptied(groups: Groups) -> Iterator[Entry]:
    while groups:
        key, values = groups.popitem()
        order = keys.encode(key)
        step = max(1, _ENTRY_BYTES // _weight(values[-1])) if len(values) > 4 else 4
        for start in range(0, len(values), step):
            yield order, dumps((key, values[start : start + step]))


def _weight(value: Any) -> int:
    """A guess at its bytes in a list. Python shares small integers, and has no header for each."""
    if type(value) is int and -5 <= value <= 256:
        return 10
    return 64 + (len(value) if type(value) in (str, bytes) else 4 * len(dumps(value)))


def _weight_of_all(groups: Groups) -> int:
    """By a sample of the keys. A combiner's values may be much heavier than a mapper's."""
    step = len(groups) // 64 + 1
    return step * sum(len(v) * _weight(v[-1]) for v in islice(groups.values(), 0, None, step) if v)


def _results(function: Reducer, role: str, key: Any, values: Iterator[Any]) -> Iterator[Any]:
    try:
        made = function(key, values)
        if isinstance(made, list | Iterator | range) or (type(made) is tuple and len(made) < 2):
            yield from made
            return
    except (Exception, SystemExit) as error:
        said = f"the {role} failed on the key {_brief.repr(key)}"
        raise FunctionFailed(f"{said}\n{_traceback(error)}") from error
    if isinstance(made, Iterable) and not isinstance(made, _WHOLE):
        raise FunctionFailed(
            f"the {role} returned {_brief.repr(made)}, which may be one value or several; yield "
            "the values, or return a list of them"
        )
    if made is not None:
        yield made


def _mapper_failure(error: BaseException, record: Any, key: Any) -> Error:
    place = f"on the record {_brief.repr(record)}"
    if isinstance(error, _NoPair):
        return FunctionFailed(
            f"the mapper gave {_brief.repr(error.args[0])} {place}; it must yield (key, value) "
            "pairs, or return a list of them"
        )
    try:
        hash(key)
    except TypeError:
        return InvalidArgument(f"{keys.refusal(key)}. The mapper gave it {place}")
    return FunctionFailed(f"the mapper failed {place}\n{_traceback(error)}")


def _cause(error: BaseException) -> BaseException | None:
    return None if isinstance(error, _NoPair) else error


def _traceback(error: BaseException) -> str:
    """Without our own frames."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
