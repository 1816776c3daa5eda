"""Making and dropping tables and partitions, and finding the partitions that others have made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from urllib.parse import quote

from facetdb.core import catalog
from facetdb.core.catalog import MAIN, Container
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, QueryError, Unsupported, UsageError
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import discretion, folders, partitions, places, writing
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.cache import Cache
from facetdb.models.warehouse.definition import MODEL, Definition
from facetdb.models.warehouse.partitions import Partition, Texts
from facetdb.models.warehouse.table import HiveTable

_MAX_FOLDER_NAME = 200


def create(txn: Transaction, namespace: str, name: str, definition: Definition) -> HiveTable:
    """Without a location, it gets a new folder within its namespace's."""
    catalog.check_vacant(txn, namespace, name)
    definition.check()
    definition = definition._replace(placed=not definition.location)
    if definition.placed:
        definition = definition._replace(location=_new_folder(txn, namespace, name))
    elif not definition.external:
        refuse_shared(txn, definition.location)
    return tables.of(catalog.create(txn, namespace, name, MODEL, definition.dump()))


def redefine(txn: Transaction, table: HiveTable, definition: Definition) -> HiveTable:
    """No file is moved or changed."""
    definition.check()
    old = table.definition
    moves = definition.location != old.location
    definition = definition._replace(placed=old.placed and not moves)
    if moves and not definition.partitioned:
        definition = definition._replace(borrowed=False)
    if not definition.external and moves:
        refuse_filled(txn, definition.location, table.container)
    elif not definition.external and old.external:
        refuse_shared(txn, definition.location, table.container)
    return tables.of(catalog.save(txn, replace(table.container, definition=definition.dump())))


def release(txn: Transaction, container: Container) -> None:
    """A managed table's files go with it."""
    definition = definitions.of(container)
    txn.after_commit.append(lambda: txn.store.local(Cache).forget(container.id))
    for folder in () if definition.external else folders_of(txn, container):
        for other in _sharing(txn, folder, container):
            said = f"{container} cannot be dropped, as {_named(txn, other)} reads its files"
            raise QueryError(f"{said}; drop that first").coded("2BP01")
        folders.destroy(txn, folder)


def add_partition(
    txn: Transaction, table: HiveTable, texts: Texts, folder: str | None = None
) -> None:
    """Or move it, and none of its files, to another folder."""
    meant = folder or writing.partition_for(txn, table, texts).folder
    others = (each for each in partitions.every(txn, table.container) if each.texts != texts)
    for other in (each for each in others if places.overlap(each.folder, meant)):
        name = partitions.name(table.definition.partitioned, other.texts)
        raise InvalidArgument(f"that folder overlaps the one of the partition {name}")
    if folder and not table.definition.external:
        refuse_filled(txn, folder, table.container)
    partitions.add(txn, table.container, texts, folder)


def drop_partitions(txn: Transaction, table: HiveTable, doomed: Sequence[Partition]) -> None:
    """Those of a managed table lose their files."""
    if not table.definition.external:
        writing.clear(txn, table, doomed)
    for partition in doomed:
        partitions.remove(txn, table.container, partition)
        if not table.definition.external:
            root = partitions.root(table.container, partition)
            step = partition.folder.removeprefix(root)[1:].partition("/")[0]
            folders.prune(txn, f"{root}/{step}" if step else root)


def repair(
    txn: Transaction, table: HiveTable, *, add: bool = True, drop: bool = False
) -> list[str]:
    """List the partitions that have folders of files, or unlist those that have none.

    Files that are missing are no longer expected. Returns a line for each change.
    """
    container, columns = table.container, table.definition.partitioned
    listed = {each.texts: each for each in partitions.every(txn, container)}
    said = [
        f"Forgot the missing file {places.named(txn, location)}"
        if discretion.shows_paths(txn)
        else "Forgot a missing file"
        for folder in folders_of(txn, container)
        for location in folders.forget_missing(txn, folder)
    ]
    usual = {
        texts: f"{table.definition.location}/{partitions.name(columns, texts)}" for texts in listed
    }
    moved = [each.folder for each in listed.values() if each.folder != usual[each.texts]]
    for texts, folder in _found(txn, table).items() if add and columns else ():
        if texts not in listed and not any(places.overlap(folder, each) for each in moved):
            partitions.add(txn, container, texts, folder)
            said.append(f"Added the partition {partitions.name(columns, texts)}")
    filled = {split.partition for split in table.splits(txn, strict=False)} if drop else ()
    for partition in (each for each in listed.values() if drop and columns and each not in filled):
        partitions.remove(txn, container, partition)
        said.append(f"Dropped the partition {partitions.name(columns, partition.texts)}")
    folders.tidy_after(txn)
    return said


