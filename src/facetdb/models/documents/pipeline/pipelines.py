"""A pipeline joined to what it reads.

On a collection, the leading stages ($match, then $sort, then $skip and $limit; or else $geoNear)
become a `Query`, so that indexes serve them. On another model's source, a leading $match narrows
the read. A $group that no index narrows much may be a `Summary` of the mirror.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from facetdb.core.batches import begun
from facetdb.core.records import Narrowing
from facetdb.models.documents import options
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value
from facetdb.models.documents.indexes.indexing import same_collation
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import setting, tabular
from facetdb.models.documents.pipeline.columns import Unproven
from facetdb.models.documents.pipeline.origins import Origin, resolve
from facetdb.models.documents.pipeline.summaries import Summary
from facetdb.models.documents.queries import Query, Search
from facetdb.models.documents.stages import selecting, table
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values.codec import Document

_WINDOWS = ("$skip", "$limit")
_TOTALS = frozenset(
    ("$group", "$count", "$sortByCount", "$bucket", "$bucketAuto", "$facet", "$setWindowFields")
)


class Pipeline:
    """Compiled at once, and read lazily, as often as wanted."""

    def __init__(
        self,
        scope: Scope,
        origin: Origin,
        stages: Sequence[Any],
        hint: Document | str | None = None,
    ) -> None:
        scope = setting.changed(scope, subject=origin.view.name if origin.view else origin.name)
        self._scope, self._source = scope, origin.source
        self._query: Query | None = None
        self._wanted: filters.Node = filters.EVERYTHING
        self.rest = table.parse([*origin.stages, *stages] if origin.stages else stages, scope)
        """The stages that the query does not serve."""
        first = self.rest[0].name if self.rest else None
        _check_start(origin, first)
        self._finish: table.Step = iter
        if first == "$geoNear":
            self._query = self._take_search(hint)
        elif first in table.SOURCES:
            self._source = None
        elif self._source is None or isinstance(self._source, Documents):
            self._query = self._take_query(hint)
        elif hint:
            raise bad_value(f"{self._source} is not a collection, so it takes no hint")
        elif first == "$match":
            self._wanted = filters.parse(selecting.parse_match(self.rest[0].operand), scope)
        self._step = table.compile_stages(self.rest, scope)

    def run(self) -> Iterable[Document]:
        """A total is worked out by its first result, and is of one snapshot even in a cursor."""
        if _TOTALS.isdisjoint(each.name for each in self.rest):
            yield from self._results()
        else:
            yield from self._scope.run.txn.steadily(lambda _: begun(self._results()))

    def is_narrowed(self) -> bool:
        """Whether a key or an index spares it from reading all of its source."""
        if (search := self._search()) is not None:
            return bool(search.plans)
        return self._source is None or self._narrowing() is not None

    def plan(self) -> tuple[Document, list[table.Written]]:
        """How the source is read, in the shape of MongoDB's `winningPlan`, and the later stages."""
        if (summary := self._summary(self._search())) is not None and summary.is_ready():
            return {"stage": "GROUP", "inputStage": {"stage": "MIRRORSCAN"}}, summary.after
        return self._access(), self.rest

    def _results(self) -> Iterator[Document]:
        search = self._search()
        summary = self._summary(search)
        if search is None or summary is None or (groups := summary.documents()) is None:
            yield from self._step(self._finish(self._read(search)))
        else:
            search.ensure_complete()
            yield from table.compile_stages(summary.after, self._scope)(groups)

    def _access(self) -> Document:
        if (search := self._search()) is not None:
            return search.stages()
        if self._source is None:
            return {"stage": "EOF"}
        if (narrowing := self._narrowing()) is None:
            return {"stage": "COLLSCAN"}
        return {"stage": "FETCH", "inputStage": {"stage": "IXSCAN", "indexName": narrowing.via}}

    def _search(self) -> Search | None:
        if self._query is None or not isinstance(self._source, Documents):
            return None
        return Search(self._source, self._query)

    def _narrowing(self) -> Narrowing | None:
        assert self._source is not None
        return tabular.narrow(self._source, self._wanted, self._scope)

    def _summary(self, search: Search | None) -> Summary | None:
        if search is None or search.lookup or not self.rest:
            return None
        query = search.query
        if query.sort or query.skip or query.limit or query.natural or query.hint is not None:
            return None
        try:
            return Summary(search, self.rest)
        except Unproven:
            return None

    def _read(self, search: Search | None) -> Iterator[Document]:
        if search is not None:
            for _, document in search:
                yield document
            search.ensure_complete()
        elif self._source is not None:
            yield from tabular.read(self._source, self._narrowing(), self._scope)

    def _take_search(self, hint: Document | str | None) -> Query:
        if self._source is not None and not isinstance(self._source, Documents):
            raise bad_value(f"$geoNear needs a collection, and {self._source} is not one")
        self._finish = step = table.compile_stage(self.rest.pop(0), self._scope)
        assert isinstance(step, table.Searching)
        return Query(self._scope, step.filter, hint=hint)

    def _take_query(self, hint: Document | str | None) -> Query:
        """Remove the leading stages that a query can serve, and return it."""
        wanted: list[Mapping[str, Any]] = []
        while self._next_is("$match") and not (
            wanted and selecting.searches_text(self.rest[0].operand)
        ):
            wanted.append(selecting.parse_match(self.rest.pop(0).operand))
        filter = wanted[0] if len(wanted) == 1 else {"$and": wanted} if wanted else {}
        order = None
        if self._next_is("$sort"):
            order = selecting.parse_sort(self.rest[0].operand)
            if any(type(way) is dict for way in order.values()):
                return Query(self._scope, filter, hint=hint)
            del self.rest[0]
        windows = []
        while self._next_is(*_WINDOWS):
            windows.append(table.compile_stage(self.rest.pop(0), self._scope))
        window, _ = table.window(windows)
        start, stop = window.start, window.stop
        if start == stop:
            filter, stop = {"$and": [filter, {"$alwaysFalse": 1}]}, None
        return Query(self._scope, filter, order, start, stop - start if stop else 0, hint=hint)

    def _next_is(self, *names: str) -> bool:
        return bool(self.rest) and self.rest[0].name in names


def _check_start(origin: Origin, first: str | None) -> None:
    if origin.name is None and first != "$documents":
        raise OperationFailure(
            "a pipeline needs a collection, unless it begins with $documents",
            Reason.InvalidNamespace,
        )
    if origin.name is not None and first == "$documents":
        raise OperationFailure(
            f"$documents reads no collection, so it cannot be run on {origin.name}",
            Reason.InvalidNamespace,
        )


def other_origin(scope: Scope, name: str) -> Origin:
    """What a stage such as $lookup reads, beside its input."""
    origin = resolve(scope.run.txn, scope.namespace, name)
    check_collation(origin, scope)
    return origin


def check_collation(origin: Origin, scope: Scope) -> None:
    """A view is only ever read in its own collation."""
    if origin.view is not None:
        own = options.collation_for(origin.view, None)
        if not same_collation(own, scope.collation):
            raise OperationFailure(
                f"the view {origin.view.name} cannot be read in a collation other than its own",
                Reason.OptionNotSupportedOnView,
            )
