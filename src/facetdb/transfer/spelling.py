"""How values are spelled in text: which kind a cell is, and its standard spelling.

Patterns are in the syntax that Python and Arrow share, and match a whole cell.
"""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

SAFE_DIGITS = 15
"""A double keeps any number of this many digits."""
MONEY_PLACES = 10
"""Prices and rates have no more. Two DECIMALs with many more overflow when they are multiplied."""
BSON_DIGITS = 34
"""As many as a decimal in a document can have."""

_WHOLE = r"(0|[1-9]\d*)"
_GAP = "[\u00a0\u202f]"
_AMOUNT = rf"(\d(?:[\d.,]|{_GAP})*)"
_CURRENCY = "[$€£¥]"
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
_LOCAL_CLOCK = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)?( [AaPp][Mm])?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = "(0?[1-9]|[12][0-9]|3[01])"
_YEAR = r"[12]\d\d\d"

NUMBER = r"[-+]?(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d{1,4})?"
"""What a column that is known to be numeric accepts."""

KINDS = {
    "integer": rf"-?{_WHOLE}",
    "fixed": rf"[-+]?{_WHOLE}?\.\d+",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}",
    "timestamptz": rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}{_ZONE}",
    "boolean": "(?i:true|false)",
    "time": r"\d\d:\d\d:\d\d(\.\d+)?",
    # Not 2310009E13, which is far more often a code.
    "float": rf"[-+]?((\d|{_WHOLE}?\.\d+)[eE][-+]?|[1-9]\d+[eE][-+])\d{{1,3}}",
    "nonfinite": "[-+]?(inf|Inf|Infinity)|NaN|nan",
    "local number": (
        rf"[-+]?({_WHOLE},\d+([eE][-+]?\d+)?|[1-9]\d?\d?("
        rf"(,\d\d\d)+(\.\d+)?|(\.\d\d\d)+(,\d+)?|({_GAP}\d\d\d)+([.,]\d+)?|( \d\d\d)+[.,]\d+))"
    ),
    "local date": (
        rf"({_DAY}/{_DAY}/({_YEAR}|\d\d)|{_DAY}(\.{_DAY}\.|-{_DAY}-){_YEAR}|"
        rf"[0-3]\d\.[01]\d\.\d\d|{_YEAR}/\d\d?/{_DAY}|{_DAY}[- ]{_MONTH}[- ]({_YEAR}|\d\d)|"
        rf"{_MONTH} {_DAY}, {_YEAR}){_LOCAL_CLOCK}"
    ),
    # Text, but worth a word when the column was meant to be numeric: 01581, $5, (3), 12%.
    "dressed": rf"[-+(]?({_CURRENCY} ?[-(]?)?{_AMOUNT} ?(%|{_CURRENCY})?[-)]?",
}
"""The first pattern that matches gives the kind. Any other cell is "text"."""

_NOT_TEXT = rf"^([-+(.\d\x{{2212}}$€£¥]|(?i:true$|false$|nan$|inf)|{_MONTH} \d)"
_UNDRESSING = [
    (rf"^([-+(]?){_CURRENCY} ?([-(]?\d)", r"\1\2"),
    (rf"(\d)(?: |{_GAP})?{_CURRENCY}([-)]?)$", r"\1\2"),
    (rf"^\({_AMOUNT}\)$", r"-\1"),
    (rf"^{_AMOUNT}-$", r"-\1"),
    (r"^\+(\d)", r"\1"),
    (r"^(-?)0+(\d)", r"\1\2"),
]
THOUSANDS_OR_FRACTION = r"-?[1-9]\d?\d?\.\d\d\d"

_CLEAR_DATES = ("%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
"""Spellings besides ISO 8601 that can be read in only one way."""
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_BELOW_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]")


