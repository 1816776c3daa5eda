"""The SPARQL 1.1 Protocol: queries by GET or POST, and updates by POST."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from starlette.responses import Response

from facetdb.core.runners import Runner
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.server.http.visit import Refusal, Visit

MAX_BODY = 16 << 20

_FORM = "application/x-www-form-urlencoded"
_DIRECT = {"application/sparql-query": "query", "application/sparql-update": "update"}
_GRAPHS = {
    "query": ("default-graph-uri", "named-graph-uri"),
    "update": ("using-graph-uri", "using-named-graph-uri"),
}
_HINTS = ("format", "output", "results")
"""Parameters with which clients name a format. They count if Accept does not choose one."""
_HINTED = {
    "json": "application/sparql-results+json, application/ld+json",
    "xml": "application/sparql-results+xml, application/rdf+xml",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "turtle": "text/turtle",
}
_EXHAUSTED = ("53", "54", "57")
"""The classes of SQLSTATE for a query that is sound, but ran out of memory or time."""
_QUALITY = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


async def answer(visit: Visit) -> Response:
    given = await _parameters(visit)
    if len(kinds := [kind for kind in _GRAPHS for _ in given.get(kind, ())]) != 1:
        raise InvalidArgument("give exactly one query, or one update")
    [kind], accepted = kinds, ",".join(visit.request.headers.getlist("accept"))
    if kind == "update" and visit.request.method != "POST":
        raise InvalidArgument("an update must be sent by POST. Nothing was written.")
    if unknown := given.keys() - {kind, "infer", *_GRAPHS[kind], *_HINTS}:
        raise Unsupported(f"a SPARQL {kind} has no parameter {min(unknown)!r:.80}")
    if len(given.get("infer", ())) > 1:
        raise InvalidArgument("infer is given twice")
    [text], infer = given[kind], next(iter(given.get("infer", ())), None)
    if accepted.strip() in ("", "*/*"):
        accepted = ",".join(_HINTED.get(v, v) for name in _HINTS for v in given.get(name, ()))

    def work(runner: Runner) -> Response:
        from facetdb.models.rdf import terms
        from facetdb.models.rdf.sparql import formats, queries, updates
        from facetdb.models.rdf.sparql.syntax.requests import Dataset, Query, parse

        graphs = ([terms.iri(each) for each in given.get(name, ())] for name in _GRAPHS[kind])
        options, request = queries.Options(infer, dataset=Dataset.of(*graphs)), parse(text, {})
        if isinstance(request, Query) != (kind == "query"):
            raise InvalidArgument(f"this is not a SPARQL {kind}. Nothing was written.")
        if not isinstance(request, Query):
            updates.run(runner, request, options)
            return Response(status_code=204)
        writers = formats.for_form(request.form)
        chosen = _negotiated(accepted, writers)
        found = runner.read(lambda txn: queries.evaluate(txn, request, options))
        headers = {"vary": "accept", "cache-control": "no-store"}
        return Response(writers[chosen](found), media_type=chosen, headers=headers)

    try:
        return await visit.alone(work, lambda: ("sparql", text))
    except QueryError as error:
        if error.sqlstate.startswith(_EXHAUSTED):
            raise Refusal(503, str(error)) from None
        raise


async def _parameters(visit: Visit) -> dict[str, list[str]]:
    """From the address and from the body alike."""
    given: dict[str, list[str]] = {}
    encoded = [visit.request.scope["query_string"]]
    try:
        if visit.request.method == "POST":
            if visit.media_type not in (_FORM, *_DIRECT):
                raise Refusal(415, f"the Content-Type must be {', '.join(_DIRECT)} or {_FORM}")
            body = await visit.body(MAX_BODY)
            if visit.media_type == _FORM:
                encoded.append(body)
            else:
                given[_DIRECT[visit.media_type]] = [body.decode()]
        for each in encoded:
            for name, value in parse_qsl(each.decode(), True, errors="strict", max_num_fields=1000):
                given.setdefault(name, []).append(value)
    except InvalidArgument:
        raise
    except ValueError:
        raise InvalidArgument("the request is not UTF-8, or has over 1,000 parameters") from None
    return given


def _negotiated(accepted: str, offered: Iterable[str]) -> str:
    """The type of highest quality. A tie goes to one that is named, and then to the first."""
    qualities = {
        entry.partition(";")[0].strip(): float(found[1]) if (found := _QUALITY.search(entry)) else 1
        for entry in (accepted.strip().lower() or "*/*").split(",")
    }

    def quality(kind: str) -> tuple[float, bool]:
        ranges = kind, f"{kind.partition('/')[0]}/*", "*/*"
        return next((qualities[each] for each in ranges if each in qualities), 0), kind in qualities

    if not quality(best := max(offered, key=quality))[0]:
        raise Refusal(406, f"this answer can be had as {', '.join(offered)}")
    return best
