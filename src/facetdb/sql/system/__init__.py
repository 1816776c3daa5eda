"""What PostgreSQL's clients ask of a server: `pg_catalog`, `information_schema`, and functions.

Nothing here is stored. `inventory` numbers what the principal may read, and each system relation
is computed from that when a query names it. Importing this package loads none of its modules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from facetdb.core.columns import fold
from facetdb.errors import NotFound
from facetdb.models.tables.language.cursor import Name

if TYPE_CHECKING:
    from facetdb.sql.context import Context
    from facetdb.sql.duck.views import View
    from facetdb.sql.reading.mentions import Mention
    from facetdb.sql.system.relations import SystemRelation

INFORMATION = "information_schema "
"""DuckDB keeps the name itself. With a space it is ours, and still reads well in a message."""
CASTS = {
    name.upper(): f"facetdb_{name}"
    for name in ("regclass", "regtype", "regnamespace", "regrole", "regproc")
}
"""For a type that DuckDB lacks, in capitals, the function that stands for a cast to it."""


def has(name: Name) -> bool:
    """Whether a name, as `respelling` leaves it, is that of a system relation."""
    return name[0] == INFORMATION or _find(name) is not None


def view(context: Context, name: Name, mentions: Sequence[Mention], empty: bool) -> View | None:
    """With every row that the query with these mentions can use; if `empty`, perhaps none."""
    if (relation := _find(name)) is not None:
        from facetdb.sql.system import building

        return building.view(
            context, relation, [m for m in mentions if _find(m.name) is relation], empty
        )
    if name[0] == INFORMATION:
        raise NotFound(f"information_schema has no view named {name[1]}")
    return None


def load_functions() -> None:
    """Fill the tables of `routines`."""
    from facetdb.sql.system import (  # noqa: F401
        catalog_functions,
        formatting,
        json_functions,
        json_macros,
        privileges,
        session_functions,
        value_functions,
        xml_functions,
    )


def _find(name: Name) -> SystemRelation | None:
    if name[0] != INFORMATION and (name[0] or not fold(name[1]).startswith("pg_")):
        return None
    from facetdb.sql.system import relations

    return relations.every().get(("information_schema" if name[0] else "pg_catalog", fold(name[1])))
