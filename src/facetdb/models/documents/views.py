"""What makes the definition of a view acceptable. `aggregation` reads views.

A view may rest on names that do not exist yet, so defining one can complete a cycle or lengthen a
chain of others. Every view of the namespace is therefore checked with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from facetdb.core import catalog
from facetdb.models.documents import options, store
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.pipeline.origins import MAX_VIEW_DEPTH
from facetdb.models.documents.stages.table import compile_pipeline
from facetdb.models.documents.values import collation
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Target

"""Views on the way from one view to a collection, itself included."""

_NOT_IN_VIEWS = ("$changeStream", "$merge", "$out")
_SOURCE_FIELDS = {"$graphLookup": "from", "$lookup": "from", "$unionWith": "coll"}


def check(run: Run, target: Target, view: Document) -> None:
    """`view` has the options that `target` is about to get."""
    for stage in view["pipeline"]:
        if (name := next(iter(stage), None)) in _NOT_IN_VIEWS:
            raise OperationFailure(f"a view cannot use {name}", Reason.OptionNotSupportedOnView)
    views = {
        container.name: options.of(container)
        for container in catalog.containers(run.txn)
        if (container.namespace, container.model) == (target.namespace, store.MODEL)
        and options.is_view(container)
    } | {target.name: view}
    depths: dict[str, int] = {}
    for name in views:
        _depth(name, views, depths, ())
    chosen = collation.parse(view.get("collation", {}))
    compile_pipeline(view["pipeline"], Scope(run, target.namespace, chosen))


def _depth(
    name: str, views: Mapping[str, Document], depths: dict[str, int], above: tuple[str, ...]
) -> int:
    if name in above:
        raise OperationFailure(
            f"views would form a cycle: {' => '.join((*above, name))}", Reason.GraphContainsCycle
        )
    if name not in depths and len(above) < MAX_VIEW_DEPTH:
        view = views[name]
        below = [each for each in (view["viewOn"], *_sources(view["pipeline"])) if each in views]
        for other in below:
            if views[other].get("collation") != view.get("collation"):
                raise OperationFailure(
                    f"the view {name} reads the view {other}, so they need the same collation",
                    Reason.OptionNotSupportedOnView,
                )
        deepest = max((_depth(other, views, depths, (*above, name)) for other in below), default=0)
        depths[name] = deepest + 1
    if name not in depths or depths[name] > MAX_VIEW_DEPTH:
        raise OperationFailure(
            f"views may rest on one another {MAX_VIEW_DEPTH} deep at most",
            Reason.ViewDepthLimitExceeded,
        )
    return depths[name]


def _sources(pipeline: Any) -> Iterator[str]:
    """The names that a pipeline reads. What is malformed is left for its compiler to refuse."""
    for stage in pipeline if type(pipeline) is list else ():
        for name, operand in stage.items() if type(stage) is dict else ():
            if name == "$unionWith" and type(operand) is str:
                yield operand
            elif name == "$facet" and type(operand) is dict:
                for branch in operand.values():
                    yield from _sources(branch)
            elif name in _SOURCE_FIELDS and type(operand) is dict:
                if type(source := operand.get(_SOURCE_FIELDS[name])) is str:
                    yield source
                yield from _sources(operand.get("pipeline"))
