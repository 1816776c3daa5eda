"""A MapReduce job on Spark: the local engine's functions, with Spark's shuffle between them."""

from __future__ import annotations

import os
import pickle
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from facetdb.sql.context import Context
from facetdb.sql.mapreduce.pieces import Piece
from facetdb.sql.mapreduce.streaming import Programs
from facetdb.sql.mapreduce.work import Entry, Job
from facetdb.sql.spark import relations, scripts, tasks
from facetdb.sql.spark.shipping import shipped
from facetdb.sql.spark.work import begun

_REDUCER_BYTES = 128 << 20
"""Of the input, for each reducer, once there is one for each core."""


def run(context: Context, job: Job, pieces: Iterable[Piece]) -> Iterator[Entry]:
    """The entries of the result, in no order. Close it if they are not all taken."""
    with begun(context.txn.store) as work:
        own = job.mapper, job.reducer, job.combiner
        files = b""
        if isinstance(job, Programs) and work.cluster.is_local:
            job = replace(job, folder=os.path.abspath(job.folder or "."))
        elif isinstance(job, Programs):
            files = scripts.pack(scripts.named_in(context.txn.store, own, job.folder or "."))
        steps = tasks.mapped, tasks.reduced
        mapped, reduced = (shipped(partial(step, job, files), own) for step in steps)
        session, sizes = work.session, [0]
        rows = chain([_table([])], map(partial(_pickled, sizes), pieces))
        staged = relations.of_rows(work.folder, rows).frame(work)
        reducers = max(session.sparkContext.defaultParallelism, sizes[0] // _REDUCER_BYTES)
        entries = (
            staged.rdd.mapPartitions(mapped)
            .repartitionAndSortWithinPartitions(1 if job.has_one_reducer else reducers, zlib.crc32)
            .mapPartitions(reduced)
        )
        frame = session.createDataFrame(entries, "place binary, payload binary", verifySchema=False)
        for batch in work.fetch(frame):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _pickled(sizes: list[int], piece: Piece) -> pa.Table:
    pickled = pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)
    sizes[0] += len(pickled)
    return _table([pickled])


def _table(pieces: list[bytes]) -> pa.Table:
    return pa.table({"piece": pa.array(pieces, pa.binary())})
