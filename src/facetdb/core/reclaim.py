"""Giving back the space of dropped containers, expired records and the old change log.

Writers do this in passing, a bounded step at a time, so no thread or server is needed.
"""

import shutil
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import islice

from facetdb.core import catalog, expiry, layout, staging
from facetdb.core.access import SYSTEM
from facetdb.core.runners import Autocommit, Runner, Within
from facetdb.core.store import TIDYING_SECONDS, Store
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end, successor, unpack_int
from facetdb.engine.contract import SnapshotLost
from facetdb.errors import Busy, Error

MAX_LOG_ENTRIES, MAX_LOG_BYTES = 1_000_000, 1 << 30

_STEP_KEYS, _STEP_EXPIRED, _STEP_ENTRIES = 2000, 200, 2000
_MARKS = 1000
_REST_SECONDS = 1.0
_REST_PER_WORK = 4
"""While there is more to do, a writer gives this work one part in five of its time."""
_LOOK_MS, _CATCH_UP_SECONDS = 1000, 0.1


class _Looks:
    def __init__(self, store: Store) -> None:
        self.next_at = 0


class _Scales:
    """Finds the entry after which `MAX_LOG_BYTES` have been logged.

    No total is stored, since every commit would write it. Each process weighs each entry once.
    """

    def __init__(self, store: Store) -> None:
        self.horizon = 0
        """The number of that entry, or of one a little older."""
        self._store, self._lock = store, threading.Lock()
        self._number = self._total = 0
        """The last entry weighed, and the bytes up to there."""
        self._marks: deque[tuple[int, int]] = deque()
        """The same at some earlier entries, all past the horizon."""

    def weigh_on(self) -> bool:
        """Weigh some more entries, and say whether there may be more."""
        with self._lock:
            session = self._store.engine.begin(write=False, serial=False)
            try:
                sizes = session.weigh_log(self._number, _STEP_ENTRIES)
            except SnapshotLost:
                return False
            finally:
                session.rollback()
            marks, spacing = self._marks, MAX_LOG_BYTES // _MARKS
            for number, size in sizes:
                self._number, self._total = number, self._total + size
                if not marks or self._total >= marks[-1][1] + spacing:
                    marks.append((number, self._total))
            while marks and self._total - marks[0][1] >= MAX_LOG_BYTES:
                self.horizon = marks.popleft()[0]
            return len(sizes) == _STEP_ENTRIES


def housekeeper(store: Store, *, patient: bool = True) -> Autocommit:
    return Autocommit(store, SYSTEM, nested=True, patient=patient)


def keep_up(store: Store, *, patient: bool = True, rest_per_work: int = _REST_PER_WORK) -> None:
    """Take one step on behalf of a writer that has just committed, and set the next one's time."""
    started = time.monotonic()
    store.upkeep_due = started + _REST_SECONDS
    try:
        more = step(store, patient=patient)
        if patient and started >= store.tidying_due:
            store.tidying_due = started + TIDYING_SECONDS
            _tidy_files(store)
    except Error as error:  # The writer's own commit stands, so it must not see a failure.
        if not (store.closed or isinstance(error, Busy)):
            import logging

            logging.getLogger("facetdb").warning("could not reclaim space: %s", error)
        return
    if more:
        store.upkeep_due = time.monotonic() + rest_per_work * (time.monotonic() - started)


def catch_up(runner: Runner) -> None:
    """Expire what is due, for a reader of documents: a TTL index deletes them, and hides none."""
    store = runner.store
    looks, now = store.local(_Looks), store.now()
    if now < looks.next_at or isinstance(runner, Within):
        return
    looks.next_at, until = now + _LOOK_MS, time.monotonic() + _CATCH_UP_SECONDS
    with suppress(Error):  # Such as for another writer, who then does it.
        while time.monotonic() < until and housekeeper(store).read(_is_any_due):
            step(store, patient=False)


def step(store: Store, *, patient: bool = True) -> bool:
    """Do a few milliseconds of work, and say whether there may be more."""
    store.engine.settle()
    store.engine.relieve(store.idle.suspend_all)
    unweighed = store.local(_Scales).weigh_on()
    keeper = housekeeper(store, patient=patient)
    return keeper.write(lambda txn: _free(txn, txn.now) | _trim(txn)) or unweighed


def finish(store: Store) -> None:
    """Do all that is due now, and do not chase what falls due meanwhile: that might never end."""
    until = store.now()

    def leaves_some(txn: Transaction) -> bool:
        _free(txn, min(until, txn.now))
        dropped = txn.scan(layout.GARBAGE, prefix_end(layout.GARBAGE), limit=1)
        # A large value schedules its own remains for the time 0, so those count as due.
        return _trim(txn) or any(dropped) or any(expiry.keys_due(txn, min(until, txn.now)))

    store.engine.settle()
    while store.local(_Scales).weigh_on():
        pass
    while housekeeper(store).write(leaves_some):
        store.engine.settle()


def drop_stale_caches(txn: Transaction) -> None:
    """Delete this machine's files for containers that another machine has reclaimed."""
    ids = [int(path.name) for path in txn.store.cache_folder.glob("*") if path.name.isdecimal()]
    for owner in catalog.dropped_ids(txn, ids) if ids else ():
        shutil.rmtree(txn.store.cache_of(owner), ignore_errors=True)


def _tidy_files(store: Store) -> None:
    due = layout.CHORES, layout.CHORES + (store.now() + 1).to_bytes(8)
    if housekeeper(store).read(lambda txn: any(txn.scan(*due, limit=1))):
        store.model("hive").tidy(store)  # type: ignore[attr-defined]


def _is_any_due(txn: Transaction) -> bool:
    return any(expiry.keys_due(txn, txn.now))


def _free(txn: Transaction, until: int) -> bool:
    """Free some of what is dropped, or has expired by `until`, and say whether there was any."""
    staging.drop_abandoned(txn)
    if due := len(list(islice(expiry.keys_due(txn, until), _STEP_EXPIRED))):
        expiry.sweep(txn, due)
    return _clear_dropped(txn) or bool(due)


def _trim(txn: Transaction) -> bool:
    before = txn.now - int(txn.store.log_retention * 1000)
    limits = before, txn.store.local(_Scales).horizon, MAX_LOG_ENTRIES, _STEP_ENTRIES
    return txn.use_session(lambda log: log.trim_log(*limits)) == _STEP_ENTRIES


def _clear_dropped(txn: Transaction) -> bool:
    for marker, _ in txn.scan(layout.GARBAGE, prefix_end(layout.GARBAGE), limit=1):
        owner = unpack_int(marker, len(layout.GARBAGE))
        shutil.rmtree(txn.store.cache_of(owner), ignore_errors=True)
        start, end = layout.owner_range(owner)
        seen = weight = 0
        for pairs in txn.pages(start, end):
            seen += len(pairs)
            weight += sum(len(value) for _, value in pairs)
            if seen >= _STEP_KEYS or weight >= _STEP_KEYS * 4096:
                txn.delete_range(start, successor(pairs[-1][0]))
                return True
        txn.delete_range(start, end)
        txn.delete(marker)
        return True
    return False
