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
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from facetdb.core import layout, values
from facetdb.core.reclaim import housekeeper
from facetdb.core.store import Store
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import Conflict, Corrupt, Error
from facetdb.models.warehouse import discretion, places
from facetdb.models.warehouse.places import Found

GRACE_MS = 600_000
"""For this long a removed file is kept for the transactions that still see it."""
ABANDONED_MS = 86_400_000
"""An aside of this age that no entry names was left by a writer that was killed."""

_ASIDE = re.compile(r"\.facetdb-([0-9a-f]{12})-([0-9a-f]{8})-[0-9a-f]{16}")
"""When it was named, by which database, and a random number."""
_TIME_BYTES, _LISTERS = 8, 16
_MAX_FAILURES = 2
"""After these, one tidying gives a server up, since each may have been a long wait."""


class File(NamedTuple):
    location: str
    """Its name for others, which tells its bucket and its compression."""
    at: str
    """Where it lay when it was listed: there, or at its aside."""
    size: int
    stamp: str
    aside: str = ""
    shows_path: bool = True
    """Whether whoever listed it may be told where it is."""

    def named(self, store: Store) -> str:
        """What a message calls it."""
        return places.url(store, self.location) if self.shows_path else discretion.UNNAMED


class _Entry(NamedTuple):
    present: bool
    aside: str
    foreign: str = ""
    """The stamp of another program's file, by which a later one of the same name is spared."""
    vital: bool = False
    """Whether its absence is damage, as in a managed table."""
    until: int = 0
    """When a removal is forgotten. Till then an older snapshot cannot overlook it."""
    kept: bool = False
    """Whether a removed file stays at its aside till then."""
    settled: bool = False
    """Whether another program's file has left its name, so that one there now is a new one."""


def files(txn: Transaction, folders: Sequence[str], *, strict: bool = False) -> list[list[File]]:
    """The files beneath each folder, by name. If `strict`, a vital one must not be missing."""
    txn.spend(UNBOUNDED)
    store, mine = txn.store, [_entries(txn, folder) for folder in folders]
    shown = discretion.shows_paths(txn)
    with places.naming(shown), ThreadPoolExecutor(_LISTERS) as pool:
        each = map if all(map(places.is_local, folders)) else pool.map
        listed = list(each(lambda folder: places.listing(store, folder), folders))
    # A file is renamed only after a commit, so this knows of every change that was listed.
    newest = housekeeper(store).read(lambda new: [_entries(new, folder) for folder in folders])
    known = zip(folders, listed, mine, newest, strict=True)
    with places.naming(shown):
        seen = (_seen(txn, *each, strict) for each in known)
        return [[file._replace(shows_path=shown) for file in held] for held in seen]


@contextmanager
def reading(store: Store, file: File) -> Iterator[IO[bytes]]:
    """It needs no transaction, and follows a file that `tidy` has renamed since it was listed."""
    try:
        with (
            places.naming(file.shows_path),
            places.reading(store, _hiding_places(store, file)) as stream,
        ):
            yield stream
    except FileNotFoundError:
        raise _gone(file.named(store)) from None


@contextmanager
def drafting(txn: Transaction, root: str) -> Iterator[tuple[str, IO[bytes]]]:
    """A new aside in `root`, to write and then `add`. It is deleted unless that is committed."""
    aside = _new_aside(txn, root)
    _work(txn).drafts.append(aside)
    with places.naming(discretion.shows_paths(txn)), places.writing(txn.store, aside) as stream:
        yield aside, stream


def add(txn: Transaction, location: str, aside: str, *, vital: bool) -> None:
    """The location must be one that no file has ever had."""
    _record(txn, location, _Entry(True, aside, vital=vital))


def adopt(txn: Transaction, location: str, *, vital: bool) -> None:
    """`add` a file that has its name already."""
    aside = _new_aside(txn, location.rpartition("/")[0])
    txn.put(_key(location), values.encode(_Entry(True, aside, vital=vital)))


def remove(txn: Transaction, root: str, doomed: Iterable[File], *, at_once: bool = False) -> None:
    """Unless it is `at_once`, older transactions can read them for `GRACE_MS`."""
    for file in doomed:
        aside, foreign = file.aside, "" if file.aside else file.stamp
        if foreign:
            aside = _new_aside(txn, root if root != file.location else root.rpartition("/")[0])
            _work(txn).removals.add(aside)
            if (stored := txn.get(_key(file.location))) is not None:  # Of an earlier namesake.
                _discard(txn, _Entry(*values.decode(stored)).aside)
        entry = _Entry(False, aside, foreign, until=txn.now + GRACE_MS, kept=not at_once)
        _record(txn, file.location, entry)


