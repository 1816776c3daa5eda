"""The Gregorian calendar, time zones and units of time, over all the dates that BSON can hold.

An *instant* is milliseconds since 1970 in UTC. A *wall time* is the same count for what the clocks
of a zone show.
"""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from bson import DatetimeMS, ObjectId, Timestamp

from facetdb.core.gregorian import CYCLE_DAYS, add_months, civil, days_to
from facetdb.core.scalars import time_zone, zone_names
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.values.ordering import EPOCH, MILLISECOND, type_name

SECOND, MINUTE, HOUR, DAY, WEEK = 1000, 60_000, 3_600_000, 86_400_000, 604_800_000

LENGTHS = {
    "millisecond": 1,
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": WEEK,
}
"""The units that have a length in milliseconds, where clocks do not change."""
MONTHS = {"month": 1, "quarter": 3, "year": 12}
"""The other units, by their number of months."""
UNITS = frozenset({*LENGTHS, *MONTHS})
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SUNDAY = 7
"""Days of the week are numbered as in ISO 8601, from Monday as 1."""

DATES = frozenset({datetime, DatetimeMS})
DATED = DATES | {Timestamp, ObjectId}
"""The types that `milliseconds` takes."""
INSTANTS = range(-(1 << 63), 1 << 63)

_CYCLE = CYCLE_DAYS * DAY
_FIRST, _LAST = (datetime.min - EPOCH) // MILLISECOND, (datetime.max - EPOCH) // MILLISECOND
_OFFSET = re.compile(r"([+-])([0-9]{2})(?::?([0-9]{2}))?")
_MOST_YEARS = 584_942_417
"""From the first instant to the last."""
_MAX_BIN = 100_000_000_000


def milliseconds(value: Any) -> int:
    """The instant of a date, a timestamp or an ObjectId."""
    if type(value) is datetime:
        return (value - EPOCH) // MILLISECOND
    if type(value) is DatetimeMS:
        return int(value)
    if type(value) is Timestamp:
        return value.time * SECOND
    if type(value) is ObjectId:
        return int.from_bytes(value.binary[:4], signed=True) * SECOND
    raise OperationFailure(f"can't convert from BSON type {type_name(value)} to Date", 16006)


def to_date(instant: int) -> datetime | DatetimeMS:
    """The date as decoded. The instant must be in `INSTANTS`."""
    if _FIRST <= instant <= _LAST:
        return EPOCH + instant * MILLISECOND
    return DatetimeMS(int(instant))


class Zone:
    """A fixed offset from UTC. `zone` gives these, and the zones that have names."""

    __slots__ = ("_offset",)

    def __init__(self, offset: int = 0) -> None:
        self._offset = offset

    def wall(self, instant: int) -> int:
        return instant + self._offset

    def instant(self, wall: int, preferred: int | None = None) -> int:
        """A time that the clocks skip is moved on. Of one that they repeat, this is the second
        occurrence, unless the first has the `preferred` offset."""
        return wall - self._offset


class _Region(Zone):
    __slots__ = ("_rules",)

    def __init__(self, name: str) -> None:
        self._rules = time_zone(name)

    def wall(self, instant: int) -> int:
        moment = _like(instant).replace(tzinfo=self._rules)
        return instant + (self._rules.fromutc(moment) - moment) // MILLISECOND

    def instant(self, wall: int, preferred: int | None = None) -> int:
        moment = _like(wall)
        before, after = self._offset_at(moment), self._offset_at(moment.replace(fold=1))
        return wall - (before if before == preferred else min(before, after))

    def _offset_at(self, moment: datetime) -> int:
        offset = self._rules.utcoffset(moment)
        assert offset is not None
        return offset // MILLISECOND


UTC = Zone()


def _like(moment: int) -> datetime:
    """A time to which every zone gives the same offset as to this one."""
    if moment < _FIRST + WEEK:
        moment = _FIRST + WEEK
    elif moment > _LAST - WEEK:
        moment = moment % _CYCLE + _CYCLE
    return EPOCH + moment * MILLISECOND


@lru_cache(maxsize=1024)
def zone(name: str) -> Zone:
    """The zone of a name such as "Europe/Paris", or of an offset: "+05", "+0530" or "+05:30"."""
    if written := _OFFSET.fullmatch(name):
        offset = int(written[2]) * HOUR + int(written[3] or 0) * MINUTE
        return Zone(-offset if written[1] == "-" else offset) if offset else UTC
    if name == "UTC":
        return UTC
    if zone_names().get(name.lower()) != name:
        raise OperationFailure(f"unrecognized time zone identifier: {show(name)}", 40485)
    return _Region(name)


