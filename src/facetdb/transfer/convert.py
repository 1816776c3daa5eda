"""Turning a file's values, and its text, into values of a column type.

Nothing is rounded or cut: a value that would be raises `Misfit`. The one exception is a FLOAT or
DOUBLE that the user or the file asked for. A timestamp without a zone counts as UTC.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import INTEGER_BITS, VARCHAR, ColumnType
from facetdb.core.scalars import Duration, nearest_single
from facetdb.errors import QueryError
from facetdb.models.tables import spelling as sql_spelling
from facetdb.models.tables.cells import Misfit, fitter
from facetdb.transfer import spelling
from facetdb.transfer.options import ANY_DECIMAL, Reading
from facetdb.transfer.spelling import KINDS, matches
from facetdb.transfer.text import plain_json, plain_text

Convert = Callable[[Any], Any]

NUMERIC = {*INTEGER_BITS, "FLOAT", "DOUBLE", "DECIMAL", "NUMERIC"}
DATED = {"DATE", "TIMESTAMP", "TIMESTAMPTZ"}

_ANY_NUMBER = re.compile(f"{spelling.NUMBER}|{KINDS['nonfinite']}", re.ASCII)
_ISO = "|".join(KINDS[kind] for kind in ("date", "timestamp", "timestamptz"))
_ISO_MOMENT = re.compile(_ISO, re.ASCII)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?", re.ASCII)
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_READY = {**dict.fromkeys(INTEGER_BITS, int), "VARCHAR": str, "BOOLEAN": bool, "DECIMAL": Decimal}
"""For a type, the class whose values need only be checked."""
_VERBATIM = {"VARCHAR", "CHAR", "JSON"}
_FAILURES = (Misfit, ValueError, ArithmeticError, LookupError, RecursionError, QueryError)
_TOO_FINE = re.compile(r"\.\d{6}0*[1-9]")


class MisfitAt(Exception):
    """The value at a position of a column does not fit."""

    def __init__(self, position: int) -> None:
        self.position = position


class Converter:
    """Makes values of one type. Empty text is null in any type but VARCHAR and CHAR."""

    def __init__(self, kind: ColumnType, reading: Reading, *, asked: bool) -> None:
        """A type that was `asked` for may round to a double, and drops currency signs."""
        self.kind = kind
        self._reading = reading
        self._asked = asked
        self._fit: Convert = (lambda value: value) if kind == ANY_DECIMAL else fitter(kind)
        self._members = {n: Converter(member, reading, asked=asked) for n, member in kind.members}
        self._make = _MAKERS[kind.name]

    def cells(self, cells: pa.Array) -> list[Any]:
        """Convert a column of text, all at once if every cell has the usual spelling."""
        if self.kind == VARCHAR:
            return list(cells.to_pylist())
        if self.kind.name in NUMERIC:
            cells = spelling.undressed(cells) if self._asked else cells
            cells = spelling.standard_numbers(cells, self._reading.decimal)
        pattern, convert = _AT_ONCE.get(self.kind.name, (None, None))
        if self.kind.name == "DOUBLE" and not self._asked:
            pattern = rf"-?[\d.]{{1,{spelling.SAFE_DIGITS}}}"
        if convert and pattern and not matches(cells, pattern).false_count:
            try:
                return convert(self, cells)
            except _FAILURES:
                pass  # Going a value at a time finds the one that is at fault.
        return self.values(cells.to_pylist())

    def values(self, values: list[Any]) -> list[Any]:
        ready = set(map(type, values)) <= {_READY.get(self.kind.name), NoneType}
        convert, converted = self._fit if ready else self._value, list[Any]()
        try:
            for value in values:
                converted.append(None if value is None else convert(value))
        except _FAILURES:
            raise MisfitAt(len(converted)) from None
        return converted

    def _value(self, value: Any) -> Any:
        if type(value) is str and self.kind.name not in _VERBATIM:
            value = value.strip() or None
        made = None if value is None else self._make(self, value)
        return None if made is None else self._fit(made)

    def _integer(self, value: Any) -> int:
        if type(value) is int:
            return value
        number = self._decimal(value)
        if number != number.to_integral_value() or number.adjusted() > 20:
            raise Misfit
        return int(number)

    def _decimal(self, value: Any) -> Decimal:
        if isinstance(value, str) and _ANY_NUMBER.fullmatch(value):
            return Decimal(value)
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise Misfit
        return Decimal(repr(value) if isinstance(value, float) else value)

    def _real(self, value: Any) -> float:
        if isinstance(value, float) and self.kind.name == "DOUBLE":
            return float(value)
        number = self._decimal(value)
        nearest = float(number)
        if self.kind.name == "FLOAT":
            nearest = nearest_single(nearest)
        if number.is_finite() and number != Decimal(repr(nearest)):
            digits = len(bytes(number.as_tuple().digits).rstrip(b"\0"))
            kept = Decimal(f"{nearest:.{digits - 1}e}")
            if not kept.is_finite() or (kept != number and not self._asked):
                raise Misfit
        return nearest

    def _boolean(self, value: Any) -> bool:
        return _TRUTHS[plain_text(value).lower()]

    def _text(self, value: Any) -> str:
        return plain_text(value)

    def _blob(self, value: Any) -> bytes:
        if isinstance(value, str) and value[:2] in ("\\x", "0x"):
            return bytes.fromhex(value[2:])
        if not isinstance(value, bytes):
            raise Misfit
        return bytes(value)

    def _uuid(self, value: Any) -> Any:
        return UUID(value) if isinstance(value, str) else value

    def _time(self, value: Any) -> Any:
        if isinstance(value, str) and _CLOCK.fullmatch(value):
            spelling.check_fraction(value)
            return time.fromisoformat(value if value[2] == ":" else f"0{value}")
        return value

    def _zoned_time(self, value: Any) -> Any:
        """One without an offset counts as UTC, as a timestamp does."""
        return self._spelled(plain_text(value))

    def _interval(self, value: Any) -> Any:
        if isinstance(value, Duration):
            return value
        if isinstance(value, int | float | Decimal) or _ANY_NUMBER.fullmatch(plain_text(value)):
            raise Misfit  # It does not say its unit.
        return self._spelled(plain_text(value))

    def _spelled(self, text: str) -> Any:
        if _TOO_FINE.search(text):
            raise Misfit
        return sql_spelling.reader(self.kind)(text, UTC)

    def _json(self, value: Any) -> Any:
        """Text is taken to be JSON already."""
        text = value if isinstance(value, str) else plain_json(value)
        return sql_spelling.reader(self.kind)(text, UTC) if text.strip() else None

    def _moment(self, value: Any) -> datetime:
        if isinstance(value, datetime):
            return value
        text = plain_text(value)
        if not _ISO_MOMENT.fullmatch(text):
            formats = spelling.date_formats(self._reading.date_format)
            text = spelling.standard_date(text, formats) or ""
        return spelling.moment_of(text)

    def _timestamp(self, value: Any) -> datetime:
        moment = self._moment(value)
        if moment.utcoffset():
            raise Misfit
        return moment.replace(tzinfo=None)

    def _instant(self, value: Any) -> datetime:
        moment = self._moment(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _date(self, value: Any) -> date:
        moment = self._timestamp(value)
        if moment.time() != time():
            raise Misfit
        return moment.date()

    def _list(self, value: Any) -> list[Any]:
        return [self._members[""]._value(item) for item in _nested(value, list)]

    def _struct(self, value: Any) -> dict[str, Any]:
        fields = _nested(value, dict)
        if not fields.keys() <= self._members.keys():  # The keys of a MAP need not be text.
            fields = {plain_text(name): item for name, item in fields.items()}
        if not fields.keys() <= self._members.keys():
            raise Misfit
        return {name: member._value(fields.get(name)) for name, member in self._members.items()}

    def _map(self, value: Any) -> dict[Any, Any]:
        """From an object, or from Parquet's list of keys and values."""
        key, item = self._members.values()
        if type(value) is list:
            pairs = [tuple(_nested(pair, dict).values()) for pair in value]
        else:
            pairs = list(_nested(value, dict).items())
        made = {key._value(name): item._value(each) for name, each in pairs}
        if len(made) < len(pairs):
            raise Misfit
        return made


