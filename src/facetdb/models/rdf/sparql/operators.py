"""The operators and casts for which the evaluator gives an error where SPARQL has a value.

Each is known by its *form*, which is its text with {} for each operand. None is an error. A number
is *huge* if it is past the evaluator's 64 bits or 18 places, so that it takes it for no number.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

import pyoxigraph as ox

from facetdb.models.rdf.sparql import spelling
from facetdb.models.rdf.sparql.spelling import XSD

MAX_DIGITS = 1000
TRUTH, ORDER = "IF({}, true, false)", "COALESCE({})"

_TYPES = [XSD + name for name in ("integer", "decimal", "float", "double")]
"""By rank. A result has the latest of its operands' types."""
_INTEGERS = "long int short byte unsignedLong unsignedInt unsignedShort unsignedByte "
_INTEGERS += "positiveInteger negativeInteger nonPositiveInteger nonNegativeInteger"
_RANKS = {XSD + name: 0 for name in _INTEGERS.split()} | {n: at for at, n in enumerate(_TYPES)}
_DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_FLOAT = f"{_DECIMAL}(?:[eE][+-]?[0-9]{{1,9}})?|[+-]?INF|NaN"
_SPELLINGS = [re.compile(each) for each in ("[+-]?[0-9]+", _DECIMAL, _FLOAT, _FLOAT)]
_LONG = re.compile(r'"([0-9.+-]{19,})"\^\^<(.*)>')
_EXACT = Context(prec=2 * MAX_DIGITS + 40, rounding=ROUND_DOWN, traps=[])
_ARITHMETIC = {"+": _EXACT.add, "-": _EXACT.subtract, "*": _EXACT.multiply, "/": _EXACT.divide}
_BOOLEAN = XSD + "boolean"
_COMPLEMENT = str.maketrans("0123456789", "9876543210")


class Number(NamedTuple):
    value: Decimal
    rank: int

    @property
    def places(self) -> int:
        return len(f"{self.value:f}".partition(".")[2].rstrip("0"))

    @property
    def is_huge(self) -> bool:
        if self.rank == 0:
            return not -(2**63) <= self.value < 2**63
        return self.rank == 1 and (self.value.copy_abs() >= 10**20 or self.places > 18)


def _read(text: str, datatype: str) -> Number | None:
    if (rank := _RANKS.get(datatype)) is None or not _SPELLINGS[rank].fullmatch(text):
        return None
    if rank < 2 and len(text.lstrip("+-").replace(".", "")) > MAX_DIGITS:
        raise OverflowError
    return Number(Decimal(text if rank < 2 else float(text)), rank)


def _number(term: object) -> Number | None:
    return _read(term.value, term.datatype.value) if isinstance(term, ox.Literal) else None


def _literal(value: Decimal, rank: int) -> ox.Literal | None:
    if rank >= 2:
        text = repr(float(value)).replace("inf", "INF").replace("nan", "NaN")
    elif not value.is_finite():
        return None
    else:
        text = f"{_EXACT.normalize(value):f}" if value else "0"
        _read(text, _TYPES[rank])
    return ox.Literal(text, datatype=ox.NamedNode(_TYPES[rank]))


def is_huge(term: str) -> bool:
    if not (found := _LONG.match(term)):
        return False
    try:
        return (number := _read(found[1], found[2])) is not None and number.is_huge
    except OverflowError:
        return True


def _folded(signs: list[str], numbers: list[Number | None]) -> ox.Literal | None:
    """A product or a quotient keeps 18 places, or as many as an operand has."""
    if (total := numbers[0]) is None:
        return None
    for sign, number in zip(signs, numbers[1:], strict=True):
        if number is None:
            return None
        value = _ARITHMETIC[sign](total.value, number.value)
        rank = max(total.rank, number.rank, int(sign == "/"))
        if rank < 2 and not value.is_finite():
            return None
        if rank < 2 and value and value.adjusted() >= MAX_DIGITS:
            raise OverflowError
        if rank == 1 and sign in "*/":
            last = Decimal(f"1e-{max(18, total.places, number.places)}")
            value = value.quantize(last, context=_EXACT)
        total = Number(value, rank)
    return _literal(*total)


def _compared(test: Callable[[Any, Any], bool], *terms: object) -> bool | None:
    one, two = map(_number, terms)
    if one and two:
        kind: Any = Decimal if max(one.rank, two.rank) < 2 else float
        return test(kind(one.value), kind(two.value))
    truths = [t.value for t in terms if isinstance(t, ox.Literal) and t.datatype.value == _BOOLEAN]
    is_valid = len(truths) == 2 and {*truths} <= {"false", "true"}
    return test(*truths) if is_valid else None


def _within(term: object, *listed: object) -> bool | None:
    found = {_compared(operator.eq, term, it) for it in listed if isinstance(it, ox.Literal)}
    return True if True in found else None if None in found or not _number(term) else False


