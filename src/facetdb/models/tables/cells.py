"""Which Python values a column holds as they are.

`fitter(type)` gives a function that returns the value to store, or raises `Misfit`. It converts
only where SQL's cast certainly gives the same result, and never rounds. `casts` does the rest, and
is what checks that text is JSON.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import (
    MAX_EMAX,
    MAX_PREC,
    MIN_EMIN,
    Context,
    Decimal,
    DecimalException,
    Inexact,
    InvalidOperation,
)
from functools import cache
from typing import Any
from uuid import UUID

from facetdb.core.columns import CLOCKS, INTEGER_BITS, MAX_PRECISION, ColumnType
from facetdb.core.scalars import Duration, nearest_single

Fitter = Callable[[Any], Any]

_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_PLAIN = {"BOOLEAN": bool, "BLOB": bytes, "DATE": date, "UUID": UUID, "JSON": str, "JSONB": str}


class Misfit(Exception):
    """The value does not belong to the type as it stands."""


@cache
def fitter(kind: ColumnType) -> Fitter:
    """The function never sees None."""
    if kind.name in INTEGER_BITS:
        return _integer(1 << (INTEGER_BITS[kind.name] - 1))
    if kind.name in _PLAIN:
        return _exactly(_PLAIN[kind.name])
    fit = _MAKERS[kind.name](kind)
    return _coarse(fit, 10 ** (6 - kind.scale)) if kind.size and kind.name in CLOCKS else fit


def shown(value: Any) -> str:
    """A value, for a message."""
    if type(value) is int and value.bit_length() > 256:
        return f"a number of {value.bit_length():,} bits"
    text = (
        repr(value) if isinstance(value, str | bytes) else "NULL" if value is None else str(value)
    )
    return text if len(text) <= 80 else f"{text[:77]}..."


def _exactly(wanted: type) -> Fitter:
    def fit(value: Any) -> Any:
        if type(value) is not wanted:
            raise Misfit
        return value

    return fit


def _integer(bound: int) -> Fitter:
    def fit(value: Any) -> int:
        if type(value) is not int or not -bound <= value < bound:
            raise Misfit
        return value

    return fit


def _double(value: Any) -> float:
    if type(value) is float:
        return value
    if type(value) is int and abs(value) <= 1 << 53:
        return float(value)
    raise Misfit


def _float(value: Any) -> float:
    number = _double(value)
    if number != number or nearest_single(number) == number:
        return number
    raise Misfit


def _decimal(kind: ColumnType) -> Fitter:
    quantize = Context(prec=kind.size, traps=[Inexact, InvalidOperation]).quantize
    unit = Decimal(f"1e-{kind.scale}")

    def fit(value: Any) -> Decimal:
        if type(value) is not int and not (type(value) is Decimal and value.is_finite()):
            raise Misfit
        try:
            return quantize(value or 0, unit)  # SQL has no negative zero.
        except DecimalException:
            raise Misfit from None

    return fit


def _numeric(value: Any) -> Decimal:
    if type(value) is int:
        value = Decimal(value)
    if type(value) is not Decimal or not value.is_finite():
        raise Misfit
    places = -int(value.as_tuple().exponent)
    if max(value.adjusted() + 1, 0) + max(places, 0) > MAX_PRECISION:
        trimmed = value.normalize(_UNROUNDED)  # It may be only zeros that do not fit.
        if trimmed.as_tuple() == value.as_tuple():
            raise Misfit
        return _numeric(trimmed)
    return Decimal(int(value)) if places < 0 else value if value else value.copy_abs()


def _char(kind: ColumnType) -> Fitter:
    def fit(value: Any) -> str:
        if type(value) is not str or len(text := value.rstrip(" ")) > kind.size:
            raise Misfit
        return text

    return fit


def _text(kind: ColumnType) -> Fitter:
    def fit(value: Any) -> str:
        if type(value) is not str or len(value) > kind.size:
            raise Misfit
        return value

    return fit if kind.size else _exactly(str)


def _naive(wanted: type[datetime] | type[time]) -> Fitter:
    def fit(value: Any) -> Any:
        if type(value) is not wanted or value.tzinfo is not None:
            raise Misfit
        return value

    return fit


def _instant(value: Any) -> datetime:
    if type(value) is not datetime or value.utcoffset() is None:
        raise Misfit
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise Misfit from None


def _zoned_time(value: Any) -> time:
    if type(value) is not time or value.utcoffset() is None:
        raise Misfit
    return value


def _coarse(fit: Fitter, step: int) -> Fitter:
    def fit_coarsely(value: Any) -> Any:
        if (value := fit(value)).microsecond % step:
            raise Misfit
        return value

    return fit_coarsely


def _interval(value: Any) -> Duration:
    if type(value) is not Duration or value.nanoseconds % 1000:
        raise Misfit
    if max(abs(value.months), abs(value.days), abs(value.nanoseconds // 1000) >> 32) >= 1 << 31:
        raise Misfit
    return value


def _map(kind: ColumnType) -> Fitter:
    key, item = (fitter(member) for _, member in kind.members)

    def fit(value: Any) -> dict[Any, Any]:
        if type(value) is not dict or None in value:
            raise Misfit
        made = {key(k): None if v is None else item(v) for k, v in value.items()}
        if len(made) < len(value):
            raise Misfit
        return made

    return fit


def _list(kind: ColumnType) -> Fitter:
    element = fitter(kind.element)

    def fit(value: Any) -> list[Any]:
        if type(value) is not list:
            raise Misfit
        return [None if item is None else element(item) for item in value]

    return fit


def _struct(kind: ColumnType) -> Fitter:
    members = {name: fitter(member) for name, member in kind.members}

    def fit(value: Any) -> dict[str, Any]:
        if type(value) is not dict or value.keys() != members.keys():
            raise Misfit
        return {n: None if value[n] is None else each(value[n]) for n, each in members.items()}

    return fit


_MAKERS: dict[str, Callable[[ColumnType], Fitter]] = {
    "DOUBLE": lambda _: _double,
    "FLOAT": lambda _: _float,
    "DECIMAL": _decimal,
    "NUMERIC": lambda _: _numeric,
    "CHAR": _char,
    "VARCHAR": _text,
    "TIMETZ": lambda _: _zoned_time,
    "INTERVAL": lambda _: _interval,
    "MAP": _map,
    "TIME": lambda _: _naive(time),
    "TIMESTAMP": lambda _: _naive(datetime),
    "TIMESTAMPTZ": lambda _: _instant,
    "LIST": _list,
    "STRUCT": _struct,
}
