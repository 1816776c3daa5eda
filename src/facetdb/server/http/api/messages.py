"""Reading a request's JSON and numbers, and writing an answer."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from starlette.responses import Response

from facetdb.core.jsoncells import float_if_exact
from facetdb.core.runners import Runner
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.server.http.visit import Refusal, Visit

Json = dict[str, Any]

JSON = "application/json"
SMALL_BODY = 16 << 10

_KINDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


async def fields(visit: Visit, most: int = SMALL_BODY, /, **known: tuple[type, ...]) -> Json:
    """The members of the body that are not null. No HTML form can send its Content-Type."""
    if visit.media_type != JSON:
        raise Refusal(415, f"the Content-Type of this request is {JSON}")
    body = await visit.body(most)
    try:
        given = json.loads(body, parse_float=lambda text: float_if_exact(Decimal(text)))
        json.dumps(given, ensure_ascii=False, default=str).encode()  # Half of a surrogate pair.
    except (ValueError, ArithmeticError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise InvalidArgument("the body is not a JSON object of valid Unicode")
    for name, value in given.items():
        if name not in known:
            raise Unsupported(f"there is no member {name!r:.80} here, only {', '.join(known)}")
        if value is not None and type(value) not in known[name]:
            raise InvalidArgument(
                f"{name} must be {' or '.join(map(_KINDS.__getitem__, known[name]))}"
            )
    return {name: value for name, value in given.items() if value is not None}


def required(given: Mapping[str, Any], name: str) -> str:
    if name not in given:
        raise InvalidArgument(f"this request needs {name}")
    return str(given[name])


def number(given: Mapping[str, Any], name: str, default: int, allowed: range) -> int:
    text = str(given.get(name, default))
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) in allowed):
        raise InvalidArgument(f"{name} is a number from {allowed[0]} to {allowed[-1]:,}")
    return int(text)


def reply(answer: Json, status: int = 200) -> Response:
    return Response(json.dumps(answer, allow_nan=False, separators=(",", ":")), status, None, JSON)


async def computed(visit: Visit, work: Callable[[Runner], Json]) -> Response:
    """The answer is made and spelled on a thread, since it may be large."""
    return await visit.alone(lambda runner: reply(work(runner)))
