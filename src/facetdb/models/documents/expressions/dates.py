"""The operators on dates and timestamps. `calendars` and `datetexts` do their arithmetic.

An argument that is null gives null. The order in which each operator looks at its arguments is
MongoDB's, since it decides whether a null or a fault in another argument wins.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from bson import Int64, Timestamp

from facetdb.core import gregorian
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.expressions.operands import is_nullish, named, wrong_type
from facetdb.models.documents.expressions.table import (
    Constant,
    Expression,
    call,
    compile_expression,
    function,
    operator,
)
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.values import calendars, datetexts, numbers, paths
from facetdb.models.documents.values.calendars import DAY, HOUR, MINUTE, SECOND, UTC, WEEKDAYS, Zone
from facetdb.models.documents.values.codec import Document

_DEFAULTS: dict[str, Any] = {
    "timezone": "UTC",
    "startOfWeek": "sunday",
    "binSize": 1,
    "iso8601": False,
    "onNull": None,
    **dict.fromkeys(("month", "day", "isoWeek", "isoDayOfWeek"), 1),
    **dict.fromkeys(("hour", "minute", "second", "millisecond"), 0),
}
_WEEK_STARTS = {
    spelling: number for number, name in enumerate(WEEKDAYS, 1) for spelling in (name, name[:3])
}


def _zone(name: Any, not_a_string: int = 40517) -> Zone | None:
    if type(name) is str:
        return calendars.zone(name)
    if is_nullish(name):
        return None
    raise wrong_type("timezone", "a string", name, not_a_string)


def _unit(name: Any) -> str | None:
    if type(name) is str:
        return calendars.check_unit(name)
    if is_nullish(name):
        return None
    raise wrong_type("unit", "a string", name, 5439013)


def _week_start(unit: str, name: Any) -> int | None:
    if unit != "week":
        return calendars.SUNDAY
    if is_nullish(name):
        return None
    if type(name) is not str:
        raise wrong_type("startOfWeek", "a string", name, 5439015)
    if name.lower() not in _WEEK_STARTS:
        raise OperationFailure(f"startOfWeek names no day: {show(name)}", 5439016)
    return _WEEK_STARTS[name.lower()]


def _instant(name: str, value: Any, code: int) -> int:
    if type(value) not in calendars.DATED:
        raise wrong_type(name, "a date", value, code)
    return calendars.milliseconds(value)


def _arguments(given: Mapping[str, Any], scope: Scope, *names: str) -> list[Expression]:
    """Compile the arguments of these names. A constant unit or zone is checked at once."""
    parts = {
        name: compile_expression(given[name] if name in given else _DEFAULTS[name], scope)
        for name in names
    }
    for name, check in (("unit", _unit), ("timezone", _zone)):
        if type(part := parts.get(name)) is Constant:
            check(part.value)
    return list(parts.values())


# The parts of a date.

_PARTS: dict[str, Callable[[int], int]] = {
    "$year": lambda wall: gregorian.civil(wall // DAY)[0],
    "$month": lambda wall: gregorian.civil(wall // DAY)[1],
    "$dayOfMonth": lambda wall: gregorian.civil(wall // DAY)[2],
    "$hour": lambda wall: wall // HOUR % 24,
    "$minute": lambda wall: wall // MINUTE % 60,
    "$second": lambda wall: wall // SECOND % 60,
    "$millisecond": lambda wall: wall % SECOND,
    "$dayOfYear": lambda wall: calendars.day_of_year(wall // DAY),
    "$dayOfWeek": lambda wall: calendars.weekday(wall // DAY) % 7 + 1,
    "$week": lambda wall: calendars.week_of_year(wall // DAY),
    "$isoDayOfWeek": lambda wall: calendars.weekday(wall // DAY),
    "$isoWeek": lambda wall: calendars.iso_week(wall // DAY)[1],
    "$isoWeekYear": lambda wall: Int64(calendars.iso_week(wall // DAY)[0]),
}
_ATTRIBUTES = {"$year", "$month", "$hour", "$minute", "$second"}
"""The parts that a `datetime` has under the same name."""


def _part(name: str, operand: Any, scope: Scope) -> Expression:
    fields = paths.fields_of(operand)
    if fields is not None and not next(iter(fields), "").startswith("$"):
        given = named(name, fields, 40535, 40535, {"date": 40539}, "timezone")
    elif type(operand) is list and len(operand) != 1:
        raise OperationFailure(f"{name} takes one argument, not {len(operand)}", 40536)
    else:
        given = {"date": operand[0] if type(operand) is list else operand}
    read, attribute = _PARTS[name], name[1:]

    def part(date: Any, timezone: Any = "UTC") -> int | None:
        if is_nullish(date):
            return None
        instant, zone = calendars.milliseconds(date), _zone(timezone, 40533)
        return None if zone is None else read(zone.wall(instant))

    def quick(date: Any) -> Any:
        return getattr(date, attribute) if type(date) is datetime else part(date)

    parts = [compile_expression(given[key], scope) for key in ("date", "timezone") if key in given]
    if len(parts) == 2 and type(parts[1]) is Constant:
        _zone(parts[1].value, 40533)
    return call(quick if len(parts) == 1 and name in _ATTRIBUTES else part, parts)


for _name in _PARTS:
    operator(_name)(partial(_part, _name))


@operator("$dateToParts")
def _date_to_parts(operand: Any, scope: Scope) -> Expression:
    def to_parts(date: Any, timezone: Any, iso: Any) -> Document | None:
        if (zone := _zone(timezone)) is None or is_nullish(iso):
            return None
        if type(iso) is not bool:
            raise wrong_type("iso8601", "a boolean", iso, 40521)
        if is_nullish(date):
            return None
        wall = zone.wall(calendars.milliseconds(date))
        parts = calendars.to_parts(wall)
        if not iso:
            return parts._asdict()
        day = (*calendars.iso_week(wall // DAY), calendars.weekday(wall // DAY))
        return dict(zip((*_ISO_DAY, *_TIME), (*day, *parts[3:]), strict=True))

    given = named("$dateToParts", operand, 40524, 40520, {"date": 40522}, "timezone", "iso8601")
    return call(to_parts, _arguments(given, scope, "date", "timezone", "iso8601"))


_CIVIL_DAY, _ISO_DAY = ("year", "month", "day"), ("isoWeekYear", "isoWeek", "isoDayOfWeek")
_TIME = ("hour", "minute", "second", "millisecond")
_RANGES = {
    "year": (range(1, 10_000), 40523),
    "isoWeekYear": (range(1, 10_000), 31095),
    **dict.fromkeys((*_CIVIL_DAY[1:], *_ISO_DAY[1:], *_TIME[:2]), (range(-32_768, 32_768), 31034)),
    **dict.fromkeys(_TIME[2:], (calendars.INSTANTS, 40515)),
}


@operator("$dateFromParts")
def _date_from_parts(operand: Any, scope: Scope) -> Expression:
    given = named("$dateFromParts", operand, 40519, 40518, {}, *_RANGES, "timezone")
    if "year" not in given and "isoWeekYear" not in given:
        raise OperationFailure("$dateFromParts needs 'year' or 'isoWeekYear'", 40516)
    is_civil = "year" in given
    if given.keys() & (_ISO_DAY if is_civil else _CIVIL_DAY):
        raise OperationFailure(
            "$dateFromParts takes the parts of a calendar date or of an ISO week date, not both",
            40489 if is_civil else 40525,
        )
    names = (*_TIME, "timezone", *(_CIVIL_DAY if is_civil else _ISO_DAY))
    days_to = gregorian.days_to if is_civil else calendars.days_to_iso

    def from_parts(*values: Any) -> Any:
        parts: list[Any] = []
        for name, value in zip(names, values, strict=True):
            if is_nullish(value):
                return None
            parts.append(_zone(value) if name == "timezone" else _whole_part(name, value))
        hour, minute, second, millisecond, zone, *day = parts
        wall = days_to(*day) * DAY + hour * HOUR + minute * MINUTE + second * SECOND + millisecond
        if (instant := zone.instant(wall)) not in calendars.INSTANTS:
            raise OperationFailure("$dateFromParts overflows the date", Reason.DurationOverflow)
        return calendars.to_date(instant)

    return call(from_parts, _arguments(given, scope, *names))


def _whole_part(name: str, value: Any) -> int:
    if (number := numbers.whole(value)) is None:
        raise OperationFailure(f"'{name}' must be a whole number, not {show(value)}", 40515)
    allowed, code = _RANGES[name]
    if number not in allowed:
        raise OperationFailure(f"'{name}' must be from {allowed[0]} to {allowed[-1]}", code)
    return number


# Arithmetic.


def _shift(name: str, sign: int, operand: Any, scope: Scope) -> Expression:
    def shift(start: Any, unit: Any, amount: Any, timezone: Any) -> Any:
        if is_nullish(start) or not _unit(unit) or is_nullish(amount):
            return None
        if (zone := _zone(timezone)) is None:
            return None
        instant = _instant(name, start, 5166403)
        if (count := numbers.whole(amount)) is None:
            raise OperationFailure(f"{name} needs a whole amount, not {show(amount)}", 5166405)
        if sign * count > numbers.LONG_MAX:
            raise OperationFailure(f"the amount {count} of {name} is too large", 6045000)
        return calendars.to_date(calendars.add(instant, unit, sign * count, zone))

    required = dict.fromkeys(("startDate", "unit", "amount"), 5166402)
    given = named(name, operand, 5166400, 5166401, required, "timezone")
    return call(shift, _arguments(given, scope, *required, "timezone"))


operator("$dateAdd")(partial(_shift, "$dateAdd", 1))
operator("$dateSubtract")(partial(_shift, "$dateSubtract", -1))


@operator("$dateDiff")
def _date_diff(operand: Any, scope: Scope) -> Expression:
    def difference(start: Any, end: Any, unit: Any, timezone: Any, week: Any) -> Int64 | None:
        if is_nullish(start) or is_nullish(end) or not _unit(unit):
            return None
        if not (week_start := _week_start(unit, week)) or not (zone := _zone(timezone)):
            return None
        first, last = _instant("$dateDiff", start, 5166307), _instant("$dateDiff", end, 5166307)
        return Int64(calendars.difference(first, last, unit, zone, week_start))

    required = {"startDate": 5166303, "endDate": 5166304, "unit": 5166305}
    given = named("$dateDiff", operand, 5166301, 5166302, required, "timezone", "startOfWeek")
    return call(difference, _arguments(given, scope, *required, "timezone", "startOfWeek"))


@operator("$dateTrunc")
def _date_trunc(operand: Any, scope: Scope) -> Expression:
    def truncate(date: Any, unit: Any, bin_size: Any, timezone: Any, week: Any) -> Any:
        if is_nullish(date) or not _unit(unit) or is_nullish(bin_size):
            return None
        if (size := numbers.whole(bin_size)) is None or size < 1:
            raise OperationFailure(
                f"binSize must be a whole number from 1 up, not {show(bin_size)}",
                5439017 if size is None else 5439018,
            )
        if not (week_start := _week_start(unit, week)) or not (zone := _zone(timezone)):
            return None
        instant = _instant("$dateTrunc", date, 5439012)
        return calendars.to_date(calendars.truncate(instant, unit, size, zone, week_start))

    required, optional = {"date": 5439009, "unit": 5439010}, ("binSize", "timezone", "startOfWeek")
    given = named("$dateTrunc", operand, 5439007, 5439008, required, *optional)
    return call(truncate, _arguments(given, scope, *required, *optional))


# Text.


def _check_format(form: Any, scope: Scope, *, reading: bool) -> None:
    if type(form) is str:
        scope.run.spend(len(form))
        datetexts.split_format(form, reading=reading)
    elif not is_nullish(form):
        raise wrong_type("format", "a string", form, 40684 if reading else 18533)


@operator("$dateToString")
def _date_to_string(operand: Any, scope: Scope) -> Expression:
    optional = ("timezone", "onNull", "format")
    given = named("$dateToString", operand, 18629, 18534, {"date": 18628}, *optional)
    has_format = "format" in given
    date, timezone, on_null, form = _arguments({"format": None, **given}, scope, "date", *optional)

    def to_string(document: Document) -> Any:
        value, written = date(document), form(document)
        _check_format(written, scope, reading=False)
        zone = _zone(timezone(document))
        if is_nullish(value):
            return on_null(document)
        if zone is None or (has_format and is_nullish(written)):
            return None
        if not has_format:
            written = datetexts.ISO if zone is UTC else datetexts.ISO.removesuffix("Z")
        return datetexts.to_text(calendars.milliseconds(value), written, zone)

    return _folded(to_string, date, timezone, on_null, form)


@operator("$dateFromString")
def _date_from_string(operand: Any, scope: Scope) -> Expression:
    optional = ("timezone", "onNull", "onError", "format")
    given = named("$dateFromString", operand, 40540, 40541, {"dateString": 40542}, *optional)
    parts = _arguments({"format": None, "onError": None, **given}, scope, "dateString", *optional)
    text, timezone, on_null, on_error, form = parts

    def from_string(document: Document) -> Any:
        value, written = text(document), form(document)
        _check_format(written, scope, reading=True)
        zone = _zone(timezone(document))
        if is_nullish(value):
            return on_null(document)
        try:
            if type(value) is not str:
                raise wrong_type("dateString", "a string", value, Reason.ConversionFailure)
            if zone is None or ("format" in given and is_nullish(written)):
                return None
            return calendars.to_date(datetexts.from_text(value, written, zone))
        except OperationFailure:
            if "onError" not in given:
                raise
        return on_error(document)

    return _folded(from_string, *parts)


def _folded(expression: Expression, *parts: Expression) -> Expression:
    """What `call` does for constants, for an operator that does not always evaluate its parts."""
    return Constant(expression({})) if all(type(part) is Constant for part in parts) else expression


# Timestamps.


@function("$tsSecond")
def _ts_second(value: Any) -> Int64 | None:
    return None if is_nullish(value) else Int64(_timestamp("$tsSecond", value, 5687301).time)


@function("$tsIncrement")
def _ts_increment(value: Any) -> Int64 | None:
    return None if is_nullish(value) else Int64(_timestamp("$tsIncrement", value, 5687302).inc)


def _timestamp(name: str, value: Any, code: int) -> Timestamp:
    if type(value) is not Timestamp:
        raise wrong_type(name, "a timestamp", value, code)
    return value
