"""Hive tables in a copy of the database. No folder is ever managed by both databases.

A table whose folder the database chose is *carried*: its files are copied to the copy's warehouse.
Any other stays where it is, and is `borrowed` in the copy: external, and not to be written. The
entries of `folders` are not copied, so the copy's tidying knows nothing of the original's files.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import count
from typing import IO, NamedTuple

from facetdb.core import catalog
from facetdb.core.catalog import MAIN, Container
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AlreadyExists, Error, InvalidArgument, StorageError, Unsupported
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import folders, lifecycle, partitions, places
from facetdb.models.warehouse.definition import MODEL

_CHUNK_BYTES = 4 << 20


class Carried(NamedTuple):
    files: int = 0
    size: int = 0
    left: tuple[str, ...] = ()
    """The tables that have files which were not copied."""


class Cargo:
    """What is to be carried from one snapshot. It refuses before anything is written."""

    def __init__(self, source: Transaction, target: Store, warehouse: str | None) -> None:
        self._source, self._target = source, target
        self._tables = [each for each in catalog.within(source) if each.model == MODEL]
        self._home = "" if warehouse is None else places.canonical(target, warehouse)
        self._moves = _moves(source, self._tables, self._home)
        vital = {definitions.of(t).location for t in self._tables if not definitions.of(t).external}
        self._files = [
            (file, folder in vital)
            for folder in self._moves
            for file in folders.files(source, [folder], strict=folder in vital)[0]
        ]
        self._check()

    def deliver(self, txn: Transaction, report: Callable[[int, float], None]) -> Carried:
        """`txn` has the copy's keys. Unless it commits, the files are deleted again."""
        written: list[str] = []
        txn.after_failure += (partial(self._undo, written),)
        size, whole = 0, sum(file.size for file, _ in self._files)
        for file, vital in self._files:
            location = _moved(self._moves, file.location)
            self._copy(file, location, written)
            if file.aside:
                folders.adopt(txn, location, vital=vital)
            report(len(written), (size := size + file.size) / max(whole, 1))
        left = tuple(str(each) for each in self._tables if not self._rehome(txn, each))
        for entry in catalog.within(txn):
            if not entry.name and MODEL in entry.definition:
                rest = {name: each for name, each in entry.definition.items() if name != MODEL}
                catalog.save(txn, replace(entry, definition=rest))
        if self._home and self._target.key is None:
            lifecycle.set_location(txn, MAIN, self._home)
        return Carried(len(written), size, left)

    def _check(self) -> None:
        store, source = self._target, self._source
        if self._home:
            folder = places.url(store, self._home)
            used = [each for t in self._tables for each in lifecycle.folders_of(source, t)]
            used += filter(None, (lifecycle.location_in(e) for e in catalog.within(source)))
            urls = [places.url(source.store, each) for each in used]
            urls += map(str, filter(None, [source.store.warehouse_folder]))
            if any(places.overlap(folder, each) for each in urls):
                raise InvalidArgument(f"{folder} overlaps a folder of the original; name another")
        elif self._moves and (store.warehouse_folder is None or store.key is not None):
            why = "has no folder for them" if store.key is None else "would not encrypt them"
            raise Unsupported(
                f"the database keeps Hive tables as files, and the copy {why}. Nothing was copied; "
                "use copy, and name an empty folder for them with warehouse= or --warehouse."
            )
        elif self._moves:
            folder = str(store.warehouse_folder)
        else:
            return
        if places.listing(store, folder, hidden=True):
            raise AlreadyExists(f"{folder} is not empty, and was left as it is; nothing was copied")

    def _copy(self, file: folders.File, location: str, written: list[str]) -> None:
        with places.writing(self._target, location) as copy:
            written.append(location)
            with folders.reading(self._source.store, file) as stream:
                sent = _digest(stream, copy)
        with places.reading(self._target, [location]) as stream:
            if _digest(stream) != sent:
                name = places.url(self._source.store, file.location)
                raise StorageError(f"the copy of {name} differs from it, so nothing was kept")

    def _rehome(self, txn: Transaction, table: Container) -> bool:
        """Says whether all of it was carried."""
        old, held = definitions.of(table), partitions.every(self._source, table)
        used = [old.location, *(each.folder for each in held)]
        is_whole = all(any(places.is_within(f, moved) for moved in self._moves) for f in used)
        new = old._replace(
            location=_moved(self._moves, old.location),
            external=old.external or not is_whole,
            borrowed=not is_whole,
            placed=old.location in self._moves and self._target.key is None,
        )
        saved = catalog.save(txn, replace(table, definition=new.dump()))
        for texts, folder in held if old.partitioned else ():
            partitions.add(txn, saved, texts, _moved(self._moves, folder))
        return is_whole

    def _undo(self, written: Sequence[str]) -> None:
        with suppress(Error, OSError):
            for location in written:
                places.delete(self._target, location)
            if written:
                places.prune(self._target, self._home or str(self._target.warehouse_folder))


def _moves(txn: Transaction, tables: Sequence[Container], home: str) -> dict[str, str]:
    """For each outermost folder that is carried, where to."""
    own = {definitions.of(each).location for each in tables if definitions.of(each).placed}
    used = (folder for each in tables for folder in lifecycle.folders_of(txn, each))
    own.update(filter(places.is_in_warehouse, used))
    moves: dict[str, str] = {}
    for folder in sorted(own, key=lambda each: (not places.is_in_warehouse(each), each)):
        if any(places.is_within(folder, each) for each in moves):
            continue
        steps = folder.split("/")
        if not places.is_in_warehouse(folder):
            steps = [steps[-2] if steps[-2].endswith(".db") else f"{MAIN}.db", steps[-1]]
        for number in count(1):
            new = "/".join(filter(None, [home, steps[0] + f"-{number}" * (number > 1), *steps[1:]]))
            if not any(places.overlap(new, each) for each in moves.values()):
                break
        moves[folder] = new
    return moves


def _moved(moves: Mapping[str, str], location: str) -> str:
    within = ((old, new) for old, new in moves.items() if places.is_within(location, old))
    return next((new + location.removeprefix(old) for old, new in within), location)


def _digest(stream: IO[bytes], copy: IO[bytes] | None = None) -> bytes:
    digest = blake2b()
    while chunk := stream.read(_CHUNK_BYTES):
        digest.update(chunk)
        if copy is not None:
            copy.write(chunk)
    return digest.digest()
