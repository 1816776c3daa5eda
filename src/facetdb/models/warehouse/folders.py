"""Folders as a transaction sees them: what is listed there, corrected by what has been committed.

Other programs read a table by listing its folder, so a file's name cannot wait on a commit. It is
written under a hidden name, its *aside*, and the commit only records that it is there. A removed
file is likewise only recorded. Then `tidy` renames them: new files into view, and old ones to their
asides, where they serve older snapshots for a while. A crash between the two costs nothing, since
readers here go by the records, and the next `tidy` finishes the work.

    (0, FILES)  | location        -> an `_Entry`
    (0, CHORES, time) | location  -> empty; that file needs tidying, or that folder if it ends in /

Entries belong to locations and not to tables, so all tables over one folder change together. A file
that has none was put there by another program, and is simply read as it is found.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from facetdb.core import layout, values
from facetdb.core.reclaim import housekeeper
from facetdb.core.store import Store
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import Conflict, Corrupt, Error
from facetdb.models.warehouse import places
from facetdb.models.warehouse.places import Found

GRACE_MS = 600_000
"""For this long a removed file is kept for the transactions that still see it."""
ABANDONED_MS = 86_400_000
"""An aside of this age that no entry names was left by a writer that was killed."""

_ASIDE = re.compile(r"\.facetdb-([0-9a-f]{12})-[0-9a-f]{16}")
_TIME_BYTES, _LISTERS = 8, 16


class File(NamedTuple):
    location: str
    """Its name for others, which tells its bucket and its compression."""
    at: str
    """Where it lay when it was listed: there, or at its aside."""
    size: int
    stamp: str
    aside: str = ""


class _Entry(NamedTuple):
    present: bool
    aside: str
    foreign: str = ""
    """The stamp of another program's file, by which a later one of the same name is spared."""
    vital: bool = False
    """Whether its absence is damage, as in a managed table."""
    until: int = 0
    """When a removed file is deleted."""


def files(txn: Transaction, folders: Sequence[str], *, strict: bool = False) -> list[list[File]]:
    """The files beneath each folder, by name. If `strict`, a vital one must not be missing."""
    txn.spend(UNBOUNDED)
    store, mine = txn.store, [_entries(txn, folder) for folder in folders]
    with ThreadPoolExecutor(_LISTERS) as pool:
        each = map if all(map(places.is_local, folders)) else pool.map
        listed = list(each(lambda folder: places.listing(store, folder), folders))
    # A file is renamed only after a commit, so this knows of every change that was listed.
    newest = housekeeper(store).read(lambda new: [_entries(new, folder) for folder in folders])
    return [list(_seen(store, *known, strict)) for known in zip(listed, mine, newest, strict=True)]


@contextmanager
def reading(store: Store, file: File) -> Iterator[IO[bytes]]:
    """It needs no transaction, and follows a file that `tidy` has renamed since it was listed."""
    try:
        with places.reading(store, _hiding_places(store, file)) as stream:
            yield stream
    except FileNotFoundError:
        raise _gone(store, file.location) from None


@contextmanager
def drafting(txn: Transaction, root: str) -> Iterator[tuple[str, IO[bytes]]]:
    """A new aside in `root`, to write and then `add`. It is deleted unless that is committed."""
    aside = _new_aside(txn, root)
    _work(txn).drafts.append(aside)
    with places.writing(txn.store, aside) as stream:
        yield aside, stream


def add(txn: Transaction, location: str, aside: str, *, vital: bool) -> None:
    """The location must be one that no file has ever had."""
    txn.put(_key(location), values.encode(_Entry(True, aside, vital=vital)))
    txn.put(_chore(0, location), b"")


def remove(txn: Transaction, root: str, doomed: Iterable[File], *, at_once: bool = False) -> None:
    """Unless it is `at_once`, older transactions can read them for `GRACE_MS`."""
    until = 0 if at_once else txn.now + GRACE_MS
    for file in doomed:
        aside, foreign = file.aside or _new_aside(txn, root), "" if file.aside else file.stamp
        _record_removal(txn, file.location, _Entry(False, aside, foreign, until=until))


