"""Buckets over HTTP: a key's versions, and the steps of a sync.

A bucket in the engine shares the server's groups of jobs. One on a ring waits for the network, so
it is used from a thread. What is stored goes out as JSON or as plain bytes, whatever it holds.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import Response

from facetdb.core import catalog, values
from facetdb.core.runners import Runner, Within
from facetdb.core.transaction import Transaction
from facetdb.errors import Corrupt, InvalidArgument, NotFound, Unsupported
from facetdb.models.buckets import contents, exchange, texts
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.bucket import Bucket, Got, Quorum
from facetdb.server.http.visit import Refusal, Visit

CONTEXT = "facetdb-context"
MAX_JSON_BYTES = 8 << 20
"""Escapes and spaces make the text of a document longer than what is stored."""

_JSON, _BYTES = "application/json", "application/octet-stream"
_SHORT_BYTES = 16 << 10
_CONDITIONS = "if-match", "if-none-match", "if-unmodified-since", "content-range"


async def get(visit: Visit) -> Response:
    options = visit.parameters("namespace", "r", "form")
    if (form := options.get("form")) not in (None, "siblings"):
        raise InvalidArgument(f"form can only be 'siblings', not {form!r:.80}")
    r = _quorum(options.get("r"))
    return await _use(visit, options, lambda bucket, key: _shown(bucket.get(key, r=r), form))


async def put(visit: Visit) -> Response:
    options, context = visit.parameters("namespace", "w"), _context(visit)
    kind, w = visit.media_type or _BYTES, _quorum(options.get("w"))
    if kind not in (_JSON, _BYTES):
        raise Refusal(415, f"the Content-Type of a value is {_JSON} or {_BYTES}, not {kind!r:.80}")
    body = await visit.body(MAX_JSON_BYTES if kind == _JSON else contents.MAX_VALUE_BYTES)

    def call(bucket: Bucket, key: str) -> Response:
        value = texts.from_json(body) if kind == _JSON else body
        try:
            return Response(None, 204, {CONTEXT: bucket.put(key, value, context, w=w)})
        except contents.TooLarge as error:
            raise Refusal(413, str(error)) from None

    return await _use(visit, options, call, writes=True, long=len(body) > _SHORT_BYTES)


async def delete(visit: Visit) -> Response:
    options, context = visit.parameters("namespace", "w"), _context(visit)
    w = _quorum(options.get("w"))
    if context is None:
        raise Refusal(428, "a delete needs the FacetDB-Context of a get, to know which versions go")

    def call(bucket: Bucket, key: str) -> Response:
        return Response(None, 204, {CONTEXT: bucket.delete(key, context, w=w)})

    return await _use(visit, options, call, writes=True)


async def sync(visit: Visit) -> Response:
    """A body may be large, so the grants are checked before it is read."""
    namespace = visit.parameters("namespace").get("namespace", catalog.MAIN)
    name, step = visit.request.path_params["bucket"], visit.request.path_params["step"]
    if step not in exchange.STEPS:
        raise NotFound(f"a sync has no step named {step!r:.80}")
    if visit.media_type != exchange.MEDIA_TYPE:
        raise Refusal(415, f"the Content-Type of a step of a sync is {exchange.MEDIA_TYPE}")
    await visit.read(partial(exchange.admit, namespace, name))
    body = await visit.body(exchange.MAX_MESSAGE)

    def alone(runner: Runner) -> bytes:
        try:
            arguments = values.decode_sent(body)
        except Corrupt:
            raise InvalidArgument("the body is not MessagePack") from None
        run = runner.write if exchange.STEPS[step].writes else runner.read
        return values.encode(run(partial(exchange.take, step, namespace, name, arguments)))

    return Response(await visit.alone(alone), media_type=exchange.MEDIA_TYPE)


async def _use(
    visit: Visit,
    options: dict[str, str],
    call: Callable[[Bucket, str], Response],
    *,
    writes: bool = False,
    long: bool = False,
) -> Response:
    namespace = options.get("namespace", catalog.MAIN)
    name, key = visit.request.path_params["bucket"], visit.request.path_params["key"]
    catalog.check_name(namespace, "namespace")

    def operation(txn: Transaction) -> Response | None:
        entry = catalog.entry(txn, namespace, name)
        if entry and entry.model == definitions.MODEL and definitions.of(entry).ring is not None:
            return None
        return call(Bucket(Within(txn), namespace, name), key)

    response = None if long else await (visit.write if writes else visit.read)(operation)
    return response or await visit.alone(lambda runner: call(Bucket(runner, namespace, name), key))


def _shown(got: Got, form: str | None) -> Response:
    headers = {CONTEXT: got.context}
    if len(got.values) == 1 and form is None:
        [value] = got.values
        if type(value) is bytes:
            return Response(value, 200, headers | {"content-disposition": "attachment"}, _BYTES)
        return Response(texts.to_json(value), 200, headers, _JSON)
    status = 200 if form else 300 if got.values else 404
    told: dict[str, Any] = {"error": "the key has no value"} if status == 404 else {}
    told |= {"siblings": list(map(_sibling, got.values)), "context": got.context}
    return Response(texts.to_json(told), status, headers, _JSON)


def _sibling(value: Any) -> dict[str, Any]:
    return {"bytes": base64.b64encode(value).decode()} if type(value) is bytes else {"value": value}


def _context(visit: Visit) -> str | None:
    headers = visit.request.headers
    if condition := next((name for name in _CONDITIONS if name in headers), None):
        raise Unsupported(f"{condition.title()} is not supported; pass a get's FacetDB-Context")
    if len(headers.getlist(CONTEXT)) > 1:
        raise InvalidArgument("a request has one FacetDB-Context at most")
    return headers.get(CONTEXT)


def _quorum(text: str | None) -> Quorum:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 9 else text
