"""Foreign keys, as facts about stored rows: which values lack a parent, and who refers to a table.

Invariant: a foreign key's columns begin an ordering of its own table, and those that it refers to
are a unique ordering of the parent. So neither question needs a scan.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from facetdb.core import catalog
from facetdb.core.records import Record
from facetdb.core.transaction import Transaction
from facetdb.errors import ConstraintViolation, Corrupt
from facetdb.models.tables import lookups
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.lookups import Values
from facetdb.models.tables.table import Table, spell_values


def related(txn: Transaction, name: Name) -> Table:
    """A table at either end of a foreign key, which is kept whatever the user may read."""
    container = catalog.find(txn, *name)
    if container is None or container.model != tables.MODEL:
        raise Corrupt(f"a foreign key leads to {'.'.join(name)}, which is not a table")
    return tables.of(container)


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
    parent = related(txn, reference.parent)
    ordering = lookups.covering(parent, reference.parent_columns, unique=True)
    assert ordering is not None
    places = [reference.parent_columns.index(name) for name in ordering.names]
    terms = {values: ordering.pack([values[at] for at in places]) for values in wanted}
    held = lookups.holders(txn, parent, ordering, terms.values())
    return [values for values, term in terms.items() if term not in held]


def refuse_children(
    txn: Transaction, child: Table, reference: Reference, gone: Collection[Values]
) -> None:
    """Raise if any row refers to one of these values."""
    for _, row in lookups.rows_with(txn, child, reference.columns, gone) if gone else ():
        namespace, name = reference.parent
        parent = name if namespace == catalog.MAIN else f"{namespace}.{name}"
        values = tuple(row[name] for name in reference.columns)
        raise _violation(child, reference, values, f"would refer to no row of {parent}")


def verify(txn: Transaction, child: Table, reference: Reference) -> None:
    """Raise unless every row keeps to a foreign key."""
    for _, rows in child.scan(txn, *child.span):
        lacking = unmatched(txn, reference, values_of(child, reference, rows))
        refuse_children(txn, child, reference, lacking[:1])


def _violation(child: Table, reference: Reference, values: Values, why: str) -> Exception:
    return ConstraintViolation(
        f'violates foreign key constraint "{reference.name}": a row of {child} with '
        f"{spell_values(reference.columns, values)} {why}"
    ).coded("23503", **child.subject(constraint=reference.name))
