"""What any value becomes when it is assigned to a column, by PostgreSQL's rules.

Every write through SQL passes here, whether DuckDB or a formula computed the value. A number is
rounded to its column's scale, and text is read as the type's own spelling. All else that does not
fit is an error.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import cache
from typing import Any
from uuid import UUID

from facetdb.core import columns
from facetdb.core.columns import CLOCKS, INTEGER_BITS, MAX_PRECISION, ColumnType
from facetdb.core.jsoncells import holds_json
from facetdb.core.scalars import Duration, in_nanoseconds, nearest_single
from facetdb.errors import QueryError
from facetdb.models.tables import spelling
from facetdb.models.tables.cells import Misfit, fitter, shown

Cast = Callable[[Any, tzinfo], Any]
"""It never sees None. The zone is that of times which have none of their own."""

_NUMBERS = (int, float, Decimal)
_TYPES_OF = {
    bool: columns.BOOLEAN,
    int: columns.BIGINT,
    float: columns.DOUBLE,
    Decimal: columns.NUMERIC,
    str: columns.VARCHAR,
    bytes: columns.BLOB,
    date: columns.DATE,
    time: columns.TIME,
    datetime: columns.TIMESTAMP,
    timedelta: columns.INTERVAL,
    Duration: columns.INTERVAL,
    UUID: columns.UUID,
}


def type_of(value: Any) -> ColumnType | None:
    """The type of a value that is not nested."""
    kind = _TYPES_OF.get(type(value))
    return ColumnType(f"{kind.name}TZ") if kind and getattr(value, "tzinfo", None) else kind


def spelled(kind: ColumnType) -> Cast:
    """Reads text as a value of the type, however long or fine it is."""
    return spelling.reader(kind)


@cache
def assigner(kind: ColumnType) -> Cast:
    fit = fitter(kind)
    convert = _CONVERTERS[kind.name](kind)
    read = None if kind.name in ("CHAR", "VARCHAR") else spelling.reader(kind)
    unread = holds_json(kind)

    def assign(value: Any, zone: tzinfo) -> Any:
        if not unread:
            try:
                return fit(value)
            except Misfit:
                pass
        value = _plain(value)
        if read is not None and type(value) is str:
            value = read(value, zone)
        try:
            return fit(convert(value, zone))
        except (Misfit, OverflowError, InvalidOperation):
            raise _out_of_range(value, kind) from None

    return assign


def loosely(kind: ColumnType) -> Cast:
    """`assigner`, without the type's length or scale: for a parameter that is only compared."""
    loose = {"DECIMAL": columns.NUMERIC, "CHAR": columns.VARCHAR}.get(kind.name)
    return assigner(loose or kind._replace(size=0, scale=0))


@cache
def explicit(kind: ColumnType) -> Cast:
    """A CAST, which also cuts text short. It raises `Misfit` for what only a CAST would allow."""
    texts = kind.name in ("CHAR", "VARCHAR")
    assign = assigner(columns.VARCHAR if texts else kind)

    def cast(value: Any, zone: tzinfo) -> Any:
        if type(value) is not str and (texts or type(value) is float) and kind.name != "DOUBLE":
            raise Misfit
        try:
            value = assign(value, zone)
        except QueryError as error:
            raise Misfit if error.sqlstate == "42804" else error from None
        value = value[: kind.size] if texts and kind.size else value
        return value.rstrip(" ") if kind.name == "CHAR" else value

    return cast


def _plain(value: Any) -> Any:
    """Python's own type for a subclass, as an enum or a number from NumPy is."""
    if type(value) in _TYPES_OF or isinstance(value, list | tuple | dict):
        return value
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, bytearray | memoryview | bytes):
        return bytes(value)
    if isinstance(value, str):
        return str.__str__(value)[:]
    for plain in (int, float):
        if isinstance(value, plain):
            return plain(value)
    if type(value).__name__ == "ObjectId":
        return str(value)
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value


def _mismatch(value: Any, kind: ColumnType) -> QueryError:
    given = type_of(value) or type(value).__name__
    return QueryError(f"{shown(value)} is of type {given}, not {kind}").coded("42804")


def _out_of_range(value: Any, kind: ColumnType) -> QueryError:
    limit = f", which has {MAX_PRECISION} digits at most" * (kind.name == "NUMERIC")
    error = QueryError(f"{shown(value)} is out of range for {kind}{limit}")
    return error.coded("22008" if kind.name in (*CLOCKS, "DATE", "INTERVAL") else "22003")


def _as_it_is(wanted: type) -> Callable[[ColumnType], Cast]:
    def make(kind: ColumnType) -> Cast:
        def convert(value: Any, zone: tzinfo) -> Any:
            if type(value) is not wanted:
                raise _mismatch(value, kind)
            return value

        return convert

    return make


def _number(value: Any, kind: ColumnType) -> Decimal:
    if type(value) not in _NUMBERS:
        raise _mismatch(value, kind)
    number = Decimal(f"{value:.15g}" if type(value) is float else value)
    if not number.is_finite() or number.adjusted() > 400:
        raise Misfit
    return number


def _integer(kind: ColumnType) -> Cast:
    def convert(value: Any, zone: tzinfo) -> int:
        if type(value) is float and math.isfinite(value):
            return round(value)
        return int(_number(value, kind).to_integral_value(ROUND_HALF_UP))

    return convert


def _decimal(kind: ColumnType) -> Cast:
    if kind.name == "NUMERIC":
        return lambda value, _: _number(value, kind)
    quantize = Context(prec=kind.size, rounding=ROUND_HALF_UP, traps=[InvalidOperation]).quantize
    unit = Decimal(f"1e-{kind.scale}")
    return lambda value, _: quantize(_number(value, kind), unit)


