"""Between terms and Python's values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyoxigraph as ox

from facetdb.errors import Error, InvalidArgument, Unsupported
from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql.answers import stored
from facetdb.models.rdf.sparql.spelling import XSD
from facetdb.models.rdf.sparql.syntax.tokens import Cursor

_DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6}0*)?(?:Z|[+-][0-9]{2}:[0-9]{2})?"
_READERS: dict[str | None, tuple[re.Pattern[str], Any]] = {
    XSD + name: (re.compile(form), read)
    for names, form, read in [
        ("integer long int short byte nonNegativeInteger positiveInteger", "[+-]?[0-9]+", int),
        ("nonPositiveInteger negativeInteger", "[+-]?[0-9]+", int),
        ("unsignedLong unsignedInt unsignedShort unsignedByte", "[+-]?[0-9]+", int),
        ("decimal", _DECIMAL, Decimal),
        ("double float", f"{_DECIMAL}(?:[eE][+-]?[0-9]+)?|[+-]?INF|NaN", float),
        ("boolean", "true|false|1|0", ("true", "1").__contains__),
        ("date", _DATE, date.fromisoformat),
        ("time", _TIME, time.fromisoformat),
        ("dateTime dateTimeStamp", f"{_DATE}T{_TIME}", datetime.fromisoformat),
    ]
    for name in names.split()
}
_WRITERS: list[tuple[Any, str, Callable[[Any], str]]] = [
    (str, "string", str),
    (bool, "boolean", lambda value: str(value).lower()),
    (int, "integer", lambda value: f"{value:d}"),
    (float, "double", lambda v: repr(float(v)).replace("inf", "INF").replace("nan", "NaN")),
    (Decimal, "decimal", lambda value: f"{value:f}"),
    (datetime, "dateTime", lambda value: value.isoformat().replace("+00:00", "Z")),
    (date, "date", date.isoformat),
    (time, "time", lambda value: value.isoformat().replace("+00:00", "Z")),
]


def plain(cells: list[str]) -> list[Any]:
    """A column of an `Answer`. The commonest terms are converted in line."""
    return [
        cell[1:-1]
        if (cell[-1:] == '"' and "\\" not in cell) or (cell[:1] == "<" and cell[1] != "<")
        else int(cell)
        if cell.isdigit() and len(cell) < 100
        else _plain(cell)
        for cell in cells
    ]


def _plain(cell: str) -> Any:
    """A literal that Python has no exact value for is its text."""
    if (term := stored(cell)) is None:
        return None
    _, text, datatype, _ = terms.parts(term)
    if (reader := _READERS.get(datatype)) and reader[0].fullmatch(text):
        with suppress(ValueError):
            return reader[1](text)
    return text


def parameters(given: Mapping[str, Any] | None) -> dict[str, str]:
    """As terms."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InvalidArgument("the parameters of SPARQL are a dict, by the names of variables")
    return {name.lstrip("?$"): _term(name, value) for name, value in given.items()}


def _term(name: str, value: Any) -> str:
    """Whatever it is, it is read again as exactly one term."""
    try:
        text = _spelled(value)
        if text.startswith("_:"):
            raise Unsupported(f"the parameter {name} is a blank node; match it by its properties")
        cursor = Cursor(text, {})
        term = cursor.term()
        cursor.expect("end")
    except Unsupported:
        raise
    except (Error, ValueError):
        term = "?"
    if term[0] == "?":
        said = "text, a number, a truth, a date or time, or a term of pyoxigraph or rdflib"
        raise InvalidArgument(f"the parameter {name} is not valid as {said}")
    return term


def _spelled(value: Any) -> str:
    if isinstance(value, ox.NamedNode | ox.Literal | ox.BlankNode):
        return str(value)
    if hasattr(value, "n3"):  # rdflib's terms are also strings.
        return f"<{value}>" if type(value).__name__ == "URIRef" else str(value.n3())
    for kind, datatype, write in _WRITERS:
        if isinstance(value, kind):
            return str(ox.Literal(write(value), datatype=ox.NamedNode(XSD + datatype)))
    raise ValueError
