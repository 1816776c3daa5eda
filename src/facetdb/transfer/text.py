"""Any stored value as plain text or plain JSON, with all its digits.

What JSON lacks becomes a string: dates and intervals in ISO 8601, bytes as `\\x` and hexadecimal,
an ObjectId as hexadecimal, the numbers NaN and Infinity by name, and any key of a map.
"""

import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

from bson import Code, Decimal128, ObjectId, json_util

from facetdb.core.scalars import Duration, Point

Speller = Callable[[Any], str]


class Scientific(float):
    """A number that a file wrote with an exponent."""

    written: str


class Json(str):
    """The text of a JSON or JSONB value, which within JSON is written as that value."""

    __slots__ = ()


def plain_text(value: Any) -> str:
    return _speller(type(value))(value)  # type: ignore[arg-type]


def plain_json(value: Any) -> str:
    return _json_speller(type(value))(value)  # type: ignore[arg-type]


def _float(value: float) -> str:
    return repr(value) if math.isfinite(value) else str(Decimal(value))


def _decimal(value: Decimal) -> str:
    return f"{value:f}" if abs(value.adjusted()) < 40 else str(value)


def _interval(value: timedelta) -> str:
    """As PostgreSQL does, sign each part: a leading minus would be a formula in a spreadsheet."""
    sign, size = "-" * (value < timedelta()), abs(value)
    minutes, seconds = divmod(size.seconds, 60)
    exact = (seconds + Decimal(size.microseconds).scaleb(-6)).normalize()
    parts = {"H": Decimal(minutes // 60), "M": Decimal(minutes % 60), "S": exact}
    clock = "".join(f"{sign}{number:f}{unit}" for unit, number in parts.items() if number)
    days = f"{sign}{size.days}D" if size.days else ""
    return f"P{days}T{clock or '0S'}" if clock or not days else f"P{days}"


def _object(value: dict[Any, Any]) -> str:
    pairs = [
        f"{encode_basestring(name if type(name) is str else plain_text(name))}:{plain_json(item)}"
        for name, item in value.items()
    ]
    return f"{{{','.join(pairs)}}}"


def _array(value: Iterable[Any]) -> str:
    return f"[{','.join(map(plain_json, value))}]"


def _extended(value: Any) -> str:
    return json_util.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _number(spell: Speller) -> Speller:
    return lambda value: text if (text := spell(value))[-1].isdigit() else f'"{text}"'


_STRINGS: dict[type, Speller] = {
    str: str,
    bytes: lambda value: f"\\x{value.hex()}",
    datetime: datetime.isoformat,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: _interval,
    **dict.fromkeys((UUID, Duration, Point), str),
    ObjectId: str,
}
_NUMBERS: dict[type, Speller] = {
    int: int.__repr__,
    float: _float,
    Scientific: lambda value: value.written,
    Decimal: _decimal,
    Decimal128: lambda value: _decimal(value.to_decimal()),
}
_OTHERS: dict[type, Speller] = {
    type(None): lambda _: "null",
    bool: lambda value: "true" if value else "false",
    Json: lambda text: text.replace("\r", " ").replace("\n", " "),  # No string has them unescaped.
    dict: _object,
    list: _array,
    tuple: _array,
    Code: _extended,
    object: _extended,
}


def _nearest(cls: type) -> type:
    return next(b for b in cls.__mro__ if b in _STRINGS or b in _NUMBERS or b in _OTHERS)


@cache
def _speller(cls: type) -> Speller:
    return (_STRINGS | _NUMBERS | _OTHERS)[_nearest(cls)]


@cache
def _json_speller(cls: type) -> Speller:
    base, spell = _nearest(cls), _speller(cls)
    if base is str:
        return encode_basestring
    if base in _STRINGS:
        return lambda value: encode_basestring(spell(value))
    return _number(spell) if base in _NUMBERS and base is not int else spell