def _real(kind: ColumnType) -> Cast:
    def convert(value: Any, zone: tzinfo) -> float:
        if type(value) not in _NUMBERS:
            raise _mismatch(value, kind)
        number = float(value)
        if kind.name == "FLOAT":
            number = nearest_single(number)
        if number != value and (math.isinf(number) or not number):
            raise Misfit
        return number

    return convert


def _text(kind: ColumnType) -> Cast:
    def convert(value: Any, zone: tzinfo) -> str:
        if type(value) is bool:
            text = str(value).lower()
        elif own := type_of(value):
            text = spelling.writer(own)(value, zone)
        elif isinstance(value, list | dict):
            text = spelling.json_text(value)
        else:
            raise _mismatch(value, kind)
        if kind.size and len(text.rstrip(" ")) > kind.size:
            raise QueryError(f"{shown(text)} is too long for {kind}").coded("22001")
        return text.rstrip(" ") if kind.name == "CHAR" else text[: kind.size or None]

    return convert


def _json(kind: ColumnType) -> Cast:
    read = spelling.reader(kind)

    def convert(value: Any, zone: tzinfo) -> str:
        if not isinstance(value, str | list | tuple | dict):
            raise _mismatch(value, kind)
        return value if isinstance(value, str) else read(spelling.json_text(value), zone)

    return convert


def _moment(kind: ColumnType) -> Cast:
    name, step = kind.name, 10 ** (6 - kind.scale) if kind.size else 1

    def convert(value: Any, zone: tzinfo) -> Any:
        clock = name in ("TIME", "TIMETZ")
        if type(value) is not datetime and type(value) is not (time if clock else date):
            raise _mismatch(value, kind)
        if type(value) is date:
            value = datetime.combine(value, time())
        elif type(value) is time:
            value = datetime.combine(date.today(), value)
        elif isinstance(value, datetime) and value.tzinfo is not None:
            value = value.astimezone(zone)
        if name.endswith("TZ"):
            value = value.replace(tzinfo=value.tzinfo or zone)
            value = value.astimezone(timezone(value.utcoffset()) if clock else UTC)
        else:
            value = value.replace(tzinfo=None)
        rounded = value + timedelta(microseconds=_to_nearest(value.microsecond, step))
        if clock and rounded.day != value.day:
            raise Misfit
        return rounded.timetz() if clock else rounded.date() if name == "DATE" else rounded

    return convert


def _to_nearest(number: int, step: int) -> int:
    """What to add, to reach the nearest multiple of `step`."""
    return (number + step // 2) // step * step - number


def _interval(kind: ColumnType) -> Cast:
    def convert(value: Any, zone: tzinfo) -> Duration:
        if type(value) not in (timedelta, Duration):
            raise _mismatch(value, kind)
        return as_duration(value) if type(value) is timedelta else value

    return convert


def as_duration(span: timedelta) -> Duration:
    """With days and a time of the same sign."""
    whole = timedelta(days=abs(span).days) * (-1 if span < timedelta() else 1)
    return Duration(0, whole.days, in_nanoseconds(span - whole))


def _nullable(kind: ColumnType) -> Cast:
    assign = assigner(kind)
    return lambda value, zone: None if value is None else assign(value, zone)


def _list(kind: ColumnType) -> Cast:
    element = _nullable(kind.element)

    def convert(value: Any, zone: tzinfo) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise _mismatch(value, kind)
        return [element(item, zone) for item in value]

    return convert


def _struct(kind: ColumnType) -> Cast:
    members = {name: _nullable(member) for name, member in kind.members}
    spellings = {name.casefold(): name for name in members}

    def convert(value: Any, zone: tzinfo) -> dict[str, Any]:
        if isinstance(value, tuple) and len(value) == len(members):
            value = dict(zip(members, value, strict=True))
        if not isinstance(value, dict):
            raise _mismatch(value, kind)
        given = {spellings.get(str(name).casefold()): item for name, item in value.items()}
        if None in given or len(given) < len(value):  # A field is never dropped.
            raise _mismatch(value, kind)
        return {name: each(given.get(name), zone) for name, each in members.items()}

    return convert


def _map(kind: ColumnType) -> Cast:
    key, item = assigner(kind.members[0][1]), _nullable(kind.members[1][1])

    def convert(value: Any, zone: tzinfo) -> dict[Any, Any]:
        if not isinstance(value, dict):
            raise _mismatch(value, kind)
        made = {key(k, zone): item(v, zone) for k, v in value.items() if k is not None}
        if len(made) < len(value):
            raise QueryError(f"the keys of {shown(value)} repeat, or one is NULL").coded("22023")
        return made

    return convert


_CONVERTERS: dict[str, Callable[[ColumnType], Cast]] = {
    **dict.fromkeys(INTEGER_BITS, _integer),
    **dict.fromkeys(("DECIMAL", "NUMERIC"), _decimal),
    **dict.fromkeys(("FLOAT", "DOUBLE"), _real),
    **dict.fromkeys(("CHAR", "VARCHAR"), _text),
    **dict.fromkeys(("JSON", "JSONB"), _json),
    **dict.fromkeys(("DATE", *CLOCKS), _moment),
    "INTERVAL": _interval,
    "BOOLEAN": _as_it_is(bool),
    "BLOB": _as_it_is(bytes),
    "UUID": _as_it_is(UUID),
    "LIST": _list,
    "STRUCT": _struct,
    "MAP": _map,
}
