"""Arrays, maps and structs. `[]` counts from 0, and the functions count from 1."""

from __future__ import annotations

from functools import partial

from facetdb.core.columns import (
    BOOLEAN,
    INTEGER,
    INTEGER_BITS,
    VARCHAR,
    ColumnType,
    fold,
    list_of,
    map_of,
    quote,
    struct_of,
)
from facetdb.errors import QueryError
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.table import function, known
from facetdb.sql.hive.queries.values import (
    NULL,
    Value,
    call,
    constant,
    listed,
    macro,
    mismatch,
    named,
)

_AT = macro("at", 2, "a[CASE WHEN b >= 0 THEN CAST(b AS BIGINT) + 1 END]")
_ELEMENT = macro(
    "element", 2, "a[CASE WHEN b = 0 THEN error('arrays count from 1 here') ELSE b END]"
)
_SIZES = {"LIST": macro("length", 1, "len(a)"), "MAP": macro("entries", 1, "cardinality(a)")}
macro("has_null", 1, "list_count(a) < len(a)")
macro("holds", 2, "(list_position(a, b) IS NOT NULL)")
macro("distinct", 1, "list_filter(a, lambda _e, _i: list_position(a, _e) = _i)")
_BOTH = "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN {} END"
_WITH_ELEMENT = {
    "array_contains": (
        "CASE WHEN list_contains(a, b) THEN true "
        "WHEN b IS NOT NULL AND NOT hive_has_null(a) THEN false END",
        BOOLEAN,
    ),
    "array_position": (
        _BOTH.format("coalesce(list_position(a, b), 0)::BIGINT"),
        ColumnType("BIGINT"),
    ),
    "array_remove": (_BOTH.format("list_filter(a, lambda _x: _x IS DISTINCT FROM b)"), None),
}
_OF_TWO = {
    "array_union": "hive_distinct(list_concat(a, b))",
    "array_intersect": "list_filter(hive_distinct(a), lambda _x: hive_holds(b, _x))",
    "array_except": "list_filter(hive_distinct(a), lambda _x: NOT hive_holds(b, _x))",
}
_SORTED = macro(
    "sorted",
    2,
    "CASE WHEN b THEN list_sort(a, 'ASC', 'NULLS FIRST') "
    "WHEN NOT b THEN list_sort(a, 'DESC', 'NULLS LAST') END",
)
_SLICE = macro(
    "slice",
    3,
    "CASE WHEN b = 0 OR c < 0 THEN error('a slice starts at 1 or -1, and has no negative length') "
    "WHEN -b > len(a) AND c IS NOT NULL THEN a[1:0] "
    "WHEN b < 0 THEN a[len(a) + b + 1:len(a) + b + c] ELSE a[b:b::BIGINT + c - 1] END",
)
_FLATTENED = macro("flattened", 1, "CASE WHEN NOT hive_has_null(a) THEN flatten(a) END")
_SEQUENCE = macro(
    "sequence",
    3,
    "CASE WHEN a <> b AND sign(b - a) <> sign(c) THEN error('a sequence never reaches its end') "
    "ELSE generate_series(facetdb_fitting(a, facetdb_series_size(a, b, c)), b, c) END",
)


def elements(value: Value, what: str) -> ColumnType:
    if value.type.name != "LIST":
        raise mismatch(what, value)
    return value.type.element


def packed(names: list[str], values: tuple[Value, ...] | list[Value]) -> Value:
    if not names or not all(names) or len(set(map(fold, names))) < len(names):
        raise QueryError("a struct needs fields, with different names").coded("42701")
    pairs = list(zip(names, values, strict=True))
    fields = ", ".join(f"{quote(name)} := {value.sql}" for name, value in pairs)
    return Value(f"struct_pack({fields})", struct_of({name: value.type for name, value in pairs}))


@function("array", "any*")
def _array(*given: Value) -> Value:
    values = casts.unified(given, "array")
    return Value(f"list_value({listed(values)})", list_of((values or [NULL])[0].type))


@function("map", "any*")
def _map(*given: Value) -> Value:
    if len(given) % 2:
        raise QueryError("map takes keys and values in turn").coded("42883")
    return _map_from_arrays(_array(*given[::2]), _array(*given[1::2]))


@function("map_from_arrays", "any any")
def _map_from_arrays(keys: Value, values: Value) -> Value:
    kind = map_of(*(elements(each, "map_from_arrays") for each in (keys, values)))
    return Value(f"{_MAP}({keys.sql}, {values.sql})", kind)


_MAP = macro("map", 2, "map(a, b)")


@function("struct ROW", "any any*")
def _struct(*given: Value) -> Value:
    def name(at: int, value: Value) -> str:
        is_column = value.sql.endswith('"') or value.sql.startswith("_p")
        return value.heading or value.name if is_column else f"col{at + 1}"

    return packed([name(at, each) for at, each in enumerate(given)], given)._replace(
        name=f"struct({named(given)})"
    )


