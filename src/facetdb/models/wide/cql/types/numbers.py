"""Numbers. Their terms are:

    tinyint to bigint   the int
    varint              the int; from 2**127 on, that bound, then the byte count and the magnitude,
                        both descending if the number is negative
    float, double       the bits of the double as an int; a negative one's magnitude is inverted
    decimal             the number

A float is spelled as Java spells it, since that is what JSON and casts to text show.
"""

from __future__ import annotations

import math
import re
import struct
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from facetdb.core import columns
from facetdb.core.columns import ColumnType
from facetdb.core.scalars import nearest_single
from facetdb.core.spelling import java_text
from facetdb.core.tuples import descending, pack_bytes, pack_int, pack_number
from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.syntax.tree import Kind
from facetdb.models.wide.cql.types.base import Convert, Spelled, is_integer

MAX_DIGITS = 10_000
"""Of a varint or a decimal. Changing the base of a number takes quadratic time."""
EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)

_TOO_BIG = 10**MAX_DIGITS
_LONG_VARINT = 1 << 127
_INTEGER = re.compile(r"[+-]?[0-9]+")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_FLOATING = re.compile(rf"{_DECIMAL.pattern}|[+-]?(?i:nan|infinity)", re.ASCII)
_SINGLE, _DOUBLE, _INT, _LONG = map(struct.Struct, (">f", ">d", ">i", ">q"))
_NAN_TERM = pack_int(0x7FF8 << 48)


class Number(Spelled):
    def spell(self, value: Any) -> str:
        return str(value)

    def to_json(self, value: Any) -> str:
        return self.spell(value)


class Whole(Number):
    kinds = ("integer",)
    natural = True

    def checked(self, value: int) -> int:
        raise NotImplementedError

    def read(self, text: str) -> int:
        return self.checked(read_integer(text))

    def from_python(self, given: Any) -> int:
        if type(given) is not int:
            if isinstance(given, bool) or not hasattr(given, "__index__"):
                raise self.misfit(given, "an int")
            given = int(given)
        return self.checked(given)

    def from_json(self, parsed: Any) -> int:
        return self.read(parsed) if isinstance(parsed, str) else self.from_python(parsed)


