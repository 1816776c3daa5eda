"""Taking dates and times apart, putting them together, and reckoning with them.

They are Python's own types, so years run from 1 to 9999. A clock is nanoseconds since midnight.
"""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from facetdb.core.scalars import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Duration,
    nanoseconds_of,
    time_zone,
    with_nanoseconds,
)
from facetdb.models.graph.cypher.errors import BadArgument, BadArithmetic
from facetdb.models.graph.cypher.values import kinds
from facetdb.models.graph.cypher.values.kinds import INT64, kind_of
from facetdb.models.graph.cypher.values.order import MONTH
from facetdb.models.graph.properties import elapsed

Moment = date | time | datetime

DATED = kinds.DATE | kinds.LOCAL_DATETIME | kinds.DATETIME
CLOCKED = kinds.MOMENT & ~kinds.DATE
ZONED = kinds.TIME | kinds.DATETIME
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_OFFSET = re.compile(r"([+-])([0-9]{2})(?::?([0-5][0-9])(?::?([0-5][0-9]))?)?")
_EPOCH_NANOSECONDS = elapsed(EPOCH)


class Parts(NamedTuple):
    """What a moment has. The rest is None."""

    day: date | None
    clock: int | None
    zone: tzinfo | None
    fold: int = 0

    @classmethod
    def of(cls, value: Any) -> Parts:
        if type(value) is date:
            return cls(value, None, None)
        clock = value.hour * HOUR + value.minute * MINUTE + value.second * SECOND
        day = value.date() if isinstance(value, datetime) else None
        return cls(day, clock + nanoseconds_of(value), value.tzinfo, value.fold)

    def make(self, kind: int) -> Any:
        """Midnight and UTC stand in for what is missing. A time that a zone skips moves forward."""
        if kind == kinds.DATE:
            return self.day
        seconds, fraction = divmod(self.clock or 0, SECOND)
        zone = (self.zone or UTC) if kind & ZONED else None
        clock = time(seconds // 3600, seconds // 60 % 60, seconds % 60, tzinfo=zone, fold=self.fold)
        if not kind & DATED:
            if zone is not None:
                then = datetime.combine(self.day, clock) if self.day else datetime.now(zone)
                clock = clock.replace(tzinfo=timezone(then.utcoffset() or timedelta()))
            return with_nanoseconds(clock, fraction)
        assert self.day is not None
        whole = datetime.combine(self.day, clock)
        if isinstance(zone, ZoneInfo):
            whole = whole.astimezone(UTC).astimezone(zone)
        return with_nanoseconds(whole, fraction)


def zone_named(name: str) -> tzinfo:
    if name in ("Z", "z"):
        return UTC
    if found := _OFFSET.fullmatch(name):
        hours, minutes, seconds = (int(part or 0) for part in found.groups()[1:])
        offset = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if offset <= timedelta(hours=18):
            return timezone(-offset if found[1] == "-" else offset)
    try:
        return time_zone(name)
    except ValueError as error:
        raise BadArgument(str(error)) from None


def since_epoch(value: datetime) -> int:
    return elapsed(value) - _EPOCH_NANOSECONDS


def from_epoch(nanoseconds: int, zone: tzinfo = UTC) -> datetime:
    seconds, fraction = divmod(nanoseconds, SECOND)
    return with_nanoseconds((EPOCH + timedelta(seconds=seconds)).astimezone(zone), fraction)


def in_zone(value: Any, zone: tzinfo) -> Any:
    """The same instant."""
    if isinstance(value, datetime):
        return from_epoch(since_epoch(value), zone)
    midnight = Parts(None, 0, zone).make(kinds.TIME)
    return Parts(None, (elapsed(value) - elapsed(midnight)) % DAY, midnight.tzinfo).make(kinds.TIME)


def duration(months: Fraction | int, days: Fraction | int, nanoseconds: Fraction | int) -> Duration:
    """A fraction of a month or of a day spills into the next part, at its average length."""
    days += (months - int(months)) * Fraction(MONTH, DAY)
    made = Duration(int(months), int(days), int(nanoseconds + (days - int(days)) * DAY))
    if not all(part in INT64 for part in (made.months, made.days, made.nanoseconds // SECOND)):
        raise BadArithmetic("the duration is too long")
    return made


def scaled(span: Duration, factor: Fraction | int) -> Duration:
    return duration(span.months * factor, span.days * factor, span.nanoseconds * factor)


def shifted(value: Moment, span: Duration) -> Any:
    """Months and days move the calendar, and the rest is elapsed time."""
    kind, parts = kind_of(value), Parts.of(value)
    day = parts.day and _plus_months(parts.day, span.months) + timedelta(span.days)
    if kind == kinds.DATE:
        return day and day + timedelta(_whole(span.nanoseconds, DAY))
    if kind == kinds.DATETIME:
        moved = parts._replace(day=day).make(kind)
        return from_epoch(since_epoch(moved) + span.nanoseconds, moved.tzinfo)
    days, clock = divmod((parts.clock or 0) + span.nanoseconds, DAY)
    return Parts(day and day + timedelta(days), clock, parts.zone).make(kind)


def between(first: Moment, second: Moment, unit: str = "") -> Duration:
    """In "months", "days" or "seconds" alone, or else in all three."""
    a, b = Parts.of(first), Parts.of(second)
    kind = kinds.DATETIME if a.zone or b.zone else kinds.LOCAL_DATETIME
    start, end = (
        own._replace(day=own.day or other.day or EPOCH.date(), zone=own.zone or other.zone).make(
            kind
        )
        for own, other in ((a, b), (b, a))
    )
    if kind == kinds.DATETIME:
        end = in_zone(end, start.tzinfo)
    months = days = 0
    if a.day and b.day and unit != "seconds":
        if unit != "days":
            since, until = start.date(), _last_whole_day(start, end)
            months = _whole(
                _month_number(until) * 32 + until.day - _month_number(since) * 32 - since.day, 32
            )
            start = shifted(start, Duration(months))
        if unit != "months":
            days = (_last_whole_day(start, end) - start.date()).days
            start = shifted(start, Duration(0, days))
    return Duration(
        months, days, 0 if unit in ("months", "days") else elapsed(end) - elapsed(start)
    )


def quarter_start(day: date) -> date:
    return date(day.year, (day.month - 1) // 3 * 3 + 1, 1)


def offset_text(value: time | datetime) -> str:
    seconds = _offset_seconds(value)
    hours, minutes, rest = abs(seconds) // 3600, abs(seconds) // 60 % 60, abs(seconds) % 60
    sign, last = "-" if seconds < 0 else "+", f":{rest:02}" if rest else ""
    return f"{sign}{hours:02}:{minutes:02}{last}" if seconds else "Z"


def text_of(value: Any) -> str:
    """ISO 8601."""
    kind = kind_of(value)
    if kind == kinds.DATE:
        return str(value)
    text = f"{value.hour:02}:{value.minute:02}:{value.second:02}"
    text += f".{nanoseconds_of(value):09}".rstrip(".0") if nanoseconds_of(value) else ""
    if kind & ZONED:
        text += offset_text(value) + (f"[{name}]" if (name := zone_name(value)) else "")
    return f"{value.date()}T{text}" if kind & DATED else text


def zone_name(value: time | datetime) -> str | None:
    return getattr(value.tzinfo, "key", None)


def field_of(value: Any, name: str) -> Any:
    """A component of a moment or a duration, such as `year`."""
    kind = kind_of(value)
    for holders, fields in _FIELDS:
        if kind & holders and (read := fields.get(name.lower())):
            return read(value)
    raise BadArgument(f"a {kinds.NAMES[kind]} has no field {name!r:.80}")


def _plus_months(day: date, months: int) -> date:
    year, month = divmod(_month_number(day) + months, 12)
    first = date(year, month + 1, 1)
    return first.replace(day=min(day.day, monthrange(year, month + 1)[1]))


def _month_number(day: date) -> int:
    return day.year * 12 + day.month - 1


def _last_whole_day(start: datetime, end: datetime) -> date:
    """The date up to which whole days can be counted from `start`, without passing `end`."""
    ahead = (Parts.of(end).clock or 0) - (Parts.of(start).clock or 0)
    day = end.date()
    if day > start.date() and ahead < 0:
        return day - timedelta(1)
    return day + timedelta(1) if day < start.date() and ahead > 0 else day


def _whole(amount: int, unit: int) -> int:
    """Rounded toward zero."""
    return amount // unit if amount >= 0 else -(-amount // unit)


def _rest(amount: int, unit: int) -> int:
    return amount - _whole(amount, unit) * unit


def _offset_seconds(value: time | datetime) -> int:
    return int((value.utcoffset() or timedelta()).total_seconds())


Read = Callable[[Any], Any]

_OF_DATES: dict[str, Read] = {
    "year": lambda at: at.year,
    "quarter": lambda at: (at.month + 2) // 3,
    "month": lambda at: at.month,
    "week": lambda at: at.isocalendar().week,
    "weekyear": lambda at: at.isocalendar().year,
    "day": lambda at: at.day,
    "ordinalday": lambda at: at.timetuple().tm_yday,
    **dict.fromkeys(("weekday", "dayofweek"), lambda at: at.isoweekday()),
    **dict.fromkeys(
        ("dayofquarter", "quarterday"),
        lambda at: at.toordinal() - quarter_start(at).toordinal() + 1,
    ),
}
_OF_CLOCKS: dict[str, Read] = {
    "hour": lambda at: at.hour,
    "minute": lambda at: at.minute,
    "second": lambda at: at.second,
    "millisecond": lambda at: at.microsecond // 1000,
    "microsecond": lambda at: at.microsecond,
    "nanosecond": nanoseconds_of,
}
_OF_ZONES: dict[str, Read] = {
    "timezone": lambda at: zone_name(at) or offset_text(at),
    "offset": offset_text,
    "offsetminutes": lambda at: _whole(_offset_seconds(at), 60),
    "offsetseconds": _offset_seconds,
}
_OF_INSTANTS: dict[str, Read] = {
    "epochseconds": lambda at: since_epoch(at) // SECOND,
    "epochmillis": lambda at: since_epoch(at) // 1_000_000,
}
_OF_DURATIONS: dict[str, Read] = {
    "years": lambda span: _whole(span.months, 12),
    "quarters": lambda span: _whole(span.months, 3),
    "months": lambda span: span.months,
    "weeks": lambda span: _whole(span.days, 7),
    "days": lambda span: span.days,
    "hours": lambda span: _whole(span.nanoseconds // SECOND, 3600),
    "minutes": lambda span: _whole(span.nanoseconds // SECOND, 60),
    "seconds": lambda span: span.nanoseconds // SECOND,
    "milliseconds": lambda span: span.nanoseconds // 1_000_000,
    "microseconds": lambda span: span.nanoseconds // 1000,
    "nanoseconds": lambda span: span.nanoseconds,
    "quartersofyear": lambda span: _whole(_rest(span.months, 12), 3),
    "monthsofquarter": lambda span: _rest(span.months, 3),
    "monthsofyear": lambda span: _rest(span.months, 12),
    "daysofweek": lambda span: _rest(span.days, 7),
    "minutesofhour": lambda span: _whole(_rest(span.nanoseconds // SECOND, 3600), 60),
    "secondsofminute": lambda span: _rest(span.nanoseconds // SECOND, 60),
    "millisecondsofsecond": lambda span: span.nanoseconds % SECOND // 1_000_000,
    "microsecondsofsecond": lambda span: span.nanoseconds % SECOND // 1000,
    "nanosecondsofsecond": lambda span: span.nanoseconds % SECOND,
}
_FIELDS = [
    (DATED, _OF_DATES),
    (CLOCKED, _OF_CLOCKS),
    (ZONED, _OF_ZONES),
    (kinds.DATETIME, _OF_INSTANTS),
    (kinds.DURATION, _OF_DURATIONS),
]
