"""The JSON within a column's values, which is stored as text, for those who want it as values."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from facetdb.core.columns import MAX_PRECISION, ColumnType


class JsonText(str):
    """A parameter that its client declared to be JSON."""

    __slots__ = ()


def holds_json(kind: ColumnType) -> bool:
    return kind.name in ("JSON", "JSONB") or any(holds_json(each) for _, each in kind.members)


def within_json(kind: ColumnType, value: Any, change: Callable[[Any], Any]) -> Any:
    """A value, with `change` made to each part whose type is JSON or JSONB."""
    if value is not None and kind.name in ("JSON", "JSONB"):
        return change(value)
    if kind.name == "LIST" and type(value) is list:
        return [within_json(kind.element, item, change) for item in value]
    if kind.name == "MAP" and type(value) is dict:
        return {key: within_json(kind.members[1][1], item, change) for key, item in value.items()}
    if kind.name == "STRUCT" and type(value) is dict:
        return value | {
            n: within_json(each, value[n], change) for n, each in kind.members if n in value
        }
    return value


def parsed(value: Any, kind: ColumnType) -> Any:
    """With the values that its JSON spells. No number is rounded."""
    return within_json(kind, value, _DECODER.decode)


def float_if_exact(number: Decimal) -> Decimal | float:
    """One with more digits than a float has stays as it is."""
    nearest = float(number)
    return nearest if Decimal(repr(nearest)) == number else number


_DECODER = json.JSONDecoder(
    parse_float=lambda text: float_if_exact(Decimal(text)),
    parse_int=lambda text: int(text) if len(text) <= MAX_PRECISION else Decimal(text),
)
