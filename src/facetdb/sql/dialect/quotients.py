"""Division of decimals, which DuckDB does in floating point. These run on Arrow's 256-bit decimals.

A quotient has the digits that PostgreSQL gives it: at least 16 significant ones, in groups of four,
and no fewer places than an operand has. But a column has one scale, so the places stop at `PLACES`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.columns import MAX_PRECISION, NUMERIC
from facetdb.errors import QueryError
from facetdb.models.tables import spelling

PLACES = (20, 16)
"""A query in which a decimal overflows with the first is run again with the second."""
OVERFLOW = "numeric value out of range"

_WIDEST = 76
_SIGNIFICANT = 16
_SLACK = 1e-13
_EXACT = Context(prec=200, rounding=ROUND_HALF_UP)


def functions() -> Iterator[tuple[str, Callable[..., pa.Array], int]]:
    """Each one's name, the function, and the scale of its results."""
    for places in PLACES:
        yield f"facetdb_quotient_{places}", _of_two(_divide, places), places
        yield f"facetdb_product_{places}", _of_two(_multiply, places), places
        yield f"facetdb_number_{places}", _reader(places), places


def _of_two(
    calculate: Callable[[pa.Array, pa.Array, int], pa.Array], places: int
) -> Callable[..., pa.Array]:
    def function(one: pa.ChunkedArray, other: pa.ChunkedArray):  # type: ignore[no-untyped-def]
        if not len(one):  # Each row had a NULL, and DuckDB has left them all out.
            return pa.array([], pa.decimal128(MAX_PRECISION, places))
        try:
            result = calculate(one.combine_chunks(), other.combine_chunks(), places)
            return result.cast(pa.decimal128(MAX_PRECISION, places))
        except (pa.ArrowInvalid, ValueError):
            raise _overflow(places) from None

    function.__annotations__ = {}  # DuckDB then passes any types as they are.
    return function


def _reader(places: int) -> Callable[..., pa.Array]:
    read, unit = spelling.reader(NUMERIC), Decimal(f"1e-{places}")

    def function(texts: pa.ChunkedArray):  # type: ignore[no-untyped-def]
        numbers = [read(text, None) for text in texts.to_pylist()]  # type: ignore[arg-type]
        if any(number and number.adjusted() >= MAX_PRECISION - places for number in numbers):
            raise _overflow(places)
        rounded = [_EXACT.quantize(number, unit) for number in numbers]
        return pa.array(rounded, pa.decimal128(MAX_PRECISION, places))

    function.__annotations__ = {}
    return function


def _divide(one: pa.Array, other: pa.Array, places: int) -> pa.Array:
    sizes = _sizes(one), _sizes(other)
    if not sizes[1].all():
        raise QueryError("division by zero").coded("22012")
    least = min(max(_scale(one), _scale(other)), places)
    # Arrow cuts a quotient off after scale(one) + precision(other) - scale(other) + 1 places.
    divisor = _widened(other, sizes[1], places + _scale(other) - _scale(one))
    cut = pc.divide(_widened(one, sizes[0]), divisor)
    (weight, lead), (other_weight, other_lead) = map(_leading_groups, (one, other), sizes)
    groups = weight - other_weight - (lead <= other_lead)
    wanted = np.clip(_SIGNIFICANT - 4 * groups, least, places)
    cut = cut.cast(pa.decimal256(_WIDEST, cut.type.scale))
    first, *others = np.unique(wanted)
    result = _rounded(cut, first)
    for digits in others:
        result = pc.if_else(wanted == digits, _rounded(cut, digits), result)
    return result


def _multiply(one: pa.Array, other: pa.Array, places: int) -> pa.Array:
    product = pc.multiply(_widened(one, _sizes(one)), _widened(other, _sizes(other)))
    return _rounded(product.cast(pa.decimal256(_WIDEST, product.type.scale)), places)


def _rounded(numbers: pa.Array, places: int) -> pa.Array:
    return pc.round(numbers, int(places), "half_towards_infinity")


def _sizes(numbers: pa.Array) -> np.ndarray:
    return np.abs(numbers.cast(pa.float64(), safe=False).to_numpy())  # type: ignore[no-any-return]


def _scale(numbers: pa.Array) -> int:
    return getattr(numbers.type, "scale", 0)


def _widened(numbers: pa.Array, sizes: np.ndarray, at_least: int = 0) -> pa.Array:
    """With no more precision than these values need, as that of a result is the sum of two."""
    scale = _scale(numbers)
    digits = int(np.log10(max(sizes.max(), 1) * 1.001)) + 1 + scale
    wide = numbers.cast(pa.decimal256(MAX_PRECISION + 1, scale))
    return wide.cast(pa.decimal256(max(digits, at_least), scale))


def _leading_groups(numbers: pa.Array, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In base 10,000: the place of each number's first digit, and that digit."""
    sizes = sizes * (1 + _SLACK)  # A float may fall just short of the decimal.
    weights = np.floor(np.log10(np.where(sizes > 0, sizes, 1)) / 4).astype(int)
    leads, rests = np.divmod(sizes / 10.0 ** (4 * weights), 1)
    # A decimal of many digits may itself be just short, and no float can tell.
    is_long = sizes * 10.0 ** _scale(numbers) > 0.01 / _SLACK
    doubtful = np.flatnonzero(is_long & (rests < 2 * _SLACK * leads))
    for at, number in zip(doubtful, numbers.take(doubtful).to_pylist(), strict=True):
        weights[at] = weight = number.adjusted() // 4
        leads[at] = int(_EXACT.scaleb(number.copy_abs(), -4 * weight))
    return weights, leads


def _overflow(places: int) -> QueryError:
    return QueryError(
        f"{OVERFLOW}: a quotient, an average, or a float or text cast to NUMERIC, has "
        f"{MAX_PRECISION - places} digits before the point at most"
    ).coded("22003")


def unpadded(number: Decimal, cause: str) -> Decimal:
    """Without the zeros that only its column's scale put there."""
    whole, _, fraction = format(number, "f").partition(".")
    if cause != "quotient":
        return Decimal(f"{whole}.{fraction.rstrip('0')}")
    significant = len((whole + fraction).lstrip("-0"))
    while fraction.endswith("0000") and significant - 4 > _SIGNIFICANT:
        fraction, significant = fraction[:-4], significant - 4
    return Decimal(f"{whole}.{fraction}")