def forget_missing(txn: Transaction, folder: str) -> list[str]:
    """Stop expecting the files that are gone from a folder, and say which they are."""
    [there] = files(txn, [folder])
    known = {location for location, entry in _entries(txn, folder).items() if entry.present}
    missing = sorted(known - {file.location for file in there})
    for location in missing:
        txn.delete(_key(location))
    return missing


def destroy(txn: Transaction, folder: str) -> None:
    """Have the commit delete a folder with all that is in it, hidden or not."""
    txn.spend(UNBOUNDED)
    entries = _entries(txn, folder)
    for location, entry in entries.items():
        _record_removal(txn, location, entry._replace(present=False, until=0))
    for location, found in places.listing(txn.store, folder, hidden=True).items():
        if location not in entries and not _ASIDE.fullmatch(location.rpartition("/")[2]):
            _record_removal(txn, location, _Entry(False, _new_aside(txn, folder), found.stamp))
    _work(txn).destroyed.append(folder)
    prune(txn, folder)


def prune(txn: Transaction, folder: str) -> None:
    """Have the commit remove a folder, if it is left empty."""
    _work(txn)
    txn.put(_chore(1, folder + "/"), b"")


def tidy(store: Store) -> None:
    """Do the chores that are due. One that fails is left for the next time, with a warning."""
    now, keeper = store.now(), housekeeper(store)

    def due(txn: Transaction) -> list[tuple[bytes, bytes | None]]:
        chores = [key for key, _ in txn.scan(layout.CHORES, _chore(now + 1, ""))]
        stored = txn.get_many(_key(_subject(chore)) for chore in chores)
        return [(chore, stored.get(_key(_subject(chore)))) for chore in chores]

    done, touched = [], set()
    try:
        for chore, stored in keeper.read(due):
            try:
                touched |= _do(store, _subject(chore), stored, now)
                done.append((chore, stored))
            except Error as error:
                _warn(error)
        for folder in touched:
            places.sync(store, folder)
        if done:
            keeper.write(lambda txn: _strike(txn, done, now))
    except Error as error:  # The commit that called for it stands, and must not seem to fail.
        _warn(error)


class _Work:
    """What one transaction has to clear up when it ends."""

    def __init__(self, txn: Transaction) -> None:
        self._store, self._began = txn.store, txn.store.now()
        self.drafts: list[str] = []
        self.destroyed: list[str] = []
        txn.before_commit.append(self._refuse_if_old)
        txn.after_commit.append(self._committed)
        txn.after_failure += (self._failed,)

    def _refuse_if_old(self, txn: Transaction) -> None:
        if self.drafts and self._store.now() - self._began > ABANDONED_MS * 0.9:
            raise Conflict("the transaction's files are about a day old. Nothing was written.")

    def _committed(self) -> None:
        try:
            for root in {*(draft.rpartition("/")[0] for draft in self.drafts), *self.destroyed}:
                self._sweep(root)
        except Error as error:
            _warn(error)
        tidy(self._store)

    def _sweep(self, root: str) -> None:
        """Delete the asides that no entry names: ours that were undone, and abandoned ones."""
        store, old = self._store, self._store.now() - ABANDONED_MS
        asides = filter(None, map(_ASIDE.fullmatch, places.names_in(store, root)))
        doubtful = {f"{root}/{each[0]}" for each in asides if int(each[1], 16) < old}
        doubtful |= {draft for draft in self.drafts if draft.rpartition("/")[0] == root}
        entries = housekeeper(store).read(lambda txn: _entries(txn, root))
        for aside in doubtful - {entry.aside for entry in entries.values()}:
            places.delete(store, aside)

    def _failed(self) -> None:
        for draft in self.drafts:
            with suppress(Error):
                places.delete(self._store, draft)


def _work(txn: Transaction) -> _Work:
    work: _Work = txn.private.get(_Work) or txn.private.setdefault(_Work, _Work(txn))
    return work


