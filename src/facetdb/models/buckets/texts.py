"""A document as JSON. A decimal keeps its digits; bytes, times and UUIDs become text."""

from __future__ import annotations

import base64
import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from facetdb.errors import InvalidArgument

_LONGEST_WHOLE = 100
"""In characters: far past 64 bits, and short of where Python refuses in its own words."""
_plain = json.JSONEncoder(ensure_ascii=False).encode


def to_json(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_plain(name)}:{to_json(each)}' for name, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(to_json, value))}]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return _plain(value)
    if isinstance(value, bytes):
        return _plain(base64.b64encode(value).decode())
    return _plain(value.isoformat() if isinstance(value, date | time) else str(value))


def from_json(text: bytes) -> Any:
    """A fraction is a float, unless that would lose digits: it is then a decimal."""
    try:
        return json.loads(
            text.decode(), parse_int=_whole, parse_float=_fraction, parse_constant=_no_number
        )
    except RecursionError:
        raise InvalidArgument("the JSON is nested too deeply") from None
    except ArithmeticError:
        raise InvalidArgument("a number in the JSON is too large to store") from None
    except ValueError as error:
        raise InvalidArgument(f"the value is not JSON in UTF-8: {error!s:.200}") from None


def _whole(text: str) -> int:
    if len(text) > _LONGEST_WHOLE:
        raise OverflowError
    return int(text)


def _fraction(text: str) -> float | Decimal:
    near = float(text)
    return (
        near if (shown := repr(near)) == text or Decimal(shown) == Decimal(text) else Decimal(text)
    )


def _no_number(text: str) -> None:
    raise ValueError(f"{text} is not a number")
