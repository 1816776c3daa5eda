"""A SET clause, for a table."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.definition import ALWAYS
from facetdb.models.tables.table import Table
from facetdb.sql.context import Context
from facetdb.sql.dml import rules
from facetdb.sql.dml.programs import Cells, Default
from facetdb.sql.syntax.changes import Assignment
from facetdb.sql.syntax.common import Expression

_FIXED = ("constant", "parameter", "negative")


def resolved(table: Table, assignments: Sequence[Assignment]) -> dict[str, Expression | Default]:
    """What gives each column its value."""
    found: dict[str, Expression | Default] = {}
    for (name, *fields), value in assignments:
        field = table.field(name)
        if fields:
            raise Unsupported(f"SET cannot change one field of {name}; give its whole value")
        if field.name in found:
            raise QueryError(f"SET names {name} more than once")
        if value is not None:
            refuse_identity(table, field.name)
        found[field.name] = value or Default(field.default or "NULL")
    return found


def refuse_misfits(context: Context, table: Table, assignments: Sequence[Assignment]) -> None:
    """A literal or a parameter that its column cannot hold is an error, even if no row changes."""
    for (name, *_), given in assignments:
        if given and given.node and all(node.kind in _FIXED for node in given.node.walk()):
            [value] = Cells([given]).run(context)
            if value is not None:
                rules.of(table).assigned(context, {}, [table.field(name).name], [value])


def refuse_identity(table: Table, name: str, advice: str = "") -> None:
    if table.field(name).identity == ALWAYS:
        said = f"{name} of {table} is GENERATED ALWAYS, so it takes only DEFAULT{advice}"
        raise QueryError(said).coded("428C9")
