"""The spelling of booleans, numbers, bytes and UUIDs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import tzinfo
from decimal import ROUND_UP, Context, Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from facetdb.core.columns import INTEGER_BITS
from facetdb.core.scalars import nearest_single
from facetdb.models.tables.spelling.faults import SPACE, malformed, out_of_range

MAX_WHOLE_DIGITS, MAX_PLACES = 1000, 16_383
"""Far beyond what a column holds. They bound what a short text such as 1e999999 can become."""

_TRUTHS = {
    word[:length]: truth
    for words, truth in (("true yes on 1", True), ("false no off 0", False))
    for word in words.split()
    for length in range(2 if word[0] == "o" else 1, len(word) + 1)
}
_NUMBER = re.compile(r"[+-]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NOT_FINITE = {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
_FLOAT_WORDS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_UUID = re.compile(r"(\{)?((?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4})(?(1)\})")
_BYTE_ESCAPE = re.compile(rb"\\(\\|[0-3][0-7][0-7])?")


def read_boolean(text: str, zone: tzinfo) -> bool:
    truth = _TRUTHS.get(text.strip(SPACE).lower())
    if truth is None:
        raise malformed(text, "BOOLEAN")
    return truth


def integer_reader(name: str) -> Callable[[str, tzinfo], int]:
    limit = 1 << INTEGER_BITS[name] - 1

    def read(text: str, zone: tzinfo) -> int:
        if text.isdigit() and text.isascii() and len(text) < 20:
            value = int(text)
        else:
            value = _signed(text, name)
        if -limit <= value < limit:
            return value
        raise out_of_range(text, name)

    return read


def _signed(text: str, name: str) -> int:
    bare = text.strip(SPACE)
    digits = bare[1:] if bare.startswith(("+", "-")) else bare
    if not (digits.isdigit() and digits.isascii()):
        raise malformed(text, name)
    value = int(digits.lstrip("0")[:20] or "0")  # Twenty digits are already out of every range.
    return -value if bare[0] == "-" else value


def read_double(text: str, zone: tzinfo) -> float:
    return _read_float(text, "DOUBLE", float)


def read_single(text: str, zone: tzinfo) -> float:
    return _read_float(text, "FLOAT", nearest_single)


def _read_float(text: str, name: str, nearest: Callable[[str], float]) -> float:
    bare = text.strip(SPACE)
    found = _NUMBER.fullmatch(bare)
    if not found:
        if bare.lower() in _NOT_FINITE:
            return float(bare)
        raise malformed(text, name)
    value = nearest(bare)
    if math.isinf(value) or (not value and found[1].strip("0.")):
        raise out_of_range(text, name)
    return value


def read_decimal(text: str, zone: object = None, whole_digits: int = MAX_WHOLE_DIGITS) -> Decimal:
    """Exact, with the places that the text has: never a positive exponent or a negative zero."""
    bare = text.strip(SPACE)
    found = _NUMBER.fullmatch(bare)
    if not found:
        if bare.lower() in _NOT_FINITE:
            raise out_of_range(text, "NUMERIC", "only FLOAT and DOUBLE hold NaN and infinities")
        raise malformed(text, "NUMERIC")
    try:
        value = Decimal(bare)
    except InvalidOperation:
        raise out_of_range(text, "NUMERIC") from None
    if found.end(1) < len(bare) or len(bare) > MAX_WHOLE_DIGITS:
        exponent = value.as_tuple().exponent
        if not isinstance(exponent, int) or -exponent > MAX_PLACES:
            raise out_of_range(text, "NUMERIC")
        if value and value.adjusted() >= whole_digits:
            raise out_of_range(text, "NUMERIC")
        if exponent > 0:
            value = Decimal(f"{value:f}") if value else Decimal(0)
    return value or value.copy_abs()


def read_blob(text: str, zone: tzinfo) -> bytes:
    def unescape(found: re.Match[bytes]) -> bytes:
        if found[1] is None:
            raise malformed(text, "BLOB", "a backslash takes three octal digits or another")
        return b"\\" if found[1] == b"\\" else bytes([int(found[1], 8)])

    try:
        if text.startswith("\\x"):
            return bytes.fromhex(text[2:])
        return _BYTE_ESCAPE.sub(unescape, text.encode())
    except UnicodeError:
        raise malformed(text, "BLOB", "it is not valid Unicode", "22021") from None
    except ValueError:
        raise malformed(text, "BLOB", "\\x takes pairs of hexadecimal digits", "22023") from None


def read_uuid(text: str, zone: tzinfo) -> UUID:
    found = _UUID.fullmatch(text)
    if not found:
        raise malformed(text, "UUID")
    return UUID(found[2])


def read_text(text: str, zone: tzinfo) -> str:
    return text


def write_plainly(value: Any, zone: tzinfo) -> str:
    return str(value)


def write_boolean(value: Any, zone: tzinfo) -> str:
    return "t" if value else "f"


def write_blob(value: Any, zone: tzinfo) -> str:
    return "\\x" + bytes(value).hex()


def write_double(value: Any, zone: tzinfo) -> str:
    number = float(value)
    text = repr(number)
    if -1e15 < number < 1e15:
        return text.removesuffix(".0")
    return _FLOAT_WORDS.get(text) or _laid_out(_shortest(number, float, 15), 15)


def write_single(value: Any, zone: tzinfo) -> str:
    number = nearest_single(value)
    if not number or not math.isfinite(number):
        return write_double(number, zone)
    subnormal = abs(number) < 2.0**-126
    return _laid_out(_shortest(number, nearest_single, 1 if subnormal else 6), 6)


def _shortest(number: float, nearest: Callable[[Any], float], digits: int) -> str:
    """The first spelling in exponent form, of `digits` or more, that can only mean `number`.

    Unlike `repr`, PostgreSQL passes over a spelling halfway to the next float, such as 1e23.
    """
    while True:
        text = f"{number:.{digits - 1}e}"
        if nearest(text) != number and abs(math.frexp(number)[0]) == 0.5:
            # Floats lie twice as far apart above a power of two, so the farther spelling may do.
            mantissa, exponent = f"{Context(digits, ROUND_UP).create_decimal(number):e}".split("e")
            text = f"{mantissa}e{int(exponent):+03}" if "." in mantissa else text
        if nearest(text) == number:
            if abs(number) < 1 << 24 or not number.is_integer():
                return text
            mirrored = 2 * int(Decimal(text)) - int(number)
            if mirrored == number or nearest(str(mirrored)) != mirrored:
                return text
        digits += 1


def _laid_out(text: str, widest: int) -> str:
    mantissa, _, exponent = text.partition("e")
    mantissa = mantissa.rstrip("0").removesuffix(".")
    text = f"{mantissa}e{exponent}"
    return f"{Decimal(text):f}" if -4 <= int(exponent) < widest else text


def write_decimal(value: Any, zone: object = None) -> str:
    if not isinstance(value, Decimal):
        value = Decimal(repr(value) if isinstance(value, float) else value)
    return f"{value or value.copy_abs():f}"


def scaled_writer(scale: int) -> Callable[[Any, tzinfo], str]:
    """Writes at least `scale` places."""

    def write(value: Any, zone: tzinfo) -> str:
        text = write_decimal(value)
        whole, _, places = text.partition(".")
        if len(places) >= scale or not text[-1].isdigit():
            return text
        return f"{whole}.{places:0<{scale}}"

    return write


def padded_writer(length: int) -> Callable[[Any, tzinfo], str]:
    return lambda value, zone: str(value).ljust(length)
