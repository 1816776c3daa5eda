"""Expressions to which DuckDB would give another type, or another text, than PostgreSQL does.

| Written | DuckDB would | Becomes |
|---|---|---|
| `1e2` | make a float | a decimal, if one holds it |
| `extract(second FROM t)` | drop the fraction, and give an integer | a decimal |
| `date_part('second', t)` | do the same | a float |
| `sign(x)` | give a TINYINT | a decimal |
| `small + 1` | overflow at 32,767 | an INTEGER |
| `a_real * 2`, `a_real = 0.1` | keep to a REAL | a DOUBLE |
| `a_float::decimal(3,2)` | round its binary value | rounding its first 15 digits |
| `percentile_cont`, of decimals | cut the result to their scale | a float |
| `substr(x, -1)` | count from the end | counting from before the start |
| `round(a_float)` | round a half away from zero | rounding to the even number |
| `x::text` of a float, interval, bytes or array | spell it its own way | PostgreSQL's spelling |
| `x::bytea`, `x::boolean`, `x::int[]`, of text | read its own spelling | PostgreSQL's too |
| `x::timestamp`, of text | pass over PM | the afternoon |
| `x::date`, of `24-01-02` | take it for the year 24 | an error |
| `array_to_string(x, ',')` | spell each element its own way | PostgreSQL's spelling |
| `concat(a_boolean, an_array)` | spell true, and join arrays | PostgreSQL's spelling |
| `greatest`, of intervals | take a day for more than 36 hours | the longest |
| `sum(an_interval)` | refuse | the sums of its months, days and microseconds |
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import UTC
from decimal import Decimal, InvalidOperation
from typing import Any

from facetdb.core.columns import INTEGER_BITS, MAX_PRECISION, ColumnType
from facetdb.models.tables import spelling
from facetdb.models.tables.language import types
from facetdb.models.tables.spelling.times import in_24_hours
from facetdb.sql.dialect.decimals import float_text
from facetdb.sql.dialect.trees import Node, Tree, arguments, become, constant, function_name, rename
from facetdb.sql.dialect.values import duck_literal
from facetdb.sql.system.routines import MACROS, hosted

WORDS = {"EXTRACT", "DATE_PART", "ROUND", "SIGN", "SUBSTR", "SUBSTRING"}
WORDS |= {"PERCENTILE_CONT", "QUANTILE_CONT", "MEDIAN"}
"""A query that has one of these may need mending, whatever its types."""

CLOCKS = ("TIME", "TIMETZ", "TIMESTAMP", "TIMESTAMPTZ")
CALENDARS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
SHORT_YEAR = r"\s*[0-9]{1,2}[-/ ][0-9]{1,2}[-/ ][0-9]"
"""The start of a date in which DuckDB takes one or two digits for the year."""

_FLOATS = ("FLOAT", "DOUBLE")
_TAKE_INTERVALS = {"//": "/", "sum": "max"}
"""For a function that takes no interval, one that does and gives the same type."""
_EXTREMES = {"greatest": "max", "least": "min"}
_SUBSTRINGS = {
    2: "substr(x, CASE WHEN start < 1 THEN 1 ELSE start END)",
    3: "CASE WHEN size < 0 THEN error('negative substring length not allowed') "
    "WHEN start < 1 THEN substr(x, 1, CASE WHEN size + start < 1 THEN 0 ELSE size + start - 1 END) "
    "ELSE substr(x, start, size) END",
}
_MAX_PLACES = 20
_MICROSECONDS = "CAST(date_part('microseconds', x) AS DECIMAL(10,0))"
_FRACTIONAL_FIELDS = {
    **dict.fromkeys(("second", "seconds"), f"{_MICROSECONDS} * 0.000001"),
    **dict.fromkeys(("millisecond", "milliseconds"), f"{_MICROSECONDS} * 0.001"),
    "epoch": "CAST(CAST(date_part('epoch', x) * 1000000 AS BIGINT) AS DECIMAL(19,0)) * 0.000001",
    "julian": "CAST(date_part('julian', x) AS DECIMAL(24,9))",
}
_TEXTS = {
    "FLOAT": "facetdb_float_text(x, 'REAL', 999999)",
    "DOUBLE": "facetdb_float_text(x, 'DOUBLE', 999999999999999)",
    "INTERVAL": "facetdb_text(x, 'INTERVAL')",
    "BLOB": r"'\x' || lower(hex(x))",
}
_RESPELLED = ("FLOAT", "DOUBLE", "INTERVAL", "BOOLEAN")
_UNREADABLE = f"WHEN regexp_matches(x, '^{SHORT_YEAR}') THEN 'no year of four digits begins ' || x"
"""The cast then fails, and quotes this. TRY_CAST gives NULL."""
_READINGS = {
    "BLOB": r"CASE WHEN contains(x, '\') THEN from_hex(facetdb_hex(x)) ELSE encode(x) END",
    "BOOLEAN": "CASE lower(trim(x)) WHEN 'on' THEN 't' WHEN 'off' THEN 'f' ELSE trim(x) END",
    "DATE": f"CASE {_UNREADABLE} ELSE x END",
    **dict.fromkeys(
        (*CLOCKS, "TIME WITH TIME ZONE", "TIMESTAMP WITH TIME ZONE"),
        f"CASE {_UNREADABLE} WHEN contains(x, 'M') OR contains(x, 'm') THEN facetdb_24_hours(x) "
        "ELSE x END",
    ),
}
"""For a type, what text must become before DuckDB casts it."""
_INTERVAL_PARTS = {
    "months": "date_part('year', x) * 12 + date_part('month', x)",
    "days": "date_part('day', x)",
    "micros": "(date_part('hour', x) * 60 + date_part('minute', x)) * 60000000"
    " + date_part('microseconds', x)",
}
_INTERVAL = (
    "to_months(CAST(months AS INTEGER)) + to_days(CAST(days AS INTEGER))"
    " + to_microseconds(CAST(micros AS BIGINT))"
)

# Between these bounds neither system uses an exponent, so Python need not be called.
MACROS["facetdb_float_text"] = (
    "(x, kind, most) AS CASE WHEN x = 0 OR abs(x) BETWEEN 0.001 AND most "
    r"THEN regexp_replace(CAST(x AS VARCHAR), '\.0$', '') ELSE facetdb_text(x, kind) END"
)
MACROS["facetdb_texts"] = (
    "(x, kind) AS list_transform(x, lambda facetdb_e: facetdb_text(facetdb_e, kind))"
)


@hosted("facetdb_text")
def _text(_: object, theirs: str, name: str) -> str:
    kind = types.named(name)
    return spelling.writer(kind)(spelling.reader(kind)(theirs, UTC), UTC)


@hosted("facetdb_hex")
def _hex(_: object, text: str) -> str:
    return bytes(spelling.reader(ColumnType("BLOB"))(text, UTC)).hex()


@hosted("facetdb_24_hours")
def _hours(_: object, text: str) -> str:
    return in_24_hours(text)


@hosted("facetdb_array_text")
def _array_text(_: object, listed: str, texts: str, element: str) -> str:
    """`listed` is JSON of the type `texts`, with each element as DuckDB spells it."""

    def spelled(value: Any) -> Any:
        if type(value) is list:
            return list(map(spelled, value))
        return value and _text(None, value, element) if element in _RESPELLED else value

    return spelling.writer(types.named(texts))(spelled(json.loads(listed)), UTC)


@hosted("facetdb_elements")
def _elements(_: object, text: str, name: str) -> str:
    return json.dumps(spelling.reader(types.named(name))(text, UTC))


def mend_untyped(tree: Tree) -> None:
    """What needs no types, and so comes before anything asks for them."""
    cast = set(map(id, _cast_to(tree, "DECIMAL")))
    for node in tree.nodes():
        name, parts = function_name(node), arguments(node)
        if "e" in (text := constant(node, "NUMERIC") or "").lower():
            with suppress(InvalidOperation):  # An exponent that no decimal has is a double's.
                _mend_exponent(tree, node, Decimal(text), id(node) in cast)
        elif name == "date_part" and len(parts) == 2:
            _mend_field(tree, node)
        elif name == "sign":
            tree.wrap(node, "CAST(x AS DECIMAL(1,0))")
        elif name in ("substr", "substring") and len(parts) in _SUBSTRINGS:
            _mend_substring(tree, node)


def mend_intervals(tree: Tree) -> None:
    """DuckDB has no sum of intervals; and with integer division set, `/` takes none either."""
    sites = [(node, function_name(node)) for node in tree.calls(*_TAKE_INTERVALS)]
    if not sites or "(INTERVAL" not in tree.complaint():
        return
    for node, name in sites:
        rename(node, _TAKE_INTERVALS[name])
    try:
        kinds = tree.types_of([arguments(node)[0] for node, _ in sites])
    finally:
        for node, name in sites:
            rename(node, name)
    for (node, name), kind in zip(sites, kinds, strict=True):
        if kind.name == "INTERVAL" and name == "//":
            rename(node, "/")
        elif kind.name == "INTERVAL" and not node.get("distinct"):
            _sum_by_parts(tree, node)


def mend_typed(tree: Tree) -> None:
    """Each step may change the types that the next one sees."""
    _mend_arithmetic(tree)
    _mend_extremes(tree)
    for node, kind in _typed(tree, tree.calls("round"), lambda node: arguments(node)[0]):
        if kind.name in _FLOATS and len(arguments(node)) == 1:
            become(node, tree.build("round_even(CAST(x AS DOUBLE), 0)", x=arguments(node)[0]))
    for operand, kind in _typed(tree, _interpolated(tree)):
        if kind.name == "DECIMAL":
            tree.wrap(operand, "CAST(x AS DOUBLE)")
    for operand, kind in _typed(tree, _cast_to(tree, "DECIMAL")):
        if kind.name in _FLOATS:
            tree.wrap(operand, float_text(kind))
    for operand, kind in _typed(tree, _cast_to(tree, "VARCHAR")):
        if template := _text_of(kind):
            tree.wrap(operand, template)
    _mend_array_casts(tree)
    for name, template in _READINGS.items():
        for operand, kind in _typed(tree, _cast_to(tree, name)):
            if kind.name == "VARCHAR" or (name != "BLOB" and constant(operand, "STRING")):
                tree.wrap(operand, template)
    listed = [arguments(node)[0] for node in tree.calls("array_to_string", "facetdb_joined")]
    for operand, kind in _typed(tree, listed):
        if kind.name == "LIST" and kind.element.name in _RESPELLED:
            tree.wrap(operand, f"facetdb_texts(x, '{kind.element.name}')")
    joined = [part for node in tree.calls("||", "concat", "concat_ws") for part in arguments(node)]
    for operand, kind in _typed(tree, joined):
        if kind.name in (*_FLOATS, "INTERVAL"):
            tree.wrap(operand, _TEXTS[kind.name])
    joined = [part for node in tree.calls("concat", "concat_ws") for part in arguments(node)]
    for operand, kind in _typed(tree, joined):
        if kind.name == "BOOLEAN":
            tree.wrap(operand, "left(CAST(x AS VARCHAR), 1)")
        elif kind.name == "LIST" and (template := _text_of(kind)):
            tree.wrap(operand, template)


def _text_of(kind: ColumnType) -> str | None:
    """What spells a value as PostgreSQL does, if DuckDB does not."""
    texts = "VARCHAR"
    while kind.name == "LIST":
        kind, texts = kind.element, f"{texts}[]"
    if texts == "VARCHAR":
        return _TEXTS.get(kind.name)
    if kind.name == "BLOB":
        return None
    return f"facetdb_array_text(to_json(CAST(x AS {texts})), '{texts}', '{kind.name}')"


def _mend_array_casts(tree: Tree) -> None:
    casts = [node for node in tree.nodes() if node["class"] == "CAST" and not node.get("try_cast")]
    casts = [node for node in casts if node["type_expr"]["type_name"].upper() == "LIST"]
    for node, kind in _typed(tree, casts, lambda node: node["child"]):
        if kind.name == "VARCHAR":
            texts, inner = "VARCHAR", node["type_expr"]
            while inner["type_name"].upper() == "LIST":
                texts, inner = f"{texts}[]", inner["children"][0]
            read = f"CAST(CAST(facetdb_elements(x, '{texts}') AS JSON) AS {texts})"
            form = f"CASE WHEN starts_with(ltrim(x), '{{') THEN {read} ELSE CAST(x AS {texts}) END"
            tree.wrap(node["child"], form)


def _typed(
    tree: Tree, nodes: list[Node], operand: Callable[[Node], Node] = lambda node: node
) -> Iterable[tuple[Node, ColumnType]]:
    return zip(nodes, tree.types_of(list(map(operand, nodes))), strict=True)


def _cast_to(tree: Tree, name: str) -> list[Node]:
    casts = (node for node in tree.nodes() if node["class"] == "CAST")
    return [node["child"] for node in casts if node["type_expr"]["type_name"].upper() == name]


def _interpolated(tree: Tree) -> list[Node]:
    """What a percentile is taken of, which WITHIN GROUP writes as an order."""
    found = []
    for node in tree.calls("quantile_cont", "percentile_cont", "median"):
        orders = node.get("order_bys", {}).get("orders")
        found.append(orders[0]["expression"] if orders else arguments(node)[0])
    return found


def _mend_arithmetic(tree: Tree) -> None:
    pairs = [each for each in map(arguments, tree.calls("+", "-", "*", "//")) if len(each) == 2]
    pairs += [[node["left"], node["right"]] for node in _beside_fractions(tree)]
    kinds = iter(tree.types_of([part for pair in pairs for part in pair]))
    for pair in pairs:
        typed = [(part, next(kinds).name) for part in pair]
        for (part, own), (other, its) in (typed, typed[::-1]):
            if own in ("TINYINT", "SMALLINT") and constant(other, "INTEGER"):
                tree.wrap(part, "CAST(x AS INTEGER)")
            elif own == "FLOAT" and its in (*INTEGER_BITS, "DECIMAL", "HUGEINT"):
                tree.wrap(part, "CAST(x AS DOUBLE)")


def _beside_fractions(tree: Tree) -> Iterator[Node]:
    """The comparisons with a decimal that a REAL may be near to, and yet not equal."""
    for node in tree.nodes():
        sides = (node["left"], node["right"]) if node["class"] == "COMPARISON" else ()
        given = [tree.parameters.get(side.get("identifier", "")) for side in sides]
        is_given = any(kind and kind.name == "DECIMAL" for kind in given)
        if is_given or any(constant(side, "NUMERIC") for side in sides):
            yield node


def _mend_extremes(tree: Tree) -> None:
    """DuckDB's `greatest` goes by an interval's parts in turn, and its `max` by the length."""
    for node, kind in _typed(tree, tree.calls(*_EXTREMES), lambda node: arguments(node)[0]):
        if kind.name == "INTERVAL":
            aggregate = _EXTREMES[function_name(node)]
            tree.wrap(rename(node, "list_value"), f"list_aggregate(x, '{aggregate}')")


def _sum_by_parts(tree: Tree, node: Node) -> None:
    """Each part keeps the call's FILTER or window."""
    parts = {name: deepcopy(node) for name in _INTERVAL_PARTS}
    for name, part in parts.items():
        tree.wrap(arguments(part)[0], _INTERVAL_PARTS[name])
    become(node, tree.build(_INTERVAL, **parts))


def _mend_substring(tree: Tree, node: Node) -> None:
    parts = arguments(node)
    if not all((constant(part, "INTEGER") or "").isdecimal() for part in parts[1:]):
        named = dict(zip(("x", "start", "size"), parts, strict=False))
        become(node, tree.build(_SUBSTRINGS[len(parts)], **named))


def _mend_exponent(tree: Tree, node: Node, number: Decimal, is_cast: bool) -> None:
    places = -min(int(number.as_tuple().exponent), 0)
    most = MAX_PRECISION if is_cast else _MAX_PLACES
    if places <= most and number.adjusted() + places < MAX_PRECISION:
        become(node, tree.build(duck_literal(number, ColumnType("NUMERIC"))))


def _mend_field(tree: Tree, node: Node) -> None:
    field, moment = arguments(node)
    if (name := constant(field, "STRING")) is None:
        return
    is_extract = tree.is_written(node, "extract")
    if fractional := _FRACTIONAL_FIELDS.get(name.lower()):
        become(node, tree.build(fractional, x=moment))
    elif is_extract:
        tree.wrap(node, "CAST(x AS DECIMAL(10,0))")
    if not is_extract:
        tree.wrap(node, "CAST(x AS DOUBLE)")
