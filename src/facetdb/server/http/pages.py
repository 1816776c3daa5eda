"""The console's files, which hold no data and so need no log-in.

The policy lets a page run only these scripts, reach only this server, and be framed by nobody. It
also forbids every DOM call that parses markup, so stored text cannot become any.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from starlette.responses import Response

from facetdb.errors import NotFound
from facetdb.server.http.visit import Visit

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
}


async def page(visit: Visit) -> Response:
    name = visit.request.path_params.get("file", "index.html")
    if (content := _contents().get(name)) is None:
        raise NotFound("nothing is served at this path")
    return Response(content, 200, _HEADERS, _TYPES[PurePath(name).suffix])


@cache
def _contents() -> dict[str, bytes]:
    listed = (files(__package__) / "console").iterdir()
    return {each.name: each.read_bytes() for each in listed if PurePath(each.name).suffix in _TYPES}
