"""Keeping web pages out. Any page can have a browser send requests to a loopback port.

One whose own name is made to resolve to this server (DNS rebinding) shows in Host. Any other shows
in Origin, or in Sec-Fetch-Site where a browser sends no Origin.
"""

from __future__ import annotations

import re

from starlette.requests import Request

from facetdb.server.settings import Settings

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")


def objection(request: Request, settings: Settings) -> str | None:
    """Why the request is foreign, if it is."""
    headers, allowed = request.headers, settings.allowed_hosts
    host = headers.get("host", "").lower()
    own = *_LOOPBACK, *settings.certified, settings.name, (request.scope["server"] or [None])[0]
    name = (found := _HOST.fullmatch(host)) and (found[1] or found[2])
    if not name or not (name in own or name in allowed or host in allowed):
        return f"this server is not known as {host!r:.300}; if it should be, use --allow-host"
    origins = headers.getlist("origin")
    for origin in origins:
        scheme, _, page = origin.lower().partition("://")
        if scheme not in ("https", request.scope["scheme"]) or page not in (host, *allowed):
            return f"a page from {origin!r:.300} may not use this server"
    if not origins and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return "a page from another site may not use this server"
    return None
