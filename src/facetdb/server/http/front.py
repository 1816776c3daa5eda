"""What every request passes: where it is from, who sent it, and only then what it asks for."""

from __future__ import annotations

from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from facetdb import errors
from facetdb.core.security import trail
from facetdb.server.http import basic, failures, origins
from facetdb.server.http.routes import ROUTES
from facetdb.server.http.visit import Caller, Visit


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    """The ASGI application."""
    caller: Caller = scope["state"]["caller"]
    caller.site.tallies["http"].requests += 1
    try:
        try:
            response = await _answer(Visit(Request(scope, receive), caller, caller.guest))
        except errors.Error as error:
            caller.failed(error)
            response = failures.response(error)
        await response(scope, receive, send)
    finally:
        caller.is_served = False


async def _answer(visit: Visit) -> Response:
    request, caller = visit.request, visit.caller
    if (said := origins.objection(request, caller.site.settings)) is not None:
        raise await visit.read(lambda txn: trail.refusal(txn, f"permission denied: {said}"))
    # Parts are decoded once they are apart, since a name or a key may hold a slash or a newline.
    undecoded = {**request.scope, "path": request.scope["raw_path"].decode("latin-1")}
    tried = [(entry, *entry.pattern.matches(undecoded)) for entry in ROUTES]
    entry, found = next(
        ((e, parts) for e, match, parts in tried if match is Match.FULL), (None, {})
    )
    if entry is None or not entry.public:
        visit = visit._replace(principal=await basic.log_in(visit))
        caller.latest = visit.principal
    caller.is_served = caller.was_served = True
    if entry is not None:
        parts = {name: _decoded(part) for name, part in found["path_params"].items()}
        request.scope["path_params"] = parts
        return await entry.answer(visit)
    others = [each.pattern.methods or () for each, match, _ in tried if match is Match.PARTIAL]
    if not others:
        raise errors.NotFound("nothing is served at this path")
    methods = ", ".join(sorted(set().union(*others)))
    return JSONResponse({"error": f"this path takes {methods}"}, 405, {"allow": methods})


def _decoded(part: str) -> str:
    try:
        return unquote(part, errors="strict")
    except UnicodeError:
        raise errors.InvalidArgument("the path is not UTF-8, once it is decoded") from None
