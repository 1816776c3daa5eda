"""Browsing: the containers, and one's schema, indexes, records and changes.

A container here is whatever SQL can name, so each label of the graph is one. It is named in the
query and not in the path, where a browser would take ".." for a step.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple, cast

from starlette.responses import Response

from facetdb.core import catalog, feed, records
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container, Index
from facetdb.core.columns import quote
from facetdb.core.records import Record, Source
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import Unsupported
from facetdb.languages import names
from facetdb.models.graph.indexed import LABEL, TYPE
from facetdb.models.graph.sources import LabelSource, TypeSource
from facetdb.models.tables import views
from facetdb.server.http.api import examples
from facetdb.server.http.api.messages import Json, computed, fields, number, required
from facetdb.server.http.api.values import Spelling
from facetdb.server.http.visit import Visit
from facetdb.sql import executor

MAX_RECORDS, MAX_CHANGES = 1000, 500
SECONDS = 60.0
"""For how long a view's query may run."""

_PLACE = "namespace", "name"


class _Found(NamedTuple):
    container: Container
    source: Source | None
    """A view has none."""

    @property
    def name(self) -> str:
        return (self.source or self.container).name

    @property
    def quoted(self) -> str:
        return f"{quote(self.container.namespace)}.{quote(self.name)}"


async def listing(visit: Visit) -> Response:
    visit.parameters()

    def work(runner: Runner) -> Json:
        listed = sorted(names.containers(runner), key=lambda each: _order(*each[:2]))
        return {"containers": [each._asdict() for each in listed]}

    return await computed(visit, work)


async def suggestions(visit: Visit) -> Response:
    visit.parameters()

    def work(txn: Transaction) -> Json:
        listed = sorted(records.sources(txn), key=lambda s: _order(s.container.namespace, s.name))
        return {"examples": examples.tour(txn, listed)}

    return await computed(visit, lambda runner: runner.read(work))


async def describe(visit: Visit) -> Response:
    given = visit.parameters(*_PLACE)

    def work(txn: Transaction) -> Json:
        container, source = found = _find(txn, given)
        return {
            **names.Entry(container.namespace, found.name, container.model)._asdict(),
            "indexes": [_index(index) for index in container.indexes if _serves(index, source)],
            "watched": bool(container.watch) if source and not source.outside else None,
            "examples": examples.of(txn, container, source),
        }

    return await computed(visit, lambda runner: runner.read(work))


async def schema(visit: Visit) -> Response:
    given = visit.parameters(*_PLACE)

    def work(runner: Runner) -> Json:
        found = runner.read(lambda txn: _find(txn, given))
        rows = executor.execute(runner, f"DESCRIBE {found.quoted}", None)
        columns = [
            {"name": name, "type": kind, "nullable": null == "YES", "key": key is not None}
            for name, kind, null, key, _ in rows
        ]
        return {"columns": columns, "inferred": bool(found.source and found.source.schemaless)}

    return await computed(visit, work)


async def count(visit: Visit) -> Response:
    """Null for a view and for what lies outside, which may take any time."""
    given = visit.parameters(*_PLACE)

    def work(txn: Transaction) -> Json:
        source = _find(txn, given).source
        return {"count": source.count(txn) if source and not source.outside else None}

    return await computed(visit, lambda runner: runner.read(work))


async def page(visit: Visit) -> Response:
    given = visit.parameters(*_PLACE, "offset", "limit")
    offset = number(given, "offset", 0, range(10**9 + 1))
    limit = number(given, "limit", 50, range(1, MAX_RECORDS + 1))

    def work(txn: Transaction) -> Json:
        found = _find(txn, given)
        listed: Iterable[Record]
        if found.source is not None:
            listed = islice(chain.from_iterable(found.source.live(txn)), offset, None)
        else:
            text = f"SELECT * FROM {found.quoted} LIMIT {limit + 1} OFFSET {offset}"
            result = executor.confined(txn, text, None, SECONDS)
            listed = (dict(zip(result.columns, row, strict=True)) for row in result.exact_rows())
        taken, more = Spelling().some(listed, limit)
        return {"records": taken, "more": more}

    return await computed(visit, lambda runner: runner.read(work))


async def changes(visit: Visit) -> Response:
    """A POST, since the first one has the container's values logged from then on."""
    given, since = visit.parameters(*_PLACE), (await fields(visit, since=(str,))).get("since")

    def work(runner: Runner) -> Json:
        name = runner.read(lambda txn: _followed(txn, given))
        following = feed.ChangeFeed(cast(Autocommit, runner), name, since, 0)
        spelling, taken = Spelling(), []
        for change in islice(following, MAX_CHANGES):
            parts = {"key": change.key, "before": change.before, "after": change.after}
            spelled = {part: spelling.value(record) for part, record in parts.items()}
            taken.append({"operation": change.operation} | spelled)
            if spelling.is_full:
                break
        return {"changes": taken, "token": following.token}

    return await computed(visit, work)


async def unwatch(visit: Visit) -> Response:
    given = visit.parameters(*_PLACE)
    await visit.write(lambda txn: feed.unwatch(txn, _followed(txn, given)))
    return Response(None, 204)


def _order(namespace: str, name: str) -> tuple[bool, bool, str, str]:
    """The main namespace is first, and the policy last."""
    return namespace != catalog.MAIN, namespace == "admin", namespace.casefold(), name.casefold()


def _find(txn: Transaction, given: dict[str, str]) -> _Found:
    namespace, name = given.get("namespace", catalog.MAIN), required(given, "name")
    catalog.check_name(namespace, "namespace")
    if (source := records.find_source(txn, namespace, name)) is not None:
        return _Found(source.container, source)
    container = (
        None
        if namespace.casefold() in catalog.SHARED
        else catalog.find(txn, namespace, name, SELECT)
    )
    if container is None or container.model != views.MODEL:
        raise records.missing_source(txn, namespace, name)
    return _Found(container, None)


def _followed(txn: Transaction, given: dict[str, str]) -> str:
    """The name by which the feed knows it. Nothing is opened, so that polling is not audited."""
    place = given.get("namespace", catalog.MAIN), required(given, "name")
    name = place[1] if place[0] == catalog.MAIN and "." not in place[1] else ".".join(place)
    if records.place_of(txn, name) != place:
        raise Unsupported(f"{name} could mean another container, so it has no feed; rename one")
    return name


def _serves(index: Index, source: Source | None) -> bool:
    """The graph keeps the indexes of all its labels and types."""
    if isinstance(source, LabelSource):
        return index.options.get(LABEL) == source.label
    return not isinstance(source, TypeSource) or index.options.get(TYPE) == source.type


def _index(index: Index) -> Json:
    listed = [{"field": field, "descending": way < 0} for field, way in index.fields]
    return {"name": index.name, "fields": listed, "unique": index.unique}
