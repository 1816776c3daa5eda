"""The functions that apply a lambda to each element of an array."""

from __future__ import annotations

from collections.abc import Callable

from facetdb.core.columns import BOOLEAN, INTEGER, list_of
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.collections import elements
from facetdb.sql.hive.queries.values import Value, call, macro

_DECIDED = macro(
    "decided", 2, "CASE WHEN list_contains(a, b) THEN b WHEN NOT hive_has_null(a) THEN NOT b END"
)
HIGHER = ("transform", "filter", "exists", "forall")


def higher(name: str, array: Value, body: Callable[..., tuple[list[str], Value]]) -> Value:
    """`body` compiles the lambda for parameters of some types, and says what it calls them."""
    (element, place), result = body(elements(array, name), INTEGER)
    if name != "transform":
        result = casts.implicitly(result, BOOLEAN, name)
    function = f"lambda {element}: {result.sql}"
    if place in result.sql:
        from_zero = f"[TRY_CAST({place}_own - 1 AS INTEGER)]"
        inner = f"list_transform({from_zero}, lambda {place}: {result.sql})[1]"
        function = f"lambda {element}, {place}_own: {inner}"
    if name == "filter":
        return Value(f"list_filter({array.sql}, {function})", array.type)
    sql = f"list_transform({array.sql}, {function})"
    if name == "transform":
        return Value(sql, list_of(result.type))
    return Value(call(_DECIDED, sql, str(name == "exists").lower()), BOOLEAN)
