"""A compiled expression, and the macros that most of them call.

Hive's meaning lies in macros because the mending of `sql.dialect` does not look into them, and
because partition pruning accepts them. Their bodies are DuckDB's own SQL.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from facetdb.core import columns
from facetdb.core.columns import INTEGER_BITS, ColumnType, literal
from facetdb.core.spelling import java_text
from facetdb.errors import InvalidArgument, QueryError
from facetdb.sql.dialect.values import decimal_type, duck_type
from facetdb.sql.hive.types import spelled
from facetdb.sql.system.routines import MACROS, hosted

F = TypeVar("F", bound=Callable[..., object])

VOID = ColumnType("VOID")
"""The type of a bare NULL."""
MONTHS, DAYS, SPAN = (ColumnType("INTERVAL", size) for size in range(1, 4))
"""Intervals: of months, of whole days, and of any time."""
FLOATS = ("FLOAT", "DOUBLE")
NUMBERS = (*INTEGER_BITS, "DECIMAL", *FLOATS)

_PARAMETERS = "abcde"
_NESTED_MACROS = 4
_REPEATED: dict[str, list[bool]] = {}


class Value(NamedTuple):
    sql: str
    """It needs no brackets around it."""
    type: ColumnType
    name: str = ""
    """What Spark calls it in a column's name."""
    constant: Any = None
    """Its value, if it is a literal other than NULL."""
    heading: str = ""
    """The name of a column that is just this, if that is not `name`."""
    chain: str = ""
    """The operator within its brackets, if a run of them may share those."""
    uuid: str = ""
    """The UUID of which it is the text, which a key or an index may find."""


NULL = Value("NULL", VOID, "NULL")


def constant(value: Any, kind: ColumnType | None = None) -> Value:
    """A Python value as a literal."""
    match value:
        case None:
            return NULL
        case bool():
            return Value(str(value).lower(), columns.BOOLEAN, str(value).lower(), value)
        case int() if -(1 << 63) <= value < 1 << 63:
            usual = columns.INTEGER if -(1 << 31) <= value < 1 << 31 else columns.BIGINT
            is_plain = kind in (None, usual) and value not in (-(1 << 31), -(1 << 63))
            sql = str(value) if is_plain else f"CAST({value} AS {kind or usual})"
            return Value(sql, kind or usual, str(value), value)
        case int() | Decimal() if Decimal(value).is_finite():
            kind, digits = decimal_type(Decimal(value)), format(Decimal(value), "f")
            return Value(f"TRY_CAST('{digits}' AS {kind})", kind, str(value), Decimal(value))
        case float() | Decimal():
            kind, value = kind or columns.DOUBLE, float(value)
            return Value(f"CAST('{value!r}' AS {duck_type(kind)})", kind, java_text(value), value)
        case str():
            pieces = " || chr(0) || ".join(map(literal, value.split("\0")))
            return Value(f"({pieces})" if "\0" in value else pieces, columns.VARCHAR, value, value)
        case bytes():
            digits = value.hex().upper()
            return Value(f"from_hex('{digits}')", columns.BLOB, f"X'{digits}'", value)
        case date():
            kind = columns.TIMESTAMP if isinstance(value, datetime) else columns.DATE
            text = str(value).rstrip("0") if "." in str(value) else str(value)
            return Value(f"CAST('{value}' AS {kind})", kind, f"{kind} '{text}'", value)
    raise InvalidArgument(f"a {type(value).__name__} cannot be a value in HiveQL")


def macro(name: str, count: int, body: str) -> str:
    """Define `hive_<name>`, of the first `count` of a, b, c, d and e, and return that name."""
    name, parameters = f"hive_{name}", _PARAMETERS[:count]
    MACROS[name] = f"({', '.join(parameters)}) AS {body}"
    words = re.findall(r"\w+", re.sub(r"'[^']*'", "", body))
    _REPEATED[name] = [words.count(each) > 1 or "hive_" in body for each in parameters]
    return name


def python(name: str, returns: str = "VARCHAR") -> Callable[[F], F]:
    """Define `hive_<name>` by a function of texts, for what DuckDB cannot do. It is slow."""
    return hosted(f"hive_{name}", returns=returns)


def call(name: str, *arguments: str) -> str:
    """A macro copies its arguments, so one that is random or large is computed beforehand."""
    bound = {
        _PARAMETERS[at]: each
        for at, (each, repeated) in enumerate(zip(arguments, _REPEATED.get(name, ()), strict=False))
        if repeated and is_costly(each)
    }
    if not bound:
        return f"{name}({', '.join(arguments)})"
    held = variable(*arguments)
    fields = ", ".join(f"{key} := {each}" for key, each in bound.items())
    given = (
        f"struct_extract({held}, '{key}')" if key in bound else each
        for key, each in zip(_PARAMETERS, arguments, strict=False)
    )
    return f"list_transform([struct_pack({fields})], lambda {held}: {name}({', '.join(given)}))[1]"


def is_costly(sql: str) -> bool:
    return "random()" in sql or "uuid()" in sql or sql.count("hive_") >= _NESTED_MACROS


def variable(*around: str) -> str:
    """A name for a lambda's parameter that none of these expressions has."""
    taken = [int(number) for each in around for number in re.findall(r"\b_v([0-9]{1,4})\b", each)]
    return f"_v{max(taken, default=0) + 1}"


def listed(values: Iterable[Value]) -> str:
    return ", ".join(value.sql for value in values)


def named(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def mismatch(what: str, *values: Value) -> QueryError:
    kinds = " and ".join(shown(value.type) for value in values)
    return QueryError(f"{what} cannot take {kinds}; use CAST").coded("42804")


def shown(kind: ColumnType) -> str:
    return "interval" if kind.name == "INTERVAL" else spelled(kind)