def _truth(term: object) -> bool | None:
    """A number or a boolean that is ill-formed is false."""
    if not isinstance(term, ox.Literal):
        return None
    if term.language:
        return bool(term.value)
    if number := _number(term):
        return bool(number.value) and not number.value.is_nan()
    if term.datatype.value in (*_RANKS, _BOOLEAN):
        return term.datatype.value == _BOOLEAN and term.value == "true"
    return None


def _applied(change: Callable[[Decimal], Decimal], term: object) -> ox.Literal | None:
    return _literal(change(number.value), number.rank) if (number := _number(term)) else None


def _rounded(value: Decimal) -> Decimal:
    return _EXACT.add(value, Decimal("0.5")).to_integral_value(ROUND_FLOOR)


def _cast(datatype: str, term: object) -> Any:
    rank = _RANKS.get(datatype)
    if isinstance(term, ox.Literal) and term.datatype.value == XSD + "string":
        text = term.value.strip(" \t\r\n")
        if rank is None:
            return None if text == term.value else _native(f"<{datatype}>({{}})", ox.Literal(text))
        number = _read(text, datatype)
    else:
        number = _number(term)
    if number is None or rank is None:
        return _truth(term) if number and datatype == _BOOLEAN else None
    return _literal(number.value if rank else number.value.to_integral_value(ROUND_DOWN), rank)


def _sortable(term: object) -> Any:
    """For a number, text that sorts as it does."""
    if (number := _number(term)) is None:
        return term
    if not (value := number.value) or value.is_nan():
        return ox.Literal(" 1" if not value else " 3")
    digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
    size = "9" if value.is_infinite() else f"{value.adjusted() + 5000}{digits}"
    return ox.Literal(f" 2{size}" if value > 0 else f" 0{size.translate(_COMPLEMENT)}~")


_FORMS: dict[str, Callable[..., Any]] = {
    TRUTH: _truth,
    ORDER: _sortable,
    "ISNUMERIC({})": lambda term: _number(term) is not None,
    "+{}": partial(_applied, _EXACT.plus),
    "-{}": partial(_applied, _EXACT.minus),
    "ABS({})": partial(_applied, _EXACT.abs),
    "CEIL({})": partial(_applied, lambda value: value.to_integral_value(ROUND_CEILING)),
    "FLOOR({})": partial(_applied, lambda value: value.to_integral_value(ROUND_FLOOR)),
    "ROUND({})": partial(_applied, _rounded),
    "{} = {}": partial(_compared, operator.eq),
    "{} != {}": partial(_compared, operator.ne),
    "{} < {}": partial(_compared, operator.lt),
    "{} > {}": partial(_compared, operator.gt),
    "{} <= {}": partial(_compared, operator.le),
    "{} >= {}": partial(_compared, operator.ge),
}


def mended(form: ox.Literal, *operands: object) -> Any:
    """Raises OverflowError for a number of more than `MAX_DIGITS`."""
    if (text := form.value) in _FORMS:
        found = _FORMS[text](*operands)
    elif text[0] == "<":
        found = _cast(text[1 : text.index(">")], *operands)
    elif " IN " in text:
        found = _within(*operands)
    else:
        found = _folded(text.split()[1::2], list(map(_number, operands)))
    return ox.Literal(found) if isinstance(found, bool) else found


def whole(form: ox.Literal, *operands: object) -> Any:
    """For a query that has not tried the evaluator's own."""
    return mended(form, *operands) or _native(form.value, *operands)


def _native(form: str, *operands: object) -> Any:
    text = form.format(*(f"<n:>({at})" for at in range(len(operands))))
    given: Any = {ox.NamedNode("n:"): lambda at: operands[int(at.value)]}
    rows: Any = ox.Store().query(f"SELECT ({text} AS ?it) {{}}", custom_functions=given)
    return next(rows)[0]


def aggregate(name: ox.Literal, lines: ox.Literal, extreme: object = None) -> Any:
    """Each line is a datatype and a text. MIN and MAX are also given the evaluator's choice."""
    pairs = (line.split(" ") for line in lines.value.replace("%2B", "+").split("\n") if line)
    numbers = [_read(text, datatype.removeprefix(spelling.MARK)) for datatype, text in pairs]
    if name.value in ("SUM", "AVG"):
        count = [Number(Decimal(len(numbers) or 1), 0)] * (name.value == "AVG")
        signs = ["+"] * len(numbers) + ["/"] * len(count)
        return _folded(signs, [Number(Decimal(0), 0), *numbers, *count])
    ordered = [each for each in numbers if each and not each.value.is_nan()]
    if not (isinstance(extreme, ox.Literal) and any(each.is_huge for each in ordered)):
        return extreme
    return _literal(*(min if name.value == "MIN" else max)(ordered))
