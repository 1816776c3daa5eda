"""Literals and parameters, as far as Python can be sure of what DuckDB would make of them.

Whatever is in doubt is left to DuckDB, so a mistake of omission here costs only time.
"""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from operator import itemgetter
from typing import Any
from uuid import UUID

from sqlglot import exp

from facetdb.core.columns import ColumnType
from facetdb.models.tables.cells import Fitter, Misfit, fitter
from facetdb.models.tables.language import types
from facetdb.models.tables.language.lexer import parameter_key
from facetdb.sql.syntax.common import Parameters

Operand = Callable[[Parameters], Any]

_INTEGER = re.compile(r"[0-9]{1,19}")
_DECIMAL = re.compile(r"[0-9]{1,19}\.[0-9]{1,18}")
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SPELLINGS: dict[str, tuple[re.Pattern[str], Callable[[str], Any]]] = {
    "DATE": (re.compile(_DAY), date.fromisoformat),
    "TIMESTAMP": (
        re.compile(_DAY + r"([ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?)?"),
        datetime.fromisoformat,
    ),
    "UUID": (re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"), UUID),
}
_CAST_TYPES = {
    **{name: name for name in ("DATE", "UUID", "SMALLINT", "BIGINT", "INT", "BOOLEAN")},
    "TEXT": "TEXT",
    "VARCHAR": "TEXT",
    "TIMESTAMP": "TIMESTAMP",
    "TIMESTAMPNTZ": "TIMESTAMP",
    "TIMESTAMPTZ": "TIMESTAMPTZ",
}


def operand(node: exp.Expr) -> Operand | None:
    """A function from the parameters to the node's value, if it is a parameter or a literal."""
    if isinstance(node, exp.Placeholder):
        return itemgetter(parameter_key(node.name))
    if isinstance(node, exp.Cast) and not node.to.expressions:
        inner, name = operand(node.this), _CAST_TYPES.get(getattr(node.to.this, "name", ""))
        if inner is None or name is None:
            return None
        coerce = coercer(types.named(name))
        return lambda params: None if (value := inner(params)) is None else coerce(value)
    try:
        value = _literal(node)
    except Misfit:
        return None
    return lambda _: value


@cache
def coercer(kind: ColumnType) -> Fitter:
    """Like `fitter`, but it also reads the standard spelling of a date, timestamp or UUID."""
    fit = fitter(kind)
    if kind.name not in _SPELLINGS:
        return fit
    pattern, read = _SPELLINGS[kind.name]

    def coerce(value: Any) -> Any:
        try:
            return read(value) if type(value) is str and pattern.fullmatch(value) else fit(value)
        except ValueError:
            raise Misfit from None

    return coerce


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The conditions that must all hold for this one, or this WHERE clause, to hold."""
    pending = [] if condition is None else [condition]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Where | exp.Paren):
            pending.append(node.this)
        elif isinstance(node, exp.And):
            pending += [node.right, node.left]
        else:
            yield node


def _literal(node: exp.Expr) -> Any:
    match node:
        case exp.Null():
            return None
        case exp.Boolean():
            return node.this
        case exp.Literal() if node.is_string:
            return node.this
        case exp.Literal() if _INTEGER.fullmatch(node.this):
            return int(node.this)
        case exp.Literal() if _DECIMAL.fullmatch(node.this):
            return Decimal(node.this)
        case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
            number = _literal(node.this)
            return number.copy_negate() if isinstance(number, Decimal) else -number
    raise Misfit