def _seen(
    store: Store,
    listed: dict[str, Found],
    mine: dict[str, _Entry],
    newest: dict[str, _Entry],
    strict: bool,
) -> Iterator[File]:
    for location in sorted({*listed, *mine, *newest}):
        found, entry, later = listed.get(location), mine.get(location), newest.get(location)
        if entry is not None and entry.present:
            file = _find(store, location, entry.aside, found)
            if file is not None:
                yield file
            elif later is None or not later.present:
                raise _gone(store, location)
            elif strict and entry.vital:
                raise Corrupt(
                    f"{places.url(store, location)} is missing; put it back, or run MSCK REPAIR "
                    "TABLE to go on without its rows"
                )
        elif later is not None and later != entry and later.foreign:  # It has been removed since.
            same = found if found is not None and found.stamp == later.foreign else None
            if (file := _find(store, location, later.aside, same)) is None:
                raise _gone(store, location)
            yield file._replace(aside="")
        elif found is not None and _is_unrecorded(found, entry or later):
            yield File(location, location, *found)


def _is_unrecorded(found: Found, entry: _Entry | None) -> bool:
    return entry is None or entry.foreign not in ("", found.stamp)


def _find(store: Store, location: str, aside: str, listed: Found | None) -> File | None:
    """It may be renamed meanwhile, once in each direction."""
    if listed is not None:
        return File(location, location, *listed, aside)
    for at in (aside, location, aside):
        if (found := places.status(store, at)) is not None:
            return File(location, at, *found, aside)
    return None


def _hiding_places(store: Store, file: File) -> Iterator[str]:
    yield file.at
    entries = housekeeper(store).read(lambda txn: _entries(txn, file.location))
    if (entry := entries.get(file.location)) and entry.foreign in ("", file.stamp):
        yield from (entry.aside, file.location, entry.aside)


def _do(store: Store, location: str, stored: bytes | None, now: int) -> set[str]:
    """Make the names agree with an entry, and say in which folders they changed."""
    if location.endswith("/"):
        places.prune(store, location[:-1])
    if stored is None:
        return set()
    entry = _Entry(*values.decode(stored))
    found = None if entry.present else places.status(store, location)
    is_in_view = found is not None and not _is_unrecorded(found, entry)
    with suppress(FileNotFoundError):  # Another process has been quicker.
        if entry.present:
            places.move(store, entry.aside, location)
        elif entry.until <= now:
            for each in [entry.aside] + [location] * is_in_view:
                places.delete(store, each)
        elif is_in_view:
            places.move(store, location, entry.aside)
    return {each.rpartition("/")[0] for each in (location, entry.aside)}


def _strike(txn: Transaction, done: Sequence[tuple[bytes, bytes | None]], now: int) -> None:
    """A chore stays if its entry has changed meanwhile, for then it stands for a newer one too."""
    current = txn.get_many(_key(_subject(chore)) for chore, _ in done)
    for chore, stored in done:
        if current.get(key := _key(_subject(chore))) == stored:
            txn.delete(chore)
            entry = stored and _Entry(*values.decode(stored))
            if entry and not entry.present and entry.until <= now:
                txn.delete(key)


def _record_removal(txn: Transaction, location: str, entry: _Entry) -> None:
    _work(txn)
    txn.put(_key(location), values.encode(entry))
    for time in {0, entry.until}:
        txn.put(_chore(time, location), b"")


def _entries(txn: Transaction, folder: str) -> dict[str, _Entry]:
    key = _key(folder)
    pairs = [*txn.get_many([key]).items(), *txn.scan(key + b"/", key + b"0")]
    return {os.fsdecode(k[len(layout.FILES) :]): _Entry(*values.decode(v)) for k, v in pairs}


def _new_aside(txn: Transaction, root: str) -> str:
    return f"{root}/.facetdb-{txn.store.now():012x}-{os.urandom(8).hex()}"


def _key(location: str) -> bytes:
    return layout.FILES + os.fsencode(location)


def _chore(time: int, location: str) -> bytes:
    return layout.CHORES + time.to_bytes(_TIME_BYTES) + os.fsencode(location)


def _subject(chore: bytes) -> str:
    return os.fsdecode(chore[len(layout.CHORES) + _TIME_BYTES :])


def _gone(store: Store, location: str) -> Conflict:
    said = f"{places.url(store, location)} was deleted after this transaction began"
    return Conflict(f"{said}. Nothing was written; run it again.")


def _warn(error: Error) -> None:
    logging.getLogger("facetdb").warning("could not tidy a table's folder: %s", error)
