"""What the evaluator computes wrongly, as functions that a query calls. None is an error."""

from __future__ import annotations

import re
from decimal import ROUND_DOWN, Context, Decimal

import pyoxigraph as ox

from facetdb.models.rdf.sparql.spelling import XSD

_NUMBERS = [XSD + name for name in ("integer", "decimal", "float", "double")]
"""A result has the latest of its operands' types."""
_CONTEXT = Context(prec=80, rounding=ROUND_DOWN, traps=[])
_PLACES = Decimal("1e-18")
_GROUP = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|(\()(?!\?)", re.DOTALL)
_SPECIAL = re.compile(r"\\([\\$])|\$([0-9]{1,9})|[\\$]")


def product(operators: ox.Literal, *operands: object) -> ox.Literal | None:
    """A chain of * and /. The evaluator fails on 0 / 1.5, and rather than drop a 19th place."""
    numbers = [n for n in operands if isinstance(n, ox.Literal) and n.datatype.value in _NUMBERS]
    if len(numbers) < len(operands):
        return None
    value, rank = Decimal(1), 0
    for operator, number in zip("*" + operators.value, numbers, strict=True):
        rank = max(rank, _NUMBERS.index(number.datatype.value), int(operator == "/"))
        apply = _CONTEXT.multiply if operator == "*" else _CONTEXT.divide
        value = apply(value, _CONTEXT.create_decimal(number.value))
        if rank < 2:
            value = value.quantize(_PLACES, context=_CONTEXT)
            if not value.is_finite() or value.copy_abs() >= (10**20 if rank else 2**63):
                return None
    text = str(int(value)) if rank == 0 else f"{value:f}".replace("Infinity", "INF")
    return ox.Literal(text, datatype=ox.NamedNode(_NUMBERS[rank]))


def replacement(*arguments: object) -> ox.Literal | None:
    """REPLACE's third argument in the evaluator's syntax, given its second, third and fourth.

    The evaluator would take $1_ for a group's name, and knows no backslashes.
    """
    texts = [each.value for each in arguments if isinstance(each, ox.Literal)]
    if len(texts) < len(arguments):
        return None
    pattern, text, flags = texts
    if "q" in flags:
        return ox.Literal(text.replace("$", "$$"))
    groups = _GROUP.findall(pattern).count("(")

    def respelled(found: re.Match[str]) -> str:
        if not (digits := found[2]):
            return found[1].replace("$", "$$")
        while int(digits) > max(groups, 9):
            digits = digits[:-1]
        return f"${{{int(digits)}}}{found[2][len(digits) :]}"

    if any(found.lastindex is None for found in _SPECIAL.finditer(text)):
        return None
    return ox.Literal(_SPECIAL.sub(respelled, text))
