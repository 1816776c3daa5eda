"""A worker process: it asks for chunks, and sends back the entries that a job makes of them.

Its parent writes only when asked, so neither can wait for the other on a full pipe. It ends when
its standard input does, which also tells it that its parent was killed.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from multiprocessing.connection import Connection
from typing import Any

from facetdb.errors import Error, FunctionFailed
from facetdb.sql.mapreduce.work import Entry, Job, batched, dumps

MAP, REDUCE = "map", "reduce"
WANTS, MADE, DONE, FAILED = range(4)
GRACE_SECONDS = 2.0
"""For stopping its own programs, before it is killed."""

Made = Generator[list[Entry], None, None]

_first_stop = threading.Lock()


def perform(job: Job, stage: str, chunks: Iterable[bytes]) -> Made:
    """A chunk is a pickled piece to map, or a pickled list of entries to reduce."""
    given = map(pickle.loads, chunks)
    made = job.mapped(given) if stage == MAP else job.reduced(chain.from_iterable(given))
    with closing(made):
        yield from batched(made)


def main(number: str) -> None:
    os.set_inheritable(descriptor := int(number), False)
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.set_threshold(100_000)  # Each collection would go through all of the buffer's lists.
    with suppress(KeyboardInterrupt):  # The job may have ended already.
        signal.signal(signal.SIGTERM, _stop)
        threading.Thread(target=_follow_parent, args=[lifeline], daemon=True).start()
        with suppress(EOFError, ConnectionError):
            _serve(Connection(descriptor))
        _stop()


def _stop(*_: object) -> None:
    """Unwind, so that programs are killed. A second call must not break into that."""
    if _first_stop.acquire(blocking=False):
        raise KeyboardInterrupt


def _serve(parent: Connection[Any, Any]) -> None:
    def chunks() -> Iterator[bytes]:
        try:
            parent.send((WANTS, None))
            while chunk := parent.recv_bytes():
                yield chunk
                parent.send((WANTS, None))
        except (EOFError, ConnectionError):
            _stop()  # No fault of the function that was reading.

    while True:
        stage, pickled = parent.recv()
        try:
            with closing(perform(_loaded(pickled), stage, chunks())) as made:
                for entries in made:
                    parent.send((MADE, entries))
        except Exception as error:
            parent.send((FAILED, (dumps(error), _pickled_cause(error))))
        else:
            sys.stdout.flush()
            parent.send((DONE, None))


def _loaded(pickled: bytes) -> Job:
    try:
        job: Job = pickle.loads(pickled)
    except Exception as error:
        raise FunctionFailed(f"a worker cannot load the job's functions: {error!r}") from error
    return job


def _pickled_cause(error: BaseException) -> bytes:
    with suppress(Error):
        return dumps(error.__cause__)
    return dumps(None)


def _follow_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