class Integer(Whole):
    term = staticmethod(pack_int)

    def __init__(self, name: str, code: int, layout: str, column_type: ColumnType) -> None:
        self.name, self.code, self.column_type = name, code, column_type
        packing = struct.Struct(layout)
        self.bits = packing.size * 8
        self._bound = 1 << self.bits - 1
        self._unpack = packing.unpack
        self.encode = packing.pack  # type: ignore[method-assign, assignment]

    def decode(self, raw: bytes) -> Any:
        try:
            return self._unpack(raw)[0]
        except struct.error:
            raise self.malformed(raw, self.bits // 8) from None

    def checked(self, value: int) -> int:
        if -self._bound <= value < self._bound:
            return value
        raise Invalid(f"the type {self} holds numbers from {-self._bound} to {self._bound - 1}")

    def wrapped(self, value: int) -> int:
        """Its low bits, as Java's arithmetic leaves them."""
        return (value + self._bound) % (2 * self._bound) - self._bound


class Varint(Whole):
    name, code, column_type = "varint", 0x0E, columns.NUMERIC
    to_sql = Decimal

    def checked(self, value: int) -> int:
        if abs(value) >= _TOO_BIG:
            raise _too_long()
        return value

    def encode(self, value: int) -> bytes:
        return value.to_bytes((~value if value < 0 else value).bit_length() // 8 + 1, signed=True)

    def decode(self, raw: bytes) -> int:
        if not raw:
            raise self.malformed(raw, "some")
        return self.checked(int.from_bytes(raw, signed=True))

    def term(self, value: int) -> bytes:
        if abs(value) < _LONG_VARINT:
            return pack_int(value)
        size = (value.bit_length() + 7) // 8
        rest = pack_int(size) + pack_bytes(abs(value).to_bytes(size))
        if value < 0:
            return pack_int(-_LONG_VARINT) + descending(rest)
        return pack_int(_LONG_VARINT) + rest

    def spell(self, value: int) -> str:
        return str(Decimal(value))  # str(int) has a lower limit than ours.


class Floating(Number):
    kinds = ("integer", "float")

    def __init__(self, name: str, code: int, packing: struct.Struct, sql: ColumnType) -> None:
        self.name, self.code, self.column_type = name, code, sql
        self._width, self._unpack = packing.size, packing.unpack
        self.encode = packing.pack  # type: ignore[method-assign, assignment]

    def nearest(self, number: int | float | Decimal | str) -> float:
        """The value of this type that is closest. What is too great becomes infinite."""
        try:
            return float(number)
        except OverflowError:
            return math.inf if number > 0 else -math.inf  # type: ignore[operator]

    def decode(self, raw: bytes) -> Any:
        try:
            return self._unpack(raw)[0]
        except struct.error:
            raise self.malformed(raw, self._width) from None

    def term(self, value: float) -> bytes:
        if value != value:
            return _NAN_TERM
        bits = _LONG.unpack(_DOUBLE.pack(value))[0]
        return pack_int(bits if bits >= 0 else bits ^ (1 << 63) - 1)

    def read(self, text: str) -> float:
        if not _FLOATING.fullmatch(text):
            raise self.misspelled(text, "-1.5e3")
        return math.nan if text[-1] in "nN" else self.nearest(text)

    def reader(self, kind: Kind) -> Convert | None:
        return self._read_constant if kind == "float" else super().reader(kind)

    def _read_constant(self, text: str) -> float:
        value = self.read(text)
        if math.isinf(value) and text[-1] not in "yY" and math.isinf(float(text)):
            raise BadSyntax(f"{text:.60} is too great for a double; write Infinity if it is meant")
        return value

    def from_python(self, given: Any) -> float:
        value = self._rounded(given)
        if math.isinf(value) and given != value:
            raise Invalid(
                f"the number is too great for a {self.name}; give math.inf if it is meant"
            )
        return value

    def _rounded(self, given: Any) -> float:
        if isinstance(given, float) or is_integer(given):
            return self.nearest(given)
        if isinstance(given, Decimal):
            return math.nan if given.is_nan() else self.nearest(given)
        raise self.misfit(given, "a number")

    def from_json(self, parsed: Any) -> float:
        return self.read(parsed.strip()) if isinstance(parsed, str) else self._rounded(parsed)

    def to_json(self, value: float) -> str:
        return self.spell(value) if math.isfinite(value) else "null"

    def spell(self, value: float) -> str:
        return java_text(value)


class Single(Floating):
    def nearest(self, number: int | float | Decimal | str) -> float:
        double = super().nearest(number)
        if type(number) is not float and _is_halfway(double):
            # Rounding twice would forget on which side of the half the number was.
            side = Decimal(number).compare(Decimal.from_float(double))
            double = math.nextafter(double, math.inf * int(side)) if side else double
        return nearest_single(double)

    def spell(self, value: float) -> str:
        spellings = (f"{value:.{places}e}" for places in range(1, 9))
        shortest = (float(text) for text in spellings if self.nearest(text) == value)
        return java_text(next(shortest, value))


class Decimals(Number):
    name, code, column_type = "decimal", 0x06, columns.NUMERIC
    kinds = ("integer", "float")
    natural = True
    term = staticmethod(pack_number)

    def checked(self, value: Decimal) -> Decimal:
        _, digits, exponent = value.as_tuple()
        if not isinstance(exponent, int):
            raise Invalid(f"a decimal cannot be {value!s:.20}; a double can")
        if len(digits) > MAX_DIGITS:
            raise _too_long()
        if not -(1 << 31) < exponent <= 1 << 31:
            raise _too_far()
        return value or value.copy_abs()

    def encode(self, value: Decimal) -> bytes:
        scale = scale_of(value)
        return _INT.pack(scale) + VARINT.encode(int(value.scaleb(scale, EXACT)))

    def decode(self, raw: bytes) -> Decimal:
        if len(raw) < 5:
            raise self.malformed(raw, "at least 5")
        return Decimal(VARINT.decode(raw[4:])).scaleb(-_INT.unpack_from(raw)[0], EXACT)

    def read(self, text: str) -> Decimal:
        if not _DECIMAL.fullmatch(text):
            raise self.misspelled(text, "-1.50")
        return self.checked(read_decimal(text))

    def from_python(self, given: Any) -> Decimal:
        if isinstance(given, Decimal):
            return self.checked(Decimal(given))
        if isinstance(given, float):
            return self.checked(Decimal(float.__repr__(given)))
        if is_integer(given):
            return Decimal(VARINT.checked(given))
        raise self.misfit(given, "a number")

    def from_json(self, parsed: Any) -> Decimal:
        if isinstance(parsed, str):
            return self.read(parsed)
        exact = self.from_python(parsed)
        return exact if is_integer(parsed) else scaled_as_double(exact)


def scaled_as_double(exact: int | Decimal) -> Decimal:
    """Where Cassandra passes a number through a double, we take that scale but lose no digits."""
    passed = Decimal(DOUBLE.spell(float(exact)))
    return passed if passed == exact else Decimal(exact)


def read_integer(text: str) -> int:
    if len(text) < 20 and text.isdecimal() and text.isascii():
        return int(text)
    if not _INTEGER.fullmatch(text):
        raise Invalid(f"{text[:60]!r} is not an integer")
    if len(text.lstrip("+-0")) > MAX_DIGITS:
        raise _too_long()
    return int(Decimal(text))


def read_decimal(text: str) -> Decimal:
    """The text must be a number."""
    try:
        return Decimal(text, EXACT)
    except ArithmeticError:
        raise _too_far() from None


def scale_of(value: Decimal) -> int:
    return -int(value.as_tuple().exponent)


def _is_halfway(double: float) -> bool:
    """Whether it lies midway between two floats of 32 bits."""
    exponent = max(math.frexp(double)[1], -125)
    return math.isfinite(double) and math.ldexp(double, 25 - exponent) % 2 == 1


def _too_long() -> Invalid:
    return Invalid(f"a number may have {MAX_DIGITS:,} digits at most")


def _too_far() -> Invalid:
    return Invalid("the exponent of a number must fit in 32 bits")


TINYINT = Integer("tinyint", 0x14, ">b", columns.TINYINT)
SMALLINT = Integer("smallint", 0x13, ">h", columns.SMALLINT)
INT = Integer("int", 0x09, ">i", columns.INTEGER)
BIGINT = Integer("bigint", 0x02, ">q", columns.BIGINT)
COUNTER = Integer("counter", 0x05, ">q", columns.BIGINT)
VARINT = Varint()
FLOAT = Single("float", 0x08, _SINGLE, columns.FLOAT)
DOUBLE = Floating("double", 0x07, _DOUBLE, columns.DOUBLE)
DECIMAL = Decimals()
