"""Foreign keys, as facts about stored rows: which values lack a parent, and who refers to a table.

Invariant: a foreign key's columns begin an ordering of its own table, and those that it refers to
are a unique ordering of the parent. So neither question needs a scan.

A parent that labels hide from the user is missing. A child counts whether it is hidden or not.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from facetdb.core import catalog
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container
from facetdb.core.records import Record
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import ConstraintViolation, Corrupt
from facetdb.models.tables import dependents, lookups
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.lookups import Values
from facetdb.models.tables.table import Table, spell_values


def related(txn: Transaction, name: Name) -> Table:
    """The whole table at either end of a foreign key, which is kept whatever the user may read."""
    return _table(catalog.entry(txn, *name), name)


def seen(txn: Transaction, name: Name, *needs: Privilege) -> Table:
    """`related`, as the labels show it to the user."""
    return _table(catalog.find(txn, *name, *needs), name)


def incoming(txn: Transaction, parent: Table) -> Iterator[tuple[Table, Reference]]:
    for name in parent.definition.referrers:
        child = related(txn, name)
        for reference in child.definition.references:
            if reference.parent == parent.place:
                yield child, reference


def values_of(child: Table, reference: Reference, rows: Iterable[Record]) -> dict[Values, None]:
    """What some rows refer to, in order. One with a NULL refers to nothing."""
    found = dict.fromkeys(tuple([row[name] for name in reference.columns]) for row in rows)
    for values in [values for values in found if None in values]:
        if reference.full and values.count(None) < len(values):
            raise _violation(child, reference, values, "mixes NULL with values, under MATCH FULL")
        del found[values]
    return found


def unmatched(txn: Transaction, reference: Reference, wanted: Collection[Values]) -> list[Values]:
    """Those that no row of the parent has."""
    parent = seen(txn, reference.parent)
    ordering = lookups.covering(parent, reference.parent_columns, unique=True)
    if ordering is None:
        assert parent.hidden
        return list(wanted)
    places = [reference.parent_columns.index(name) for name in ordering.names]
    terms = {values: ordering.pack([values[at] for at in places]) for values in wanted}
    held = lookups.holders(txn, parent, ordering, terms.values())
    return [values for values, term in terms.items() if term not in held]


def refuse_children(
    txn: Transaction, child: Table, reference: Reference, gone: Collection[Values]
) -> None:
    """Raise if any row refers to one of these values."""
    if not gone:
        return
    parent, whole = related(txn, reference.parent), child.whole
    named = parent if gate.knows(txn, *parent.place) else "its parent table"
    known = seen(txn, child.place) if gate.knows(txn, *child.place) else None
    concealed: dict[Values, None] = {}
    with txn.as_system():
        for _, row in lookups.rows_with(txn, whole, reference.columns, gone):
            values = tuple(row[name] for name in reference.columns)
            if known is not None and (known.veil is None or known.veil.admits(row)):
                raise _violation(known, reference, values, f"would refer to no row of {named}")
            concealed[values] = None
        orphaned = concealed and unmatched(txn, reference, concealed)
    # Hidden rows that refer to a hidden parent are in order, and must not be noticed.
    if concealed and (orphaned or len(unmatched(txn, reference, concealed)) < len(concealed)):
        raise dependents.collision(txn, named)


def verify(txn: Transaction, child: Table, reference: Reference) -> None:
    """Raise unless every row keeps to a foreign key."""
    for _, rows in child.scan(txn, *child.span):
        lacking = unmatched(txn, reference, values_of(child, reference, rows))
        refuse_children(txn, child, reference, lacking[:1])


def _table(container: Container | None, name: Name) -> Table:
    if container is None or container.model != tables.MODEL:
        raise Corrupt(f"a foreign key leads to {'.'.join(name)}, which is not a table")
    return tables.of(container)


def _violation(child: Table, reference: Reference, values: Values, why: str) -> Exception:
    shown = child.hidden.isdisjoint(reference.columns)
    having = f" with {spell_values(reference.columns, values)}" if shown else ""
    return ConstraintViolation(
        f'violates foreign key constraint "{reference.name}": a row of {child}{having} {why}'
    ).coded("23503", **child.subject(constraint=reference.name))
