"""Cypher, CQL and SPARQL, which answer with rows as SQL does."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from facetdb.errors import InvalidArgument, Unsupported
from facetdb.languages.contract import Answer, Request
from facetdb.languages.table import LANGUAGES
from facetdb.sql.result import Result, counted

_DECLARATION = re.compile(
    r"(?<![\w:?$@-])(?P<whole>(?:BASE|PREFIX\s*+(?P<prefix>[^\s:]*+:))\s*+<[^<>\s]*+>)"
    f"|{LANGUAGES['sparql'].comment}|{LANGUAGES['sparql'].quoted}",
    re.IGNORECASE | re.DOTALL,
)


def cypher(request: Request) -> Answer:
    from facetdb.sql import bridge

    text = f"EXPLAIN {request.text}" if request.explains else request.text
    return _answer(bridge.cypher(request.runner, text, _by_name(request), None))


def cql(request: Request) -> Answer:
    from facetdb.sql.cql import execute

    if request.explains:
        raise Unsupported("CQL has no plans to show; a statement reads by its primary key")
    return _answer(execute(request.runner, request.text, request.params, request.namespace), "OK")


def sparql(request: Request) -> Answer:
    """PREFIX and BASE last for the session, as they do from one part of an update to the next."""
    from facetdb.sql.sparql import execute

    if request.explains:
        raise Unsupported("SPARQL has no plan to show")
    text = request.text
    declared = (each for each in _DECLARATION.finditer(text) if each["whole"])
    own = {each["prefix"] or "": " ".join(each["whole"].split()) for each in declared}
    earlier: dict[str, str] = request.state.setdefault("sparql", {})
    needed = [each for name, each in earlier.items() if name in text]
    infer = request.client.settings.values.get("sparql.infer") or None
    whole = " ".join([*needed, text])
    result = execute(request.runner, whole, _by_name(request), infer=infer, timeout=None)
    earlier |= own
    return _answer(result, "OK")


def _by_name(request: Request) -> Mapping[str, Any] | None:
    if request.params is None or isinstance(request.params, Mapping):
        return request.params
    raise InvalidArgument("the parameters of this language are given by name")


def _answer(result: Result, otherwise: str = "nothing changed") -> Answer:
    return Answer(result, status=counted(result.counters) or ("" if result.columns else otherwise))
