"""What a name stands for when a pipeline reads it: a collection, a view, or any other source."""

from typing import Any, NamedTuple

from facetdb.core import catalog, records
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.transaction import Transaction
from facetdb.models.documents import options, store
from facetdb.models.documents.errors import NotACollection, OperationFailure, Reason, show

MAX_VIEW_DEPTH = 20

_ONLY_IN_SQL = ("view", "sequence")


class Origin(NamedTuple):
    name: str | None = None
    """That of the source, also if it does not exist. None if the first stage needs none."""
    source: Source | None = None
    stages: tuple[Any, ...] = ()
    """Those of the views on the way, innermost first."""
    view: Container | None = None
    """The one that was named."""


def resolve(txn: Transaction, namespace: str, name: str) -> Origin:
    if not name or name[0] == "." or "\x00" in name:
        raise OperationFailure(f"{show(name)} cannot name a collection", Reason.InvalidNamespace)
    views: list[Container] = []
    stages: tuple[Any, ...] = ()
    while (container := _own(txn, namespace, name)) is not None and options.is_view(container):
        if any(container.id == view.id for view in views):
            raise OperationFailure(f"the view {name} is built on itself", Reason.GraphContainsCycle)
        if len(views) == MAX_VIEW_DEPTH:
            raise OperationFailure(
                f"views may be built on one another {MAX_VIEW_DEPTH} deep at most",
                Reason.ViewDepthLimitExceeded,
            )
        views.append(container)
        definition = options.of(container)
        name, stages = definition["viewOn"], (*definition.get("pipeline", ()), *stages)
    source = store.of(container) if container else _foreign(txn, namespace, name)
    return Origin(name, source, stages, views[0] if views else None)


def _own(txn: Transaction, namespace: str, name: str) -> Container | None:
    """The collection or view of exactly this name."""
    if namespace.casefold() in catalog.SHARED:  # Its grants are not by the names of its sources.
        return None
    found = catalog.find(txn, namespace, name, SELECT)
    if found and (found.model, found.namespace, found.name) == (store.MODEL, namespace, name):
        return found
    return None


def _foreign(txn: Transaction, namespace: str, name: str) -> Source | None:
    """Another model's source is named as in SQL, ignoring case. A collection is not."""
    if (container := catalog.find(txn, namespace, name)) and container.model == store.MODEL:
        return None
    if container and container.name and container.model in _ONLY_IN_SQL:
        raise NotACollection(
            f"{container} is {catalog.noun(container.model)} of SQL's, which only SQL can read",
            Reason.CommandNotSupportedOnView,
        )
    return records.find_source(txn, namespace, name)
