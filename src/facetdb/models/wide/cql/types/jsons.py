"""JSON text, as Cassandra reads and writes it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.numbers import read_decimal, read_integer

_ESCAPES = {code: f"\\u{code:04X}" for code in range(32)} | {
    ord(plain): "\\" + letter for plain, letter in zip('"\\\b\t\n\f\r', '"\\btnfr', strict=True)
}
_SPECIAL = re.compile(r'["\\\x00-\x1f]')


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} must be in quotes")


_DECODER = json.JSONDecoder(
    parse_float=read_decimal, parse_int=read_integer, parse_constant=_refuse
)


def parse_json(text: str) -> Any:
    """What `Type.from_json` takes. A fraction is a Decimal, and null is None."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise Invalid("the JSON is nested too deeply") from None
    except ValueError as error:
        raise Invalid(f"the text is not valid JSON: {error}") from None


def json_string(value: str) -> str:
    return f'"{value.translate(_ESCAPES) if _SPECIAL.search(value) else value}"'


def json_key(name: str) -> str:
    """The key for a column or a field. A name that has case keeps it by quotes of its own."""
    return json_string(name if name == name.lower() else f'"{name}"')


def json_object(members: Iterable[tuple[str, str]]) -> str:
    """From keys and values that are JSON already."""
    return "{" + ", ".join([f"{key}: {value}" for key, value in members]) + "}"


def by_name(parsed: dict[str, Any]) -> dict[str, Any]:
    """An object's members under the names of columns or fields: the inverse of `json_key`."""
    return {
        key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key.lower(): value
        for key, value in parsed.items()
    }
