"""Comparisons and choices. A column that meets a literal stays bare wherever it can, so that keys,
indexes, partitions and buckets still narrow what is read.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial

from facetdb.core.columns import BOOLEAN, DOUBLE, INTEGER_BITS, VARCHAR
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.table import apply, define, function
from facetdb.sql.hive.queries.values import NULL, Value, listed, mismatch, named

_EXACT = {*INTEGER_BITS, "DECIMAL"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def comparable(sign: str, one: Value, other: Value) -> Sequence[Value]:
    """Beside another type, a string is read as that type."""
    pair = [one, other]
    names = {each.type.name for each in pair}
    if "MAP" in names:
        raise mismatch(sign, one, other)
    if "VARCHAR" in names and len(names - {"VOID"}) == 2:
        [kind] = (each.type for each in pair if each.type != VARCHAR)
        if kind.members:
            raise mismatch(sign, one, other)
        pair = [casts.cast(each, DOUBLE if kind.name == "DECIMAL" else kind) for each in pair]
    elif "BOOLEAN" in names and names & {*_EXACT, "DOUBLE", "FLOAT"} and sign in ("=", "<>", "<=>"):
        [kind] = (each.type for each in pair if each.type != BOOLEAN)
        pair = [casts.cast(each, kind) for each in pair]
    elif names == {"STRUCT"}:
        pair = [one, casts.cast(other, _named_like(one, other).type)]
    return _alike(pair, sign)


def _named_like(one: Value, other: Value) -> Value:
    """Structs are compared by the places of their fields."""
    pairs = zip(one.type.members, other.type.members, strict=False)
    members = tuple((name, kind) for (name, _), (_, kind) in pairs)
    return other._replace(type=other.type._replace(members=members))


def _alike(values: Sequence[Value], what: str) -> Sequence[Value]:
    """DuckDB compares integers and decimals exactly, whatever their types."""
    first, *others = values
    if first.uuid and all(_UUID.fullmatch(str(each.constant)) for each in others):
        return [first._replace(sql=first.uuid), *others]
    if not {each.type.name for each in values} <= _EXACT:
        return casts.unified(values, what)
    return [
        each._replace(sql=format(Decimal(each.constant), "f")) if each.constant else each
        for each in values
    ]


def _compared(sign: str, one: Value, other: Value) -> Value:
    left, right = comparable(sign, one, other)
    own = "IS NOT DISTINCT FROM" if sign == "<=>" else sign
    name = f"({one.name} {sign.replace('<>', '=')} {other.name})"
    return Value(
        f"({left.sql} {own} {right.sql})", BOOLEAN, f"(NOT {name})" if sign == "<>" else name
    )


for _sign in ("=", "<>", "<", "<=", ">", ">=", "<=>"):
    function(_sign, "any any")(partial(_compared, _sign))


def _connected(word: str, *given: Value) -> Value:
    name = given[0].name
    for each in given[1:]:
        name = f"({name} {word} {each.name})"
    return Value(f"({f' {word} '.join(each.sql for each in given)})", BOOLEAN, name)


for _word in ("AND", "OR"):
    function(_word, "boolean boolean*")(partial(_connected, _word))


@function("NOT", "boolean")
def _not(value: Value) -> Value:
    return Value(f"(NOT {value.sql})", BOOLEAN, f"(NOT {value.name})")


@function("BETWEEN", "any any any")
def _between(value: Value, low: Value, high: Value) -> Value:
    found = apply("AND", apply(">=", value, low), apply("<=", value, high))
    return found._replace(name=f"between({named([value, low, high])})")


@function("IN", "any any any*")
def _in(value: Value, *choices: Value) -> Value:
    name = f"({value.name} IN ({named(choices)}))"
    if value.type.name == "STRUCT":
        return apply("OR", *(apply("=", value, each) for each in choices))._replace(name=name)
    first, *others = _alike([value, *choices], "IN")
    return Value(f"({first.sql} IN ({listed(others)}))", BOOLEAN, name)


def _null_test(words: str, value: Value) -> Value:
    return Value(f"({value.sql} {words})", BOOLEAN, f"({value.name} {words})")


function("isnull", "any")(partial(_null_test, "IS NULL"))
function("isnotnull", "any")(partial(_null_test, "IS NOT NULL"))


@function("CASE", "any any any*")
def _case(*given: Value) -> Value:
    tests = [casts.implicitly(each, BOOLEAN, "WHEN") for each in given[:-1:2]]
    results = casts.unified([*given[1::2], *given[len(tests) * 2 :]], "CASE")

    def spelled(tests: list[str], results: list[str]) -> str:
        cases = "".join(f" WHEN {a} THEN {b}" for a, b in zip(tests, results, strict=False))
        return f"CASE{cases}{''.join(f' ELSE {each}' for each in results[len(tests) :])} END"

    sql = spelled([each.sql for each in tests], [each.sql for each in results])
    name = spelled([each.name for each in tests], [each.name for each in results])
    return Value(sql, results[0].type, name)


@function("if", "boolean any any")
def _if(*given: Value) -> Value:
    return _case(*given)._replace(name=f"(IF({named(given)}))")


@function("nvl ifnull", "any any")
@function("coalesce", "any any*")
def _coalesce(*given: Value) -> Value:
    values = casts.unified(given, "coalesce")
    return Value(f"coalesce({listed(values)})", values[0].type)


@function("nvl2", "any any any")
def _nvl2(test: Value, one: Value, other: Value) -> Value:
    return _case(apply("isnotnull", test), one, other)._replace(name="")


@function("nullif", "any any")
def _nullif(one: Value, other: Value) -> Value:
    return _case(apply("=", one, other), NULL, one)._replace(name="")


def _extreme(name: str, *given: Value) -> Value:
    values = casts.unified(given, name, texts=False)
    return Value(f"{name}({listed(values)})", values[0].type)


for _word in ("greatest", "least"):
    function(_word, "any any any*")(partial(_extreme, _word))

define("isnan", "double", "boolean", "coalesce(isnan(a), false)")
define("nanvl", "double double", "double", "CASE WHEN isnan(a) THEN b ELSE a END")
define(
    "assert_true",
    "boolean string",
    "string",
    "CASE WHEN a THEN NULL ELSE error(b) END",
    "an assertion is not true",
)
