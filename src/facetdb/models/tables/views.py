"""Views: catalog entries that hold a query.

The definition is a `View`, as a map. A view lists what it reads, and nothing lists its views, so
finding them takes a pass over the catalog. Only DDL needs that.
"""

from __future__ import annotations

from typing import NamedTuple

from facetdb.core import catalog
from facetdb.core.catalog import Container
from facetdb.core.columns import quote
from facetdb.core.transaction import Transaction
from facetdb.models.tables.language.cursor import Name

MODEL = "view"


class View(NamedTuple):
    query: str
    """Every table in it has its namespace."""
    columns: tuple[tuple[str, str], ...]
    """The name of each in the view, and in the query. A `*` does not grow with its table."""
    reads: tuple[Name, ...]
    comment: str | None = None
    hive: str | None = None
    """The HiveQL that `query` was compiled from, for as long as it means the same."""

    @property
    def select(self) -> str:
        """The query that stands for the view."""
        listed = ", ".join(f"{quote(inner)} AS {quote(name)}" for name, inner in self.columns)
        return f"SELECT {listed} FROM ({self.query}\n)"


def of(container: Container) -> View:
    return container.derived(_load)


def reading(txn: Transaction, container: Container) -> list[Container]:
    """The views that name a container."""
    found = (each for each in catalog.within(txn) if each.model == MODEL)
    return [each for each in found if (container.namespace, container.name) in of(each).reads]


def _load(container: Container) -> View:
    stored = container.definition
    columns, reads = (tuple(map(tuple, stored[part])) for part in ("columns", "reads"))
    return View(stored["query"], columns, reads, stored["comment"], stored.get("hive"))
