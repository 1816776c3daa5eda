"""JSON text: checking it, PostgreSQL's normal form of it, and any value written as it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import accumulate
from json.encoder import encode_basestring as quoted
from typing import Any

from facetdb.core.scalars import Duration
from facetdb.errors import QueryError
from facetdb.models.tables.spelling import intervals, scalars, times
from facetdb.models.tables.spelling.faults import malformed, out_of_range

MAX_DEPTH = 200
"""Arrays and objects within each other. Two frames a level stay well within Python's stack."""
MAX_GROWTH = 1 << 20
"""How many digits the exponents in one JSONB value may add to it."""

_WHOLE_DIGITS = 131_072  # As in PostgreSQL's numeric.
_STRING_OR_FILLER = r'(?s)"[^"\\]*(?:\\.[^"\\]*)*"?|[^"\[\]{}]+'
_ESCAPE = r"(?is)\\(?:ud[89ab]..\\ud[c-f]..|u(0000|d[89a-f]..)|.)"


class Number(str):
    """A JSON number, kept as text so that it stays exact."""

    __slots__ = ()


def _refuse(word: str) -> None:
    raise ValueError(word)


def _decoder(number: Callable[[str], Number]) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=number, parse_int=number, parse_constant=_refuse)


_VERBATIM = _decoder(Number)


def _too_deep() -> QueryError:
    message = f"A JSON value is nested too deeply: the limit is {MAX_DEPTH} levels."
    return QueryError(message).coded("54001")


def _parse(text: str, kind: object, decoder: json.JSONDecoder) -> Any:
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        brackets = re.sub(_STRING_OR_FILLER, "", text)
        if max(accumulate(1 if mark in "[{" else -1 for mark in brackets), default=0) > MAX_DEPTH:
            raise _too_deep()
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise malformed(text, kind, f"the JSON goes wrong at character {error.pos + 1}") from None
    except ValueError as error:
        raise malformed(text, kind, f"JSON has no {error}") from None
    except RecursionError:
        raise _too_deep() from None


def parse(text: str, kind: object, decoder: json.JSONDecoder = _VERBATIM) -> Any:
    """A tree with `Number`s, whose strings are all fit to be stored as text."""
    tree = _parse(text, kind, decoder)
    if "\\u" in text:
        for code in filter(None, re.findall(_ESCAPE, text)):
            if code == "0000":
                raise malformed(text, kind, "text cannot hold \\u0000", "22P05")
            raise malformed(text, kind, f"\\u{code} is half of a surrogate pair")
    return tree


def read_json(text: str, zone: tzinfo) -> str:
    _parse(text, "JSON", _VERBATIM)
    return text


def read_jsonb(text: str, zone: tzinfo) -> str:
    growth = 0

    def number(given: str) -> Number:
        nonlocal growth
        if len(given) < 20 and given.isdigit():
            return Number(given)
        plain = scalars.write_decimal(scalars.read_decimal(given, zone, _WHOLE_DIGITS))
        growth += len(plain) - len(given)
        if growth > MAX_GROWTH:
            raise out_of_range(text, "JSONB", f"its exponents add over {MAX_GROWTH} digits")
        return Number(plain)

    try:
        return _normal(parse(text, "JSONB", _decoder(number)))
    except RecursionError:
        raise _too_deep() from None


def _key_order(key: str) -> tuple[int, str]:
    """Code points sort as their UTF-8 does."""
    return len(key.encode(errors="surrogatepass")), key


def _normal(node: Any) -> str:
    if isinstance(node, str):
        return str(node) if isinstance(node, Number) else quoted(node)
    if isinstance(node, dict):
        pairs = [f"{quoted(key)}: {_normal(node[key])}" for key in sorted(node, key=_key_order)]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(node, list):
        return "[" + ", ".join([_normal(item) for item in node]) + "]"
    return "null" if node is None else "true" if node else "false"


def write_json(value: Any, zone: tzinfo) -> str:
    return value if isinstance(value, str) else json_text(value, zone)


def json_text(value: Any, zone: tzinfo = UTC) -> str:
    """Any value as compact JSON, in the manner of PostgreSQL's `to_json`.

    Numbers stay exact. What JSON has no type for, NaN included, becomes a string.
    """
    try:
        return _text(value, zone, MAX_DEPTH)
    except RecursionError:
        raise _too_deep() from None


def _text(value: Any, zone: tzinfo, levels: int) -> str:
    if isinstance(value, str):
        return str(value) if isinstance(value, Number) else quoted(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and math.isfinite(value):
        return scalars.write_double(value, zone)
    if isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite()):
        return scalars.write_decimal(value)
    if not isinstance(value, Mapping | list | tuple):
        return quoted(_as_string(value, zone))
    if not levels:
        raise _too_deep()
    if isinstance(value, Mapping):
        pairs = [f"{key_text(k, zone)}:{_text(v, zone, levels - 1)}" for k, v in value.items()]
        return "{" + ",".join(pairs) + "}"
    return "[" + ",".join([_text(item, zone, levels - 1) for item in value]) + "]"


def key_text(key: Any, zone: tzinfo) -> str:
    """Any value as the quoted key of an object."""
    text = _text(key, zone, MAX_DEPTH)
    return text if text[0] == '"' else quoted(text)


def _as_string(value: Any, zone: tzinfo) -> str:
    if isinstance(value, datetime):
        if value.tzinfo is None:
            return times.write_timestamp(value, zone).replace(" ", "T")
        text = times.write_timestamptz(value, zone).replace(" ", "T")
        return f"{text}:00" if text[-3] in "+-" else text
    if isinstance(value, time):
        return (times.write_timetz if value.tzinfo else times.write_time)(value, zone)
    if isinstance(value, Duration | timedelta):
        return intervals.write_interval(value, zone)
    if isinstance(value, bytes | bytearray | memoryview):
        return scalars.write_blob(value, zone)
    return scalars.write_double(value, zone) if isinstance(value, float) else str(value)
