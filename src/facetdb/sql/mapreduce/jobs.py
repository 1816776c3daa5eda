"""A job from its arguments to its result: read one snapshot, compute, and then write all or none.

The result is whole, and sorted, before any of it is written. So no writer waits for a job's
functions, and a write that loses a conflict is repeated without them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from facetdb.core import reclaim
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.sql import sinks
from facetdb.sql.context import LOCAL, Client, Context, check_engine
from facetdb.sql.mapreduce import local
from facetdb.sql.mapreduce.inputs import Input, Reading
from facetdb.sql.mapreduce.progress import Meter, Progress
from facetdb.sql.mapreduce.results import Pairs
from facetdb.sql.mapreduce.sorting import Sorter
from facetdb.sql.mapreduce.work import (
    BUFFER_BYTES,
    Functions,
    Job,
    Mapper,
    Pair,
    Reducer,
    batched,
    pair,
)
from facetdb.sql.result import Result
from facetdb.sql.unit import Unit

__all__ = ["Input", "Mapper", "Reducer", "Task", "run"]

MAX_WORKERS = 256

_READING_OPTIONS = ("params", "dialect", "format", "encoding", "delimiter")


def run(
    runner: Runner,
    source: Input,
    mapper: Mapper,
    reducer: Reducer,
    combiner: Reducer | None,
    into: str | None,
    engine: str,
    *,
    replace: bool = False,
    workers: int | None = None,
    memory: int | None = None,
    progress: Callable[[Progress], object] | bool | None = None,
    **options: Any,
) -> Result:
    for option in options.keys() - set(_READING_OPTIONS):
        raise Unsupported(f"mapreduce has no option named {option}")
    for role, function in (("mapper", mapper), ("reducer", reducer), ("combiner", combiner)):
        if not callable(function) and (function is not None or role != "combiner"):
            raise InvalidArgument(f"the {role} is a function, not {function!r:.80}")
    if replace and into is None:
        raise InvalidArgument("replace applies to the container that into names")
    job = Functions(mapper, reducer, combiner, buffer_bytes(memory))
    task = Task(runner, job, Reading(source, **options), engine, workers, progress)
    if into is not None:
        result = Result.written(task.write(into, replace))
    else:
        with task.pairs() as batches:
            result = Result((), Pairs([each for batch in batches for each in batch]))
    result.counters = task.reading.counters
    return result


def buffer_bytes(megabytes: int | None) -> int:
    if megabytes is not None and (type(megabytes) is not int or megabytes < 1):
        raise InvalidArgument(f"memory is a whole number of megabytes, not {megabytes!r}")
    return BUFFER_BYTES if megabytes is None else megabytes << 20


@dataclass(frozen=True)
class Task:
    """A job, with what it reads and where it runs."""

    runner: Runner
    job: Job
    reading: Reading
    engine: str = LOCAL
    workers: int | None = None
    progress: Callable[[Progress], object] | bool | None = None

    def __post_init__(self) -> None:
        check_engine(self.engine)
        if self.workers is not None and self.engine != LOCAL:
            raise Unsupported("workers applies to the local engine; Spark has its executors")
        if self.workers is not None and self.workers not in range(MAX_WORKERS + 1):
            raise InvalidArgument(f"workers is from 0 to {MAX_WORKERS}, not {self.workers!r}")
        if not (self.progress is None or callable(self.progress) or type(self.progress) is bool):
            raise InvalidArgument(f"progress is a function, True or False, not {self.progress!r}")
        self.job.pickled()
        reclaim.catch_up(self.runner)

    @contextmanager
    def pairs(self) -> Iterator[Iterator[list[Pair]]]:
        """The result in batches, however large it is."""
        with ExitStack() as held:
            with Meter(self.progress) as meter:
                result = self.runner.read(lambda txn: self._computed(txn, meter, held))
            yield (list(map(pair, batch)) for batch in result.batches())

    def write(self, into: str, replace: bool) -> int:
        """A job that replaces what it may have read is one transaction, or it could lose writes."""

        def check(txn: Transaction) -> bool:
            sinks.check(_context(txn), into, replace=replace)
            return replace and self.reading.may_read(txn, into)

        def batches(result: Sorter) -> Iterator[list[Pair]]:
            done = 0
            for batch in result.batches():
                yield list(map(pair, batch))
                meter.report("write", done := done + len(batch), result.count, "rows")

        def store(context: Context) -> int:
            result = earlier or self._computed(context.txn, meter, held)
            return sinks.write_pairs(context, into, batches(result), replace=replace)

        with Meter(self.progress) as meter, ExitStack() as held:
            earlier = None
            if not self.runner.read(check):
                earlier = self.runner.read(lambda txn: self._computed(txn, meter, held))
            return sinks.writing(self.runner, store)

    def _computed(self, txn: Transaction, meter: Meter, held: ExitStack) -> Sorter:
        held.close()  # What an earlier attempt left.
        gate.require_login(txn)
        context = _context(txn)
        context.take_time()
        result = held.enter_context(Sorter(txn.store, self.job.buffer_bytes))
        with closing(self.reading.pieces(context, meter)) as pieces:
            if self.engine == LOCAL:
                local.run(txn.store, self.job, pieces, self.workers, meter, result)
                return result
            from facetdb.sql.spark import jobs as spark

            for entries in batched(spark.run(context, self.job, pieces)):
                result.add(entries)
        return result


def _context(txn: Transaction) -> Context:
    return Context(txn, Client(), txn.private.get(Unit) or Unit())
