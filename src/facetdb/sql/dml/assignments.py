"""A SET clause, for a table."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.definition import ALWAYS
from facetdb.models.tables.table import Table
from facetdb.sql.syntax.changes import Assignment
from facetdb.sql.syntax.common import Expression


def resolved(table: Table, assignments: Sequence[Assignment]) -> dict[str, Expression]:
    """The expression for each column, DEFAULT spelled out."""
    found = {}
    for (name, *fields), value in assignments:
        field = table.field(name)
        if fields:
            raise Unsupported(f"SET cannot change one field of {name}; give its whole value")
        if field.name in found:
            raise QueryError(f"SET names {name} more than once")
        if value is not None:
            refuse_identity(table, field.name)
        found[field.name] = value or Expression.of(field.default or "NULL")
    return found


def refuse_identity(table: Table, name: str, advice: str = "") -> None:
    if table.field(name).identity == ALWAYS:
        said = f"{name} of {table} is GENERATED ALWAYS, so it takes only DEFAULT{advice}"
        raise QueryError(said).coded("428C9")
