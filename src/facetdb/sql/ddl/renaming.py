"""Renaming, and all that must follow: foreign keys, indexes, CHECKs, defaults and views."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from facetdb.core import catalog
from facetdb.core.catalog import Container, Index
from facetdb.core.columns import literal
from facetdb.core.security import marks
from facetdb.errors import AlreadyExists, NotFound
from facetdb.models.tables import lifecycle, references, sequences, terms
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language import mentions
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import creating, indexes, viewing


def container(context: Context, renamed: Container, name: str) -> None:
    txn, old, new = context.txn, (renamed.namespace, renamed.name), (renamed.namespace, name)
    if name.casefold() != renamed.name.casefold() or name == renamed.name:
        creating.make_room(context, new, None)
    viewing.follow_rename(context, renamed, name)
    if renamed.model == sequences.MODEL:
        _follow_sequence(context, renamed, name)
    elif renamed.model == tables.MODEL:
        table = tables.of(renamed)
        parents = (each.parent for each in table.definition.references)
        for place in dict.fromkeys((old, *parents, *table.definition.referrers)):
            other = references.related(txn, place)
            other = _with_references(
                context, other, lambda r: r._replace(parent=new) if r.parent == old else r
            )
            referrers = tuple(new if each == old else each for each in other.definition.referrers)
            changed = replace(other.definition, referrers=referrers, key_name=other.key_name)
            lifecycle.follow(txn, other, changed)
        renamed = references.related(txn, old).container
    catalog.rename(txn, renamed, *new)


def column(context: Context, table: Table, written: str, new: str) -> Table:
    txn, field = context.txn, table.field(written)
    old, place = field.name, table.place
    fields = tuple(each._replace(name=new) if each is field else each for each in table.fields)
    lifecycle.check_fields(fields if new != old else (*fields, field))

    def swapped(listed: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new if name == old else name for name in listed)

    def in_index(index: Index) -> Index:
        computed, options = index.options.get(terms.COMPUTED, ()), dict(index.options)
        parts = tuple(
            (mentions.renamed(text, old, new) if at in computed else swapped((text,))[0], way)
            for at, (text, way) in enumerate(index.fields)
        )
        options[terms.WHERE] = mentions.renamed(options.get(terms.WHERE, ""), old, new)
        return index._replace(fields=parts, options=options)

    def as_parent(each: Reference) -> Reference:
        return (
            each._replace(parent_columns=swapped(each.parent_columns))
            if each.parent == place
            else each
        )

    was = table.definition
    definition = replace(
        was,
        fields=fields,
        key=swapped(was.key),
        checks=tuple(
            c._replace(condition=mentions.renamed(c.condition, old, new)) for c in was.checks
        ),
        references=tuple(each._replace(columns=swapped(each.columns)) for each in was.references),
    )
    table = lifecycle.redefine(txn, table, definition, indexes=tuple(map(in_index, table.indexes)))
    for child in was.referrers:
        _with_references(context, references.related(txn, child), as_parent)
    viewing.follow_column(context, table.container, new, old)
    marks.rename_field(txn, table.container, old, new)
    return lifecycle.current(txn, table)


def constraint(context: Context, table: Table, old: str, new: str) -> Table:
    known = {name.casefold(): name for name in lifecycle.constraint_names(table)}
    if old.casefold() not in known:
        raise NotFound(f"{table} has no constraint named {old}").coded("42704")
    if new.casefold() in known:
        raise AlreadyExists(f"{table} already has a constraint named {new}").coded("42710")
    return _rename_within(context, table, known[old.casefold()], new)


def index(context: Context, name: Name, new: str, if_exists: bool) -> None:
    if (found := indexes.find(context, name)) is not None:
        _rename_within(context, *found, new)
    elif not if_exists:
        raise NotFound(f"there is no index named {name[1]}")


def _rename_within(context: Context, table: Table, old: str, new: str) -> Table:
    was, is_key = table.definition, table.chosen_keys and table.key_name == old
    indexed = is_key or any(each.name == old for each in table.indexes)
    taken = lifecycle.relation_names(context.txn, table.container.namespace) if indexed else []
    lifecycle.free_name(new, taken, [], "")
    definition = replace(
        was,
        key_name=new if is_key else was.key_name,
        checks=tuple(each._replace(name=new) if each.name == old else each for each in was.checks),
        references=tuple(r._replace(name=new) if r.name == old else r for r in was.references),
    )
    renamed = tuple(each._replace(name=new) if each.name == old else each for each in table.indexes)
    return lifecycle.redefine(context.txn, table, definition, indexes=renamed)


def _with_references(
    context: Context, table: Table, change: Callable[[Reference], Reference]
) -> Table:
    changed = tuple(map(change, table.definition.references))
    return lifecycle.follow(context.txn, table, replace(table.definition, references=changed))


def _follow_sequence(context: Context, sequence: Container, name: str) -> None:
    spelled = literal(".".join(map(mentions.spelled, (sequence.namespace, name))))
    for table, field, text in names.drawing_from(context, sequence):
        default = (field.default or "").replace(literal(text), spelled)
        owned = name if field.sequence == sequence.name else field.sequence
        table = lifecycle.current(context.txn, table)
        changed = table.definition.with_field(field.name, default=default, sequence=owned)
        lifecycle.follow(context.txn, table, changed)