class Parts(NamedTuple):
    year: int
    month: int
    day: int
    hour: int
    minute: int
    second: int
    millisecond: int


def to_parts(wall: int) -> Parts:
    days, rest = divmod(wall, DAY)
    return Parts(*civil(days), rest // HOUR, rest // MINUTE % 60, rest // SECOND % 60, rest % 1000)


def days_to_iso(year: int, week: int, day: int) -> int:
    fourth = days_to(year, 1, 4)
    return fourth - weekday(fourth) + (week - 1) * 7 + day


def weekday(days: int) -> int:
    return (days + 3) % 7 + 1


def day_of_year(days: int) -> int:
    return days - days_to(civil(days)[0]) + 1


def week_of_year(days: int) -> int:
    """Week 1 begins on the first Sunday, and the days before it are week 0."""
    return (day_of_year(days) + 6 - weekday(days) % 7) // 7


def iso_week(days: int) -> tuple[int, int]:
    """The year and the week, which are those of the week's Thursday."""
    thursday = days - weekday(days) + 4
    return civil(thursday)[0], (day_of_year(thursday) + 6) // 7


def check_unit(unit: str) -> str:
    if unit not in UNITS:
        raise OperationFailure(f"unknown time unit value: {show(unit)}", Reason.FailedToParse)
    return unit


def add(instant: int, unit: str, amount: int, zone: Zone = UTC) -> int:
    """Days and longer units keep the time on the clock. Months stop at the last day of one."""
    length = LENGTHS.get(unit)
    most = (1 << 64) // length if length else _MOST_YEARS * 12 // MONTHS[unit]
    if abs(amount) > most:
        raise OperationFailure(f"no two dates are {amount} {unit}s apart", 5976500)
    if length is not None and length < DAY:
        result = instant + amount * length
    else:
        wall = zone.wall(instant)
        if length:
            moved = wall + amount * length
        else:
            moved = add_months(wall // DAY, amount * MONTHS[unit]) * DAY + wall % DAY
        result = zone.instant(moved, wall - instant)
    if result not in INSTANTS:
        code = Reason.DurationOverflow if length == 1 else 5166406
        raise OperationFailure(f"adding {amount} {unit}s overflows the date", code)
    return result


def difference(start: int, end: int, unit: str, zone: Zone = UTC, week_start: int = SUNDAY) -> int:
    """How many times a new unit begins between two instants."""
    first, last = zone.wall(start), zone.wall(end)
    if (length := LENGTHS.get(unit, DAY)) >= DAY:
        return _count(last, unit, week_start) - _count(first, unit, week_start)
    result = (end - last % length - (start - first % length)) // length
    if result not in INSTANTS:
        raise OperationFailure("the difference between the dates overflows a long", 5166308)
    return result


def truncate(
    instant: int, unit: str, size: int = 1, zone: Zone = UTC, week_start: int = SUNDAY
) -> int:
    """The start of the instant's bin of `size` units. Bins are counted from the start of 2000."""
    origin, length = days_to(2000) * DAY, LENGTHS.get(unit, DAY)
    if length < DAY:
        if size * length not in INSTANTS:
            raise OperationFailure(f"a bin of {size} {unit}s is too large", 5439002)
        result = instant - (instant - zone.instant(origin)) % (size * length)
    elif size > _MAX_BIN:
        raise OperationFailure(f"a bin may have {_MAX_BIN:,} {unit}s at most", 5439006)
    else:
        if unit == "week":
            origin += (week_start - weekday(origin // DAY)) % 7 * DAY
        units = _count(zone.wall(instant), unit, week_start) - _count(origin, unit, week_start)
        return add(zone.instant(origin), unit, units - units % size, zone)
    if result not in INSTANTS:
        raise OperationFailure("the bin begins before the earliest date", 5439001)
    return result


def _count(wall: int, unit: str, week_start: int) -> int:
    """A number that goes up by one whenever a day, or a longer unit, begins."""
    days = wall // DAY
    if unit in MONTHS:
        year, month, _ = civil(days)
        return (year * 12 + month - 1) // MONTHS[unit]
    return (days + 4 - week_start) // 7 if unit == "week" else days
