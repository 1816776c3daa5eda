"""Making, changing and dropping tables, so that keys, indexes and foreign keys stay consistent.

Each function that changes a table returns it anew. Any other `Table` from before may be out of
date, since a foreign key is recorded at both of its ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from facetdb.core import catalog, indexes
from facetdb.core.access import DEFINE
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.core.records import Record
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import AlreadyExists, InvalidArgument, QueryError
from facetdb.models.tables import dependents, lookups, references, sequences, terms, views
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Definition, Field, Reference
from facetdb.models.tables.table import MAX_COLUMNS, Table

_MAX_GENERATED_NAME = 63


def create(
    txn: Transaction,
    namespace: str,
    name: str,
    columns: Sequence[Column | Field],
    key: Sequence[str] = (),
    key_name: str = "",
) -> Table:
    """`key` names the columns of the primary key, which become NOT NULL."""
    definition = Definition(tuple(Field(*column) for column in columns))
    check_fields(definition.fields)
    definition = keyed(definition, key, key_name)
    return tables.of(catalog.create(txn, namespace, name, tables.MODEL, definition.dump()))


def check_fields(fields: Sequence[Field]) -> None:
    if not 0 < len(fields) <= MAX_COLUMNS:
        error = InvalidArgument(f"a table has 1 to {MAX_COLUMNS} columns, not {len(fields)}")
        raise error.coded("54011")
    seen = set()
    for field in fields:
        catalog.check_name(field.name, "column name")
        if field.name.casefold() in seen:
            error = InvalidArgument(f"the column name {field.name} is used twice, ignoring case")
            raise error.coded("42701")
        seen.add(field.name.casefold())


def keyed(definition: Definition, key: Sequence[str], name: str) -> Definition:
    known = {field.name.casefold(): field for field in definition.fields}
    identity: list[str] = []
    for part in key:
        found = known.get(part.casefold())
        if found is None or found.name in identity:
            error = InvalidArgument(
                f"the primary key names {part}, which is repeated or not a column"
            )
            raise error.coded("42703")
        terms.packer(found.name, found.type)
        identity.append(found.name)
        definition = definition.with_field(found.name, nullable=False)
    return replace(definition, key=tuple(identity), key_name=name)


def current(txn: Transaction, table: Table) -> Table:
    return references.related(txn, table.place)


def redefine(txn: Transaction, table: Table, definition: Definition, **entry: Any) -> Table:
    changed = replace(table.container, definition=definition.dump(), **entry)
    return tables.of(catalog.save(txn, changed))


def follow(txn: Transaction, table: Table, definition: Definition) -> Table:
    """`redefine`, only to keep up with a change to something else. That needs no grant here."""
    with txn.as_system():
        return redefine(txn, table, definition)


def rebuild(
    txn: Transaction,
    table: Table,
    definition: Definition,
    convert: Callable[[list[Record]], list[Record]] = lambda rows: rows,
) -> Table:
    """Store every row again, under another key or with other types. It gets a new id."""
    fields = tuple(field._replace(missing=None) for field in definition.fields)
    definition = replace(definition, fields=fields, dropped=())
    catalog.drop(txn, table.container)
    container = catalog.create(txn, *table.place, tables.MODEL, definition.dump())
    for _, name, parts, unique, options in table.indexes:
        container = catalog.add_index(txn, container, name, parts, unique=unique, options=options)
    rebuilt = tables.of(container)
    for _, rows in table.scan(txn, *table.span):
        rebuilt.add(txn, convert(rows))
    return rebuilt


def truncate(txn: Transaction, table: Table) -> None:
    if table.veil is not None and (table.hidden or table.veil.hides_records):
        raise table.veil.refusal(txn, "TRUNCATE would destroy whatever is hidden from you in it")
    for prefix in (table.prefix, *map(indexes.prefix, table.indexes)):
        txn.delete_range(prefix, prefix_end(prefix))


def constraint_names(table: Table) -> list[str]:
    definition = table.definition
    return [
        *([table.key_name] if table.identity else ()),
        *(index.name for index in table.indexes if index.options.get(terms.CONSTRAINT)),
        *(check.name for check in definition.checks),
        *(reference.name for reference in definition.references),
    ]


def relation_names(txn: Transaction, namespace: str) -> list[str]:
    """In SQL, indexes take their names from the same stock as tables."""
    names = []
    for container in catalog.within(txn, namespace):
        names.append(container.name)
        if container.model == tables.MODEL:
            table = tables.of(container)
            names += [index.name for index in table.indexes] + [table.key_name] * table.chosen_keys
    return names


def free_name(wanted: str, taken: Iterable[str], parts: Sequence[str], suffix: str) -> str:
    """The name that was asked for, or else one made up as PostgreSQL would."""
    used = {name.casefold() for name in taken}
    if wanted:
        catalog.check_name(wanted)
        if wanted.casefold() in used:
            raise AlreadyExists(f"the name {wanted} is already in use")
        return wanted
    stem = "_".join(parts)[: _MAX_GENERATED_NAME - len(suffix) - 1]
    names = (f"{stem}_{suffix}{number or ''}" for number in count())
    return next(name for name in names if name.casefold() not in used)


def add_index(
    txn: Transaction,
    table: Table,
    name: str,
    fields: tuple[tuple[str, int], ...],
    unique: bool,
    options: Mapping[str, Any],
) -> Table:
    entry = catalog.add_index(txn, table.container, name, fields, unique=unique, options=options)
    table = tables.of(entry)
    table.build(txn, entry.indexes[-1])
    return table


def settle(txn: Transaction, table: Table) -> Table:
    """Give each foreign key a hidden index if it has no other, and drop those that are spare."""
    for index in table.indexes:
        if index.options.get(terms.HIDDEN):
            kept = tuple(other for other in table.indexes if other is not index)
            without = Table(replace(table.container, indexes=kept))
            if all(lookups.covering(without, each.columns) for each in table.definition.references):
                table = tables.of(catalog.drop_index(txn, table.container, index.name))
                return settle(txn, table)
    for reference in table.definition.references:
        if lookups.covering(table, reference.columns) is None:
            name = free_name("", (each.name for each in table.indexes), [reference.name], "idx")
            fields = tuple((column, 1) for column in reference.columns)
            table = add_index(txn, table, name, fields, False, {terms.HIDDEN: True})
    return table


def add_reference(txn: Transaction, table: Table, reference: Reference) -> Table:
    definition = table.definition
    redefine(txn, table, replace(definition, references=(*definition.references, reference)))
    parent = references.related(txn, reference.parent)
    referrers = tuple(dict.fromkeys((*parent.definition.referrers, table.place)))
    redefine(txn, parent, replace(parent.definition, referrers=referrers))
    table = settle(txn, current(txn, table))
    verify_reference(txn, table, reference)
    return table


def verify_reference(txn: Transaction, table: Table, reference: Reference) -> None:
    parent = references.related(txn, reference.parent)
    if lookups.covering(parent, reference.parent_columns, unique=True) is None:
        raise QueryError(
            f"{parent} has no primary key or unique constraint on "
            f"({', '.join(reference.parent_columns)}) for {reference.name} to refer to"
        ).coded("42830")
    for own, theirs in zip(reference.columns, reference.parent_columns, strict=True):
        one, other = table.field(own).type, parent.field(theirs).type
        if terms.packer(own, one) is not terms.packer(theirs, other):
            raise QueryError(
                f"{own} of {table} is a {one}, and cannot refer to {theirs} of {parent}, a {other}"
            ).coded("42804")
    references.verify(txn, table, reference)


def drop_reference(txn: Transaction, table: Table, reference: Reference) -> Table:
    table = current(txn, table)
    kept = tuple(each for each in table.definition.references if each.name != reference.name)
    redefine(txn, table, replace(table.definition, references=kept))
    if all(each.parent != reference.parent for each in kept):
        parent = references.related(txn, reference.parent)
        referrers = tuple(name for name in parent.definition.referrers if name != table.place)
        follow(txn, parent, replace(parent.definition, referrers=referrers))
    return settle(txn, current(txn, table))


def release(txn: Transaction, table: Table, what: str, cascade: bool) -> Table:
    """Deal with the foreign keys to a table that no longer has the unique ordering they need."""
    for child, reference in list(references.incoming(txn, table)):
        if lookups.covering(table, reference.parent_columns, unique=True) is None:
            dependents.require(txn, child.place, table, *[DEFINE] * cascade)
            if not cascade:
                raise depended_on(what, f"the foreign key {reference.name} of {child}")
            drop_reference(txn, child, reference)
    return settle(txn, current(txn, table))


def drop(txn: Transaction, doomed: Sequence[Container], *, cascade: bool = False) -> None:
    """Drop containers of any model together, with their sequences."""
    gone, waiting = {each.id: each for each in doomed}, list(doomed)
    for container in doomed:
        gate.require(txn, DEFINE, container.namespace, container.name)
    while waiting:
        container = waiting.pop()
        for view in views.reading(txn, container):
            if view.id not in gone:
                dependents.require(txn, (view.namespace, view.name), container, *[DEFINE] * cascade)
                if not cascade:
                    raise depended_on(str(container), f"the view {view}")
                gone[view.id] = view
                waiting.append(view)
    for table in [tables.of(each) for each in gone.values() if each.model == tables.MODEL]:
        for child, reference in list(references.incoming(txn, current(txn, table))):
            dependents.require(txn, child.place, table, *[DEFINE] * cascade)
            if child.container.id not in gone and not cascade:
                raise depended_on(str(table), f"the foreign key {reference.name} of {child}")
            drop_reference(txn, child, reference)
        for reference in current(txn, table).definition.references:
            drop_reference(txn, table, reference)
        for field in table.fields:
            drop_owned_sequence(txn, table, field)
    for listed in gone.values():
        if entry := catalog.find(txn, listed.namespace, listed.name, DEFINE):
            (sequences.drop if entry.model == sequences.MODEL else catalog.drop)(txn, entry)


def vacate(txn: Transaction, old: Container) -> None:
    """Drop a container for another to take its place, which its views will go on reading."""
    if old.model == tables.MODEL:
        table = tables.of(old)
        for child, _ in references.incoming(txn, table):
            if child.place != table.place:
                dependents.require(txn, child.place, table)
                said = f"{table} cannot be replaced, because {child} has a foreign key to it"
                raise QueryError(said).coded("2BP01")
        for reference in table.definition.references:
            table = drop_reference(txn, table, reference)
        for field in table.fields:
            drop_owned_sequence(txn, table, field)
        old = table.container
    catalog.drop(txn, old)


def owned_sequence(txn: Transaction, table: Table, field: Field) -> Container | None:
    """It is a part of its table: whoever may define that may change it, in `as_system`."""
    found = catalog.entry(txn, table.place[0], field.sequence) if field.sequence else None
    return found if found is not None and found.model == sequences.MODEL else None


def drop_owned_sequence(txn: Transaction, table: Table, field: Field) -> None:
    if owned := owned_sequence(txn, table, field):
        with txn.as_system():
            sequences.drop(txn, owned)


def depended_on(what: str, dependent: str) -> Exception:
    return QueryError(
        f"cannot drop {what}, because {dependent} depends on it; add CASCADE to drop that too"
    ).coded("2BP01")
