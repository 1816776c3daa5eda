"""What PostgreSQL's clients ask of a server: `pg_catalog`, `information_schema`, and functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from facetdb.models.tables.language.cursor import Name

if TYPE_CHECKING:
    from facetdb.sql.context import Context
    from facetdb.sql.duck import View

CASTS: dict[str, str] = {}
"""For a type that DuckDB lacks, in capitals, the function that stands for a cast to it."""


def has(name: Name) -> bool:
    """Whether a name, as `respelling` leaves it, is that of a system relation."""
    return False


def view(context: Context, name: Name) -> View | None:
    return None


def load_functions() -> None:
    """Fill the tables of `routines`."""
    from facetdb.sql.system import session_functions  # noqa: F401
