"""Adding, changing and dropping a family of a table that exists.

Each change brings the family's cells into line in its own transaction. So the invariants of
`cells` hold at every commit, and a cell that was invisible is gone before a new setting could show
it again. The price is one pass over the family.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from facetdb.core import catalog
from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import AlreadyExists, InvalidArgument
from facetdb.models.wide import cells
from facetdb.models.wide.cells import MAX_FAMILIES, Family
from facetdb.models.wide.families import Families, changed_entry, new_entry

Options = Mapping[str, Any] | None


def add(txn: Transaction, table: Families, name: str, options: Options) -> None:
    container = table.container
    entries, dropped = _parts(container)
    if name in entries:
        raise AlreadyExists(f"{container} already has a family named {name}")
    if len(entries) == MAX_FAMILIES:
        raise InvalidArgument(f"{container} has {MAX_FAMILIES} families, and may have no more")
    number = len(entries) + len(dropped) + 1
    if number > MAX_FAMILIES:
        number = dropped.pop(0)[0]
        if container.watch:  # A feed that is far behind would give old cells the new name.
            container = replace(container, watch=os.urandom(8))
    entries[name] = new_entry(name, number, options)
    _save(txn, container, entries, dropped)


def alter(txn: Transaction, table: Families, name: str, options: Options) -> None:
    old = table.family(name.encode())
    entries, dropped = _parts(table.container)
    entries[name] = changed_entry(name, entries[name], options)
    new = _save(txn, table.container, entries, dropped).by_name[old.name]
    if new.max_versions < old.max_versions or new.lifetime != old.lifetime:
        _conform(txn, old, new)


def drop(txn: Transaction, table: Families, name: str) -> None:
    family = table.family(name.encode())
    entries, dropped = _parts(table.container)
    if len(entries) == 1:
        raise InvalidArgument(
            f"{name} is the only family of {table.container}, so it was kept; drop the table"
        )
    dropped.append([entries.pop(name)["number"], name])
    _save(txn, table.container, entries, dropped)
    cells.delete(txn, family, family.prefix)


def _conform(txn: Transaction, old: Family, new: Family) -> None:
    """Remove the cells that either setting hides, and give the rest their new time of expiry."""
    oldest = max(old.oldest(txn), new.oldest(txn))
    column, count = b"\xff", 0
    for key, _ in txn.scan(old.prefix, prefix_end(old.prefix)):
        if not key.startswith(column):
            column, count = cells.column_of(key), 0
        count += 1
        if count > new.max_versions or cells.timestamp_of(key) < oldest:
            cells.remove(txn, old, key)
        elif new.lifetime != old.lifetime:
            cells.unschedule(txn, old, key)
            cells.schedule(txn, new, key)


def _parts(container: Container) -> tuple[dict[str, Any], list[Any]]:
    return dict(container.definition["families"]), list(container.definition.get("dropped", ()))


def _save(
    txn: Transaction, container: Container, entries: dict[str, Any], dropped: list[Any]
) -> Families:
    changed = replace(container, definition={"families": entries, "dropped": dropped})
    return catalog.save(txn, changed).derived(Families)