def _nested(value: Any, wanted: type) -> Any:
    value = json.loads(value, parse_float=Decimal) if isinstance(value, str) else value
    if not isinstance(value, wanted):
        raise Misfit
    return value


def _cast(converter: Converter, cells: pa.Array) -> list[Any]:
    return list(cells.cast(arrow_type(converter.kind)).to_pylist())


def _each(make: Convert) -> Callable[[Converter, pa.Array], list[Any]]:
    """Convert each distinct cell once: prices and dates repeat, and are slow to make."""

    def convert(converter: Converter, cells: pa.Array) -> list[Any]:
        coded, fit = pc.dictionary_encode(cells), converter._fit
        made = [fit(make(text)) for text in coded.dictionary.to_pylist()] + [None]
        return list(map(made.__getitem__, coded.indices.fill_null(-1).to_pylist()))

    return convert


_MAKERS: dict[str, Callable[[Converter, Any], Any]] = {
    **dict.fromkeys(INTEGER_BITS, Converter._integer),
    **dict.fromkeys(("DECIMAL", "NUMERIC"), Converter._decimal),
    **dict.fromkeys(("JSON", "JSONB"), Converter._json),
    "CHAR": Converter._text,
    "TIMETZ": Converter._zoned_time,
    "INTERVAL": Converter._interval,
    "MAP": Converter._map,
    "FLOAT": Converter._real,
    "DOUBLE": Converter._real,
    "BOOLEAN": Converter._boolean,
    "VARCHAR": Converter._text,
    "BLOB": Converter._blob,
    "UUID": Converter._uuid,
    "TIME": Converter._time,
    "DATE": Converter._date,
    "TIMESTAMP": Converter._timestamp,
    "TIMESTAMPTZ": Converter._instant,
    "LIST": Converter._list,
    "STRUCT": Converter._struct,
}

_AT_ONCE: dict[str, tuple[str, Callable[[Converter, pa.Array], list[Any]]]] = {
    **dict.fromkeys(INTEGER_BITS, (r"-?\d+", _cast)),
    "DOUBLE": (r"-?\d{1,40}(\.\d+)?([eE][-+]?\d\d?)?", _cast),
    "BOOLEAN": (KINDS["boolean"], _cast),
    **dict.fromkeys(("DECIMAL", "NUMERIC"), (spelling.NUMBER, _each(Decimal))),
    "DATE": (KINDS["date"], _each(date.fromisoformat)),
    "TIMESTAMP": (_ISO, _each(spelling.moment_of)),
    "TIMESTAMPTZ": (_ISO, _each(spelling.moment_of)),
}
"""For a type, the spelling that a whole column can be converted from in one step."""
