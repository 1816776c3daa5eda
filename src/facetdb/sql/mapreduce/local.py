"""A job on this machine: workers map, their entries are sorted here, and workers reduce."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing

from facetdb.core.store import Store
from facetdb.sql.mapreduce.pieces import Piece
from facetdb.sql.mapreduce.progress import Meter
from facetdb.sql.mapreduce.sorting import Sorter
from facetdb.sql.mapreduce.work import Entry, Job, dumps
from facetdb.sql.mapreduce.worker import MAP, REDUCE
from facetdb.sql.mapreduce.workers import Chunk, Workers


def run(
    store: Store, job: Job, pieces: Iterable[Piece], count: int | None, meter: Meter, result: Sorter
) -> None:
    """Add the reduced entries to `result`. `count` is that of the workers."""
    with Workers(job.pickled(), count) as workers, Sorter(store, job.buffer_bytes) as shuffle:
        with closing(workers.run(MAP, (Chunk(dumps(piece)) for piece in pieces))) as mapped:
            for entries in mapped:
                shuffle.add(entries)
        chunks = _chunks(shuffle, meter)
        with closing(workers.run(REDUCE, chunks, here=job.has_one_reducer)) as reduced:
            for entries in reduced:
                result.add(entries)


def _chunks(shuffle: Sorter, meter: Meter) -> Iterator[Chunk]:
    """They begin small, so that a few slow keys are shared out too.

    The end of a key that an earlier chunk began is a chunk of its own. Otherwise, where most keys
    have several entries, nearly every chunk would be bound to the worker of the one before.
    """
    done, last = 0, None
    meter.report(REDUCE, done, shuffle.count, "batches")
    for batch in shuffle.batches():
        start = 0
        while start < len(batch):
            continues = batch[start][0] == last
            end = _end_of_key(batch, start if continues else start + done // 16)
            yield Chunk(dumps(batch[start:end]), continues)
            done, last, start = done + end - start, batch[end - 1][0], end
        meter.report(REDUCE, done, shuffle.count, "batches")


def _end_of_key(batch: list[Entry], at: int) -> int:
    at = min(at, len(batch) - 1)
    return next((end for end in range(at, len(batch)) if batch[end][0] != batch[at][0]), len(batch))
