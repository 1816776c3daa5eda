"""Clients that get and put at once, and record a history. Nothing is judged here.

A get picks a key at random. A put stays on the key of its client's last call and passes the latest
context that the client has for it, as an application does when it reads, changes and writes.

    value = the write's number (8 bytes) | padding

What each write superseded is kept in the history, so a value has one size however long the run is.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from random import Random
from typing import Protocol

from facetdb.errors import Busy, Corrupt, StorageError, TooManySiblings
from facetdb.models.buckets.bucket import Got, Quorum
from facetdb.models.buckets.consistency.history import Call, History, Read, Write
from facetdb.models.buckets.consistency.plan import NUMBER_BYTES, Setting, Work

_UNAVAILABLE = (StorageError, Busy, TooManySiblings)
"""These are what is being measured. Any other error ends the run."""


class Subject(Protocol):
    """As much of a `Bucket` as is measured."""

    def get(self, key: str, *, r: Quorum) -> Got: ...

    def put(self, key: str, value: bytes, context: str | None, *, w: Quorum) -> str: ...


def record(
    bucket: Subject, setting: Setting, work: Work, clock: Callable[[], int] = time.perf_counter_ns
) -> History:
    """Run the work on keys that are the setting's own, and that must not have been written.

    However it ends, no client is still running. Calls that are under way are waited for.
    """
    _warm_up(bucket, setting)
    run = _Run(bucket, setting, work, clock)
    with ThreadPoolExecutor(work.clients, "facetdb-client") as pool:
        try:
            clients = [pool.submit(_Client(run, each).calls) for each in range(work.clients)]
            run.started.set()
            wait(clients, return_when=FIRST_EXCEPTION)
        finally:
            run.stopped.set()
            run.started.set()
    return [call for client in clients for call in client.result()]


def _warm_up(bucket: Subject, setting: Setting) -> None:
    """Keep connecting and preparing statements out of the latencies."""
    key = f"{setting} warm-up"
    with suppress(*_UNAVAILABLE):
        bucket.put(key, b"", None, w=setting.w)
    with suppress(*_UNAVAILABLE):
        bucket.get(key, r=setting.r)


class _Run:
    """What the clients share."""

    def __init__(
        self, bucket: Subject, setting: Setting, work: Work, clock: Callable[[], int]
    ) -> None:
        self.bucket, self.setting, self.work, self.clock = bucket, setting, work, clock
        self.padding = Random(work.seed).randbytes(work.value_size - NUMBER_BYTES)
        self.numbers, self.started, self.stopped = count(1), threading.Event(), threading.Event()
        self.deadline = clock() + round(work.seconds * 1e9)

    def number_of(self, key: str, value: object) -> int:
        if isinstance(value, bytes) and value[NUMBER_BYTES:] == self.padding:
            return int.from_bytes(value[:NUMBER_BYTES])
        raise Corrupt(f"a get of {key!r} returned a value that no client had put")


class _Client:
    """Its choice of calls and keys depends on the seed alone, never on what it is told."""

    def __init__(self, run: _Run, number: int) -> None:
        self._run, self._number = run, number
        self._known: dict[str, tuple[str, tuple[int, ...]]] = {}
        """Its latest context for each key, and the writes that came with it."""

    def calls(self) -> list[Call]:
        run, work = self._run, self._run.work
        random = Random(f"{work.seed} {self._number}")
        calls: list[Call] = []
        run.started.wait()
        for _ in range(self._number, work.operations, work.clients):
            if run.stopped.is_set() or run.clock() >= run.deadline:
                break
            is_write = random.random() < work.writes
            if is_write and calls:
                key = calls[-1].key
            else:
                key = f"{run.setting} {random.randrange(work.keys)}"
            calls.append(self._put(key) if is_write else self._get(key))
        return calls

    def _get(self, key: str) -> Read:
        run = self._run
        began = run.clock()
        try:
            got = run.bucket.get(key, r=run.setting.r)
        except _UNAVAILABLE as error:
            return Read(self._number, key, began, run.clock(), (), type(error).__name__)
        ended = run.clock()
        returned = tuple(run.number_of(key, value) for value in got.values)
        self._known[key] = got.context, returned
        return Read(self._number, key, began, ended, returned)

    def _put(self, key: str) -> Write:
        run, number = self._run, next(self._run.numbers)
        context, seen = self._known.get(key, (None, ()))
        value, failure = number.to_bytes(NUMBER_BYTES) + run.padding, None
        began = run.clock()
        try:
            self._known[key] = run.bucket.put(key, value, context, w=run.setting.w), (number,)
        except _UNAVAILABLE as error:
            failure = type(error).__name__
        return Write(self._number, key, began, run.clock(), number, seen, failure)