def location_of(txn: Transaction, namespace: str) -> str | None:
    """The folder that a namespace has been given for its new tables."""
    entry = catalog.entry(txn, namespace, "")
    return None if entry is None else location_in(entry)


def location_in(entry: Container) -> str | None:
    return None if entry.name else entry.definition.get(MODEL, {}).get("location")


def set_location(txn: Transaction, namespace: str, location: str) -> None:
    entry = catalog.namespace_entry(txn, namespace)
    catalog.save(
        txn, replace(entry, definition={**entry.definition, MODEL: {"location": location}})
    )


def refuse_shared(txn: Transaction, folder: str, own: Container | None = None) -> None:
    """A folder whose files may be deleted must have none of another table's."""
    for other in _sharing(txn, folder, own):
        said = f"{places.named(txn, folder)} overlaps the folder of {_named(txn, other)}"
        raise InvalidArgument(f"{said}; name another, or read it as an EXTERNAL table")


def refuse_filled(txn: Transaction, folder: str, own: Container | None = None) -> None:
    """Hive would take the files as a table's own, to delete with it; Spark would not."""
    refuse_shared(txn, folder, own)
    is_own = own and any(places.is_within(folder, each) for each in folders_of(txn, own))
    if not is_own and folders.is_filled(txn, folder):
        raise InvalidArgument(
            f"{places.named(txn, folder)} already has files, if only hidden ones, which a DROP "
            "would delete. Name an empty folder, or do this while the table is EXTERNAL; to have "
            "it own the files after that, SET TBLPROPERTIES ('EXTERNAL'='FALSE')."
        )


def _found(txn: Transaction, table: HiveTable) -> dict[Texts, str]:
    location, columns = table.definition.location, table.definition.partitioned
    [held] = folders.files(txn, [location])
    paths = (file.location.removeprefix(location).split("/")[1:-1] for file in held)
    found: dict[Texts, str] = {}
    for steps in dict.fromkeys(tuple(path[: len(columns)]) for path in paths):
        folder = "/".join([location, *steps])
        texts = partitions.parse_name(columns, steps)
        if texts is None and any("=" in step for step in steps):
            wanted = "/".join(f"{column.name}=..." for column in columns)
            raise InvalidArgument(f"{places.named(txn, folder)} has files, and is not {wanted}")
        if texts is not None and found.setdefault(texts, folder) != folder:
            both = " and ".join(places.named(txn, each) for each in (found[texts], folder))
            raise InvalidArgument(f"{both} are the same partition; merge them")
    return found


def _new_folder(txn: Transaction, namespace: str, name: str) -> str:
    store = txn.store
    if store.key is not None:
        raise Unsupported(
            "a Hive table's files are not encrypted, so an encrypted database keeps none of its "
            "own; to write them as they are, give the table a LOCATION"
        )
    parent = location_of(txn, namespace)
    if parent is None:
        home = location_of(txn, MAIN)
        if home is None and store.warehouse_folder is None:
            raise UsageError(
                "a database on a server has no folder for Hive tables. Name one that all of its "
                "clients can reach, with ALTER DATABASE default SET LOCATION '...'"
            )
        parent = "/".join(filter(None, [home, f"{_step(namespace)}.db"]))
    choices = (f"{parent}/{_step(name)}{f'-{n}' * (n > 1)}" for n in count(1))
    for folder in choices:  # A table that was renamed has kept its own.
        users = list(_sharing(txn, folder, None))
        if any(places.is_within(parent, used) for each in users for used in folders_of(txn, each)):
            refuse_shared(txn, parent)
        if not users and not folders.is_filled(txn, folder):
            break
    return folder


def _step(name: str) -> str:
    """A name as that of a folder, which is neither hidden nor able to lead elsewhere."""
    step = quote(name.lower(), safe="").replace(".", "%2E")[:_MAX_FOLDER_NAME]
    return "%5F" + step[1:] if places.is_hidden(step) else step


def folders_of(txn: Transaction, container: Container) -> list[str]:
    roots = (partitions.root(container, each) for each in partitions.every(txn, container))
    return list(dict.fromkeys([definitions.of(container).location, *roots]))


def _sharing(txn: Transaction, folder: str, own: Container | None) -> Iterator[Container]:
    for other in catalog.within(txn):
        is_other = other.model == MODEL and (own is None or other.id != own.id)
        if is_other and any(places.overlap(folder, each) for each in folders_of(txn, other)):
            yield other


def _named(txn: Transaction, other: Container) -> str:
    return str(other) if gate.knows(txn, other.namespace, other.name) else "another table"
