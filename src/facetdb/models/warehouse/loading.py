"""LOAD DATA: files become part of a table as they are, with no row read."""

from __future__ import annotations

import shutil
from fnmatch import fnmatchcase

from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.warehouse import folders, lifecycle, names, partitions, places, writing
from facetdb.models.warehouse.folders import File
from facetdb.models.warehouse.partitions import Texts
from facetdb.models.warehouse.reading import Scan
from facetdb.models.warehouse.table import HiveTable, Split


def load(
    txn: Transaction, table: HiveTable, source: str, texts: Texts, *, move: bool, overwrite: bool
) -> int:
    """`source` is the location of a file or a folder; its last name may have `*` and `?`.

    Returns the number of files. If they are to `move`, the commit removes the originals.
    """
    store, partition = txn.store, writing.partition_for(txn, table, texts)
    found = matching(txn, source)
    if not found:
        raise NotFound(f"there are no files at {places.url(store, source)}").coded("58P01")
    if any(places.is_within(file.location, partition.folder) for file in found):
        raise InvalidArgument(f"{places.url(store, source)} is part of {table} already")
    if table.veil is not None:
        raise table.veil.refusal(txn, "files cannot be checked against its labels")
    copies = []
    for number, file in enumerate(found):
        if move:
            lifecycle.refuse_shared(txn, file.location)
        next(Scan(store, table, [Split(partition, file)]).read([]), None)  # Is it of the format?
        root = partitions.root(table.container, partition)
        with folders.drafting(txn, root) as (aside, copy), folders.reading(store, file) as stream:
            shutil.copyfileobj(stream, copy, 4 << 20)
        copies.append((names.loaded(number, file.location.rpartition("/")[2]), aside))
    writing.publish(txn, table, writing.Written(0, {partition: copies}), [partition] * overwrite)
    for file in found if move else ():
        folders.remove(txn, file.location.rpartition("/")[0], [file], at_once=True)
    return len(found)


def matching(txn: Transaction, source: str) -> list[File]:
    """The files at a location, whose last name may be a pattern.

    None is the database's own: to move that would lose it, and even to open and close it would
    release SQLite's locks.
    """
    folder, _, pattern = source.rpartition("/")
    named = [source]
    if set(pattern) & set("*?"):
        listed = (name for name in places.names_in(txn.store, folder) if not places.is_hidden(name))
        named = [f"{folder}/{name}" for name in sorted(listed) if fnmatchcase(name, pattern)]
    found = (file for held in folders.files(txn, named) for file in held)
    return [file for file in found if not places.is_own(txn.store, file.location)]