def forget_missing(txn: Transaction, folder: str) -> list[str]:
    """Stop expecting the files that are gone from a folder, and say which they are."""
    present = (location for location, entry in _entries(txn, folder).items() if entry.present)
    known = {location for location in present if not _is_hidden_in(folder, location)}
    [there] = files(txn, [folder]) if known else [[]]
    missing = sorted(known - {file.location for file in there})
    for location in missing:
        txn.delete(_key(location))
    return missing


def is_filled(txn: Transaction, folder: str) -> bool:
    """Whether it has a file, hidden or not, that is neither an aside nor already removed."""
    if files(txn, [folder])[0]:
        return True
    with places.naming(discretion.shows_paths(txn)):
        entries, listed = _entries(txn, folder), places.listing(txn.store, folder, hidden=True)
    return any(
        not _is_aside(location) and _is_unrecorded(found, entries.get(location))
        for location, found in listed.items()
    )


def destroy(txn: Transaction, folder: str) -> None:
    """Have the commit delete a folder with all that is in it, hidden or not."""
    txn.spend(UNBOUNDED)
    with places.naming(discretion.shows_paths(txn)):
        entries, listed = _entries(txn, folder), places.listing(txn.store, folder, hidden=True)
    spared = {*(entry.aside for entry in entries.values()), *_work(txn).drafts}
    for location, entry in entries.items():
        until = txn.now + GRACE_MS
        _record(txn, location, entry._replace(present=False, until=until, kept=False))
    for location, found in listed.items():
        if _is_aside(location):
            if location not in spared:
                _discard(txn, location)
        elif _is_unrecorded(found, entries.get(location)):
            remove(txn, folder, [File(location, location, *found)], at_once=True)
    prune(txn, folder)


def prune(txn: Transaction, folder: str) -> None:
    """Have the commit remove a folder, if it is left empty."""
    _work(txn)
    txn.put(_chore(0, folder + "/"), b"")


def tidy_after(txn: Transaction) -> None:
    """Have the commit do the chores that are due, even if it adds none."""
    _work(txn)


def tidy(store: Store, *, remote: bool = True) -> bool:
    """Do the chores that are due, and say if that was all. What fails is left, with a warning."""
    now, keeper = store.now(), housekeeper(store)

    def due(txn: Transaction) -> list[tuple[bytes, bytes | None]]:
        chores = [key for key, _ in txn.scan(layout.CHORES, _chore(now + 1, ""))]
        stored = txn.get_many(_key(_subject(chore)) for chore in chores)
        return [(chore, stored.get(_key(_subject(chore)))) for chore in chores]

    done, touched, failures = [], set(), Counter[str]()
    try:
        chores = keeper.read(due)
        for chore, stored in sorted(chores, key=lambda each: each[0].endswith(b"/")):
            server = places.server_of(_subject(chore))
            if server and (not remote or failures[server] >= _MAX_FAILURES):
                continue
            try:
                touched |= _do(store, _subject(chore), stored, now)
                done.append((chore, stored))
            except Error as error:
                failures[server] += 1
                _warn(error)
        for folder in touched:
            places.sync(store, folder)
        if done:
            keeper.write(lambda txn: _strike(txn, done, now))
    except Error as error:  # The commit that called for it stands, and must not seem to fail.
        _warn(error)
        return False
    return len(done) == len(chores)


class _Work:
    """What one transaction has to clear up when it ends."""

    def __init__(self, txn: Transaction) -> None:
        txn.spend(UNBOUNDED)
        self._store, self._began = txn.store, txn.store.now()
        self.drafts: list[str] = []
        self.removals: set[str] = set()
        """The asides that it has named for other programs' files."""
        txn.before_commit.append(self._refuse_if_old)
        txn.after_commit.append(self._committed)
        txn.after_failure += (self._failed,)

    def _refuse_if_old(self, txn: Transaction) -> None:
        if self.drafts and self._store.now() - self._began > ABANDONED_MS * 0.9:
            raise Conflict("the transaction's files are about a day old. Nothing was written.")

    def _committed(self) -> None:
        try:
            for root in {draft.rpartition("/")[0] for draft in self.drafts}:
                self._sweep(root)
        except Error as error:
            _warn(error)
        tidy(self._store)

    def _sweep(self, root: str) -> None:
        """Delete the asides that no entry names: ours that were undone, and abandoned ones."""
        store, old = self._store, self._store.now() - ABANDONED_MS
        asides = filter(None, map(_ASIDE.fullmatch, places.names_in(store, root)))
        ours = (each for each in asides if each[2] == _mark(store) or places.is_in_warehouse(root))
        doubtful = {f"{root}/{each[0]}" for each in ours if int(each[1], 16) < old}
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
    txn: Transaction,
    folder: str,
    listed: dict[str, Found],
    mine: dict[str, _Entry],
    newest: dict[str, _Entry],
    strict: bool,
) -> Iterator[File]:
    store = txn.store
    for location in sorted({*listed, *mine, *newest}):
        found, entry, later = listed.get(location), mine.get(location), newest.get(location)
        if _is_hidden_in(folder, location):
            continue
        if entry is not None and entry.present:
            file = _find(store, location, entry.aside, found)
            if file is not None:
                yield file
            elif later is None or not later.present:
                raise _gone(places.named(txn, location))
            elif strict and entry.vital:
                raise Corrupt(
                    f"{places.named(txn, location)} is missing; put it back, or run MSCK REPAIR "
                    "TABLE to go on without its rows"
                )
        elif later is not None and later.foreign and not _knows(txn, entry, later):
            is_there = found is not None and not _is_unrecorded(found, later)
            if not is_there and places.status(store, later.aside) is None:
                raise _gone(places.named(txn, location))  # It has been removed since, and for good.
            at, size = location if is_there else later.aside, int(later.foreign.split()[0])
            yield File(location, at, size, later.foreign)
        elif found is not None and _is_unrecorded(found, entry or later):
            yield File(location, location, *found)