@function("named_struct", "any any any*")
def _named_struct(*given: Value) -> Value:
    if len(given) % 2:
        raise QueryError("named_struct takes names and values in turn").coded("42883")
    return packed([str(known(each, "a field's name")) for each in given[::2]], given[1::2])


def _looked_up(whole: Value, key: Value) -> Value:
    (_, wanted), (_, kind) = whole.type.members
    key = casts.cast(key, wanted) if key.type == VARCHAR else casts.implicitly(key, wanted, "a map")
    return Value(f"map_extract_value({whole.sql}, {key.sql})", kind)


@function("[]", "any any")
def _subscript(whole: Value, key: Value) -> Value:
    name = f"{whole.name}[{key.name}]"
    if whole.type.name == "MAP":
        return _looked_up(whole, key)._replace(name=name)
    if key.type.name not in (*INTEGER_BITS, "VOID"):
        raise mismatch("[]", whole, key)
    return Value(call(_AT, whole.sql, key.sql), elements(whole, "[]"), name)


@function("element_at", "any any")
def _element_at(whole: Value, key: Value) -> Value:
    if whole.type.name == "MAP":
        return _looked_up(whole, key)
    place = casts.implicitly(key, INTEGER, "element_at")
    return Value(call(_ELEMENT, whole.sql, place.sql), elements(whole, "element_at"))


@function("size cardinality", "any")
def _size(value: Value) -> Value:
    if value.type.name not in _SIZES:
        raise mismatch("size", value)
    return Value(
        f"coalesce(TRY_CAST({_SIZES[value.type.name]}({value.sql}) AS INTEGER), -1)", INTEGER
    )


def _with_element(
    name: str, inner: str, kind: ColumnType | None, array: Value, item: Value
) -> Value:
    _, item = casts.unified([Value("NULL", elements(array, name)), item], name, texts=False)
    array = casts.cast(array, list_of(item.type))
    return Value(call(inner, array.sql, item.sql), kind or array.type)


for _name, (_body, _kind) in _WITH_ELEMENT.items():
    function(_name, "any any")(partial(_with_element, _name, macro(_name, 2, _body), _kind))


def _of_two(name: str, inner: str, *given: Value) -> Value:
    one, other = casts.unified(given, name, texts=False)
    elements(one, name)
    return Value(call(inner, one.sql, other.sql), one.type)


for _name, _body in _OF_TWO.items():
    function(_name, "any any")(partial(_of_two, _name, macro(_name, 2, _BOTH.format(_body))))


def _rearranged(inner: str, array: Value, *others: Value) -> Value:
    elements(array, "a function of arrays")
    return Value(call(inner, array.sql, *(each.sql for each in others)), array.type)


function("sort_array", "any boolean", True)(partial(_rearranged, _SORTED))
function("array_distinct", "any")(partial(_rearranged, "hive_distinct"))
function("slice", "any int int")(partial(_rearranged, _SLICE))
function("array_max", "any")(lambda a: Value(f"list_max({a.sql})", elements(a, "array_max")))
function("array_min", "any")(lambda a: Value(f"list_min({a.sql})", elements(a, "array_min")))


@function("flatten", "any")
def _flatten(array: Value) -> Value:
    elements(inner := Value("", elements(array, "flatten")), "flatten")
    return Value(call(_FLATTENED, array.sql), inner.type)


@function("array_join", "any string string?")
def _array_join(array: Value, between: Value, *instead: Value) -> Value:
    elements(array, "array_join")
    texts = casts.cast(array, list_of(VARCHAR)).sql
    for each in instead:
        texts = call(_FILLED, texts, each.sql)
    return Value(call(casts.JOINED, texts, between.sql), VARCHAR)


_FILLED = macro("filled", 2, _BOTH.format("list_transform(a, lambda _x: coalesce(_x, b))"))


@function("sequence", "any any any?")
def _sequence(*given: Value) -> Value:
    first, last, *step = casts.unified(given, "sequence", texts=False)
    if first.type.name not in INTEGER_BITS:
        raise mismatch("sequence", first)
    usual = f"CASE WHEN {first.sql} > {last.sql} THEN {constant(-1).sql} ELSE 1 END"
    sql = call(_SEQUENCE, first.sql, last.sql, step[0].sql if step else usual)
    return Value(f"TRY_CAST({sql} AS {first.type}[])", list_of(first.type))


def _of_map(name: str, value: Value) -> Value:
    if value.type.name != "MAP":
        raise mismatch(name, value)
    members = dict(value.type.members)
    kind = members.get(name.removeprefix("map_").removesuffix("s")) or struct_of(members)
    return Value(f"{name}({value.sql})", list_of(kind))


for _name in ("map_keys", "map_values", "map_entries"):
    function(_name, "any")(partial(_of_map, _name))


@function("map_contains_key", "any any")
def _map_contains_key(whole: Value, key: Value) -> Value:
    keys = _of_map("map_keys", whole)
    return _with_element("map_contains_key", "hive_array_contains", BOOLEAN, keys, key)