def matches(cells: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def classify(cells: pa.Array) -> Iterator[tuple[str, pa.BooleanArray]]:
    """Each kind that occurs among cells, none of them null, with a mask of where."""
    left = pc.match_substring_regex(cells, _NOT_TEXT)
    text = pc.invert(left)
    for kind, pattern in KINDS.items():
        if not left.true_count:
            break
        if left.true_count == len(cells):
            found = matches(cells, pattern)
        else:
            found = pc.replace_with_mask(left, left, matches(cells.filter(left), pattern))
        if found.true_count:
            yield kind, found
            left = pc.and_not(left, found)
    if (text := pc.or_(text, left)).true_count:
        yield "text", text


def undressed(cells: pa.Array) -> pa.Array:
    """Take from amounts what accounts put around them: $5, 5 €, (5), 5-, +5 and 005."""
    if matches(cells, rf"-?{_WHOLE}(\.\d+)?").false_count:
        for pattern, replacement in _UNDRESSING:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def is_amount(text: str) -> bool:
    """Whether `undressed` leaves a number, under one decimal mark or the other."""
    bare = undressed(pa.array([text]))
    return bool(matches(bare, f"{NUMBER}|{KINDS['local number']}").true_count)


def standard_numbers(cells: pa.Array, mark: str | None) -> pa.Array:
    """Respell numbers with a plain minus, a point for `mark`, and nothing between thousands.

    A number spelled in the other convention comes out as one that has no kind but "local number".
    """
    if pc.starts_with(cells, "\u2212").true_count:
        cells = pc.replace_substring_regex(cells, "^\u2212", "-")
    if mark is None:
        return cells
    point, group = re.escape(mark), "," if mark == "." else r"\."
    fraction = rf"{point}\d+"
    ours = matches(
        cells,
        rf"[-+]?(\d*{fraction}([eE][-+]?\d+)?|[1-9]\d?\d?("
        rf"(({group}|{_GAP})\d\d\d)+({fraction})?|( \d\d\d)+{fraction}))",
    )
    plain = pc.replace_substring_regex(cells, f"{group}|{_GAP}| ", "")
    if mark == ",":
        plain = pc.replace_substring(plain, ",", ".")
        cells = pc.if_else(matches(cells, NUMBER), pc.replace_substring(cells, ".", ","), cells)
    return pc.if_else(ours, plain, cells)


def standard_dates(cells: pa.Array, formats: Sequence[str]) -> pa.Array:
    """Respell in ISO 8601 the cells that one of `formats` reads, or that need none."""
    distinct = pc.unique(cells)
    known = date_formats(formats)
    spelled = [text and (standard_date(text, known) or text) for text in distinct.to_pylist()]
    return pa.array(spelled, pa.string()).take(pc.index_in(cells, distinct))


def date_formats(given: Sequence[str]) -> tuple[str, ...]:
    return (*given, *_CLEAR_DATES)


@lru_cache(maxsize=1 << 14)
def standard_date(text: str, formats: tuple[str, ...]) -> str | None:
    """A format without a time also reads a date that is followed by one."""
    for pattern in formats:
        timed = re.search("%[HIXc]", pattern)
        for clock in _CLOCKS[1:] if ":" in text and not timed else _CLOCKS[:1]:
            try:
                moment = datetime.strptime(text, pattern + clock)
            except ValueError:
                continue
            return moment.isoformat() if timed or clock else moment.date().isoformat()
    return None


def formats_reading(text: str) -> list[str]:
    """The values of --date-format under which a "local date" is a date."""
    mark = next(char for char in text if not char.isalnum())
    orders = [("%d", "%m"), ("%m", "%d"), ("%d", "%b")]
    patterns = [mark.join((*order, year)) for order in orders for year in ("%Y", "%y")]
    return [pattern for pattern in patterns if standard_date(text, (pattern,))]


def moment_of(text: str) -> datetime:
    """Read ISO 8601. Raises `ValueError` rather than drop digits."""
    check_fraction(text)
    return datetime.fromisoformat(text.replace("UTC", "Z"))


def check_fraction(text: str) -> None:
    if _BELOW_MICROSECONDS.search(text):
        raise ValueError("finer than a microsecond")


def double_keeps(number: str) -> bool:
    """Whether the nearest double is written with the same digits, but for trailing zeros.

    Many programs print a double with 16 or 17 digits where fewer would do. That counts too, unless
    the number could be money.
    """
    nearest, exact = float(number), Decimal(number)
    if not math.isfinite(nearest):
        return False
    return Decimal(repr(nearest)) == exact or (
        -int(exact.as_tuple().exponent) > MONEY_PLACES
        and exact in (Decimal(f"{nearest:.16g}"), Decimal(f"{nearest:.17g}"))
    )