def _is_aside(location: str) -> bool:
    return bool(_ASIDE.fullmatch(location.rpartition("/")[2]))


def _is_hidden_in(folder: str, location: str) -> bool:
    return any(map(places.is_hidden, location[len(folder) :].split("/")))


def _knows(txn: Transaction, entry: _Entry | None, later: _Entry) -> bool:
    """Whether a transaction has seen the latest removal, or has made a still later one."""
    own = txn.private[_Work].removals if _Work in txn.private else ()
    return entry is not None and (entry.aside == later.aside or entry.aside in own)


def _is_unrecorded(found: Found, entry: _Entry | None) -> bool:
    return entry is None or entry.settled or entry.foreign not in ("", found.stamp)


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
        yield from [entry.aside] if entry.settled else (entry.aside, file.location, entry.aside)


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
        elif not entry.kept or entry.until <= now:
            # In this order, since a slower `tidy` may yet be moving one of ours into view.
            for each in [entry.aside] + [location] * (is_in_view or not entry.foreign):
                places.delete(store, each)
        elif is_in_view:
            places.move(store, location, entry.aside)
    return {each.rpartition("/")[0] for each in (location, entry.aside)}


def _strike(txn: Transaction, done: Sequence[tuple[bytes, bytes | None]], now: int) -> None:
    """If an entry has changed meanwhile, what was done may have undone a quicker `tidy`'s work."""
    current = txn.get_many(_key(_subject(chore)) for chore, _ in done)
    for chore, stored in done:
        if current.get(key := _key(location := _subject(chore))) != stored:
            txn.put(_chore(0, location), b"")
            continue
        txn.delete(chore)
        if stored is not None and not (entry := _Entry(*values.decode(stored))).present:
            if entry.until <= now:
                txn.delete(key)
            elif entry.foreign and not entry.settled:
                txn.put(key, values.encode(entry._replace(settled=True)))


def _discard(txn: Transaction, aside: str) -> None:
    _record(txn, aside, _Entry(False, aside))


def _record(txn: Transaction, location: str, entry: _Entry) -> None:
    _work(txn)
    txn.put(_key(location), values.encode(entry))
    for time in {0, entry.until}:
        txn.put(_chore(time, location), b"")


def _entries(txn: Transaction, folder: str) -> dict[str, _Entry]:
    key = _key(folder)
    pairs = [*txn.get_many([key]).items(), *txn.scan(key + b"/", key + b"0")]
    return {os.fsdecode(k[len(layout.FILES) :]): _Entry(*values.decode(v)) for k, v in pairs}


def _new_aside(txn: Transaction, root: str) -> str:
    return f"{root}/.facetdb-{txn.store.now():012x}-{_mark(txn.store)}-{os.urandom(8).hex()}"


def _mark(store: Store) -> str:
    """Several databases may write to one folder, and none knows the others' entries."""
    return f"{zlib.crc32(os.fsencode(store.warehouse_folder or store.cache_folder.name)):08x}"


def _key(location: str) -> bytes:
    return layout.FILES + os.fsencode(location)


def _chore(time: int, location: str) -> bytes:
    return layout.CHORES + time.to_bytes(_TIME_BYTES) + os.fsencode(location)


def _subject(chore: bytes) -> str:
    return os.fsdecode(chore[len(layout.CHORES) + _TIME_BYTES :])


def _gone(name: str) -> Conflict:
    said = f"{name} was deleted after this transaction began"
    return Conflict(f"{said}. Nothing was written; run it again.")


def _warn(error: Error) -> None:
    logging.getLogger("facetdb").warning("could not tidy a table's folder: %s", error)
