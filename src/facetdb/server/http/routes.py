"""The table of routes. Each needs a log-in, unless it is entered as `public`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from facetdb.core.layout import CATALOG_VERSION
from facetdb.core.security import gate
from facetdb.errors import Error
from facetdb.server.http import buckets, metrics, pages, sparql
from facetdb.server.http.api import containers, oversight, queries, sessions
from facetdb.server.http.visit import Visit

Answer = Callable[[Visit], Awaitable[Response]]


class Entry(NamedTuple):
    pattern: Route
    answer: Answer
    public: bool


ROUTES: list[Entry] = []


def route(method: str, path: str, *, public: bool = False) -> Callable[[Answer], Answer]:
    """`path` is in Starlette's form, and its parts, decoded, are in `visit.request.path_params`."""

    def register(answer: Answer) -> Answer:
        ROUTES.append(Entry(Route(path, answer, methods=[method]), answer, public))
        return answer

    return register


@route("GET", "/healthz", public=True)
async def health(visit: Visit) -> Response:
    """Whether the database answers. Anyone may ask, so it does not say what is wrong."""
    try:
        await visit.read(lambda txn: txn.get(CATALOG_VERSION))
    except Error:
        return PlainTextResponse("unavailable\n", 503)
    return PlainTextResponse("ok\n")


@route("GET", "/whoami")
async def whoami(visit: Visit) -> Response:
    """The user, and the roles and the tokens of labels that the user holds."""
    rights = await visit.read(gate.require_login)
    return JSONResponse(
        {
            "user": "owner" if visit.principal.is_guest else visit.principal.user,
            "superuser": rights.total,
            "roles": sorted(rights.roles),
            "labels": sorted(rights.tokens),
        }
    )


route("GET", "/metrics")(metrics.answer)

_KEY = "/buckets/{bucket}/keys/{key:path}"
route("GET", _KEY)(buckets.get)
route("PUT", _KEY)(buckets.put)
route("DELETE", _KEY)(buckets.delete)
route("POST", "/buckets/{bucket}/sync/{step}")(buckets.sync)
route("GET", "/sparql")(sparql.answer)
route("POST", "/sparql")(sparql.answer)

route("GET", "/", public=True)(pages.page)
route("GET", "/console/{file}", public=True)(pages.page)
route("GET", "/api/session", public=True)(sessions.status)
route("POST", "/api/session", public=True)(sessions.begin)
route("DELETE", "/api/session")(sessions.end)
route("GET", "/api/languages")(queries.languages)
route("POST", "/api/query")(queries.run)
route("DELETE", "/api/query")(queries.cancel)
route("GET", "/api/containers")(containers.listing)
route("GET", "/api/examples")(containers.suggestions)
route("GET", "/api/container")(containers.describe)
route("GET", "/api/schema")(containers.schema)
route("GET", "/api/count")(containers.count)
route("GET", "/api/records")(containers.page)
route("POST", "/api/changes")(containers.changes)
route("DELETE", "/api/changes")(containers.unwatch)
route("GET", "/api/activity")(oversight.activity)
route("DELETE", "/api/activity/{id}")(oversight.cancel)
route("GET", "/api/users")(oversight.users)
route("GET", "/api/audit")(oversight.audit)
