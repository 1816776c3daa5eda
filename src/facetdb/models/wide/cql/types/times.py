"""Timestamps, dates and times of day. The term of each is its int."""

from __future__ import annotations

import re
import struct
from datetime import UTC, date, datetime, time, timedelta
from time import time_ns
from typing import Any

from facetdb.core import columns
from facetdb.core.gregorian import EPOCH_DAY, civil, days_in, days_to
from facetdb.core.scalars import DAY, SECOND, nanoseconds_of, time_zone, with_nanoseconds
from facetdb.core.tuples import pack_int
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Spelled, is_integer
from facetdb.models.wide.cql.types.numbers import read_integer

DAY_MS = 86_400_000

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_DATE_ZERO = 1 << 31
"""The protocol, and a constant that is a number, count days from this long before 1970."""
_LONG, _UNSIGNED = struct.Struct(">q"), struct.Struct(">I")

_NUMBER = re.compile(r"-?[0-9]+")
_DATE = re.compile(r"(\d{4}|-\d{4,9}|\+\d{5,9})-(\d\d)-(\d\d)", re.ASCII)
_TIME = re.compile(r"\+?(\d{1,9}):\+?(\d{1,9}):\+?(\d{1,9})(?:\.(\d{1,9}))?", re.ASCII)
_TIMESTAMP = re.compile(
    _DATE.pattern + r"(?:[ T](\d{1,9}):(\d{1,9})(?::(\d{1,9})(?:\.(\d{0,9}))?)?)?"
    r"(?: ?Z|(?: ?| (?:GMT|UTC?)(?=.\d\d:))([+-])(\d\d)(?::?([0-5]\d))?| ([A-Z][\w/+-]{1,40}))?",
    re.ASCII,
)
_ZONES = {
    name: zone
    for zone, names in {
        "America/New_York": "EST EDT",
        "America/Chicago": "CST CDT",
        "America/Denver": "MST MDT",
        "America/Los_Angeles": "PST PDT",
        "America/Anchorage": "AKST AKDT",
        "Europe/London": "BST",
        "Europe/Paris": "CET CEST",
        "Europe/Bucharest": "EET EEST",
        "Asia/Tokyo": "JST",
        "Australia/Sydney": "AEST AEDT",
    }.items()
    for name in names.split()
}
"""As in Java, an abbreviation stands for a place, whose offset depends on the date."""


def _days_of(year: int, month: int, day: int) -> int:
    if not 0 < day <= days_in(year, month):
        raise ValueError
    return days_to(year, month, day)


class _Counted(Spelled):
    """A count of some unit, from `low` up to `high`."""

    kinds, natural = ("string", "integer"), True
    low, high = -(1 << 63), 1 << 63
    term = staticmethod(pack_int)
    encode = staticmethod(_LONG.pack)  # type: ignore[assignment]

    def checked(self, value: int) -> int:
        if not self.low <= value < self.high:
            raise Invalid(f"the value is beyond the range of the type {self}")
        return value

    def decode(self, raw: bytes) -> int:
        if len(raw) != 8:
            raise self.malformed(raw, 8)
        return self.checked(_LONG.unpack(raw)[0])

    def _counted(self, given: Any, wanted: str) -> int:
        """From Python, what is not of Python's own type for it."""
        if is_integer(given):
            return self.checked(int(given))
        if isinstance(given, str):
            return self.read(given)  # type: ignore[no-any-return]
        raise self.misfit(given, wanted)

    def _for_sql(self, value: int) -> Any:
        converted = self.to_python(value)  # type: ignore[misc]
        if type(converted) is int:
            raise Invalid(
                f"SQL has only the years 1 to 9999, and so cannot show the {self} "
                f"{self.spell(value)}; read or change it with CQL"
            )
        return converted


def _datetime(value: int) -> datetime | int:
    try:
        return _EPOCH + _MILLISECOND * value
    except OverflowError:
        return value


class Timestamp(_Counted):
    name, code, column_type = "timestamp", 0x0B, columns.TIMESTAMPTZ
    to_python = staticmethod(_datetime)
    to_sql = _Counted._for_sql

    def read(self, text: str) -> int:
        if _NUMBER.fullmatch(text):
            return self.checked(read_integer(text))
        if text.lower() == "now":
            return time_ns() // 1_000_000
        try:
            if found := _TIMESTAMP.fullmatch(text):
                return self.checked(_instant(found))
        except ValueError:
            pass
        raise self.misspelled(text, "'2024-02-29 13:45:00.000+0100'")

    def spell(self, value: int) -> str:
        year, month, day = civil(value // DAY_MS)
        clock = TIME.spell(value % DAY_MS * 1_000_000)[:12]
        return f"{_year(year if year > 0 else 1 - year)}-{month:02}-{day:02} {clock}Z"

    def from_python(self, given: Any) -> int:
        if isinstance(given, datetime):
            if given != given:
                raise self.misfit(given, "a datetime")
            aware = given.replace(tzinfo=UTC) if given.utcoffset() is None else given
            return datetime.__sub__(aware, _EPOCH) // _MILLISECOND
        if isinstance(given, date):
            return (given.toordinal() - EPOCH_DAY) * DAY_MS
        return self._counted(given, "a datetime, or milliseconds since 1970")

    def from_json(self, parsed: Any) -> int:
        if is_integer(parsed) and -(1 << 31) <= parsed < 1 << 31:  # Cassandra refuses these too.
            raise Invalid(f"{parsed} looks like seconds; if it is milliseconds, put it in quotes")
        return self._counted(parsed, "a JSON string or integer")


def _date(value: int) -> date | int:
    try:
        return date.fromordinal(value + EPOCH_DAY)
    except (ValueError, OverflowError):
        return value


class Date(_Counted):
    name, code, column_type = "date", 0x11, columns.DATE
    low, high = -_DATE_ZERO, _DATE_ZERO
    to_python = staticmethod(_date)
    to_sql = _Counted._for_sql

    def encode(self, value: int) -> bytes:
        return _UNSIGNED.pack(value + _DATE_ZERO)

    def decode(self, raw: bytes) -> int:
        if len(raw) != 4:
            raise self.malformed(raw, 4)
        return int.from_bytes(raw) - _DATE_ZERO

    def read(self, text: str) -> int:
        if _NUMBER.fullmatch(text):
            return self.checked(read_integer(text) - _DATE_ZERO)
        try:
            if found := _DATE.fullmatch(text):
                return self.checked(_days_of(*map(int, found.groups())))
        except ValueError:
            pass
        raise self.misspelled(text, "'2024-02-29'")

    def spell(self, value: int) -> str:
        year, month, day = civil(value)
        return f"{_year(year)}-{month:02}-{day:02}"

    def from_python(self, given: Any) -> int:
        if isinstance(given, date) and not isinstance(given, datetime):
            return given.toordinal() - EPOCH_DAY
        return self._counted(given, "a date, or days since 1970")


def _time(value: int) -> time:
    seconds, fraction = divmod(value, SECOND)
    clock = time(seconds // 3600, seconds // 60 % 60, seconds % 60, fraction // 1000)
    return with_nanoseconds(clock, fraction) if fraction % 1000 else clock


class Time(_Counted):
    name, code, column_type = "time", 0x12, columns.TIME
    low, high = 0, DAY
    to_python = staticmethod(_time)

    def to_sql(self, value: int) -> time:
        return _time(value - value % 1000)

    def read(self, text: str) -> int:
        if _NUMBER.fullmatch(text):
            return self.checked(read_integer(text))
        if found := _TIME.fullmatch(text.strip()):
            hour, minute, second = map(int, found.groups()[:3])
            if hour < 24 and minute < 60 and second < 60:
                return _seconds(hour, minute, second) * SECOND + int((found[4] or "").ljust(9, "0"))
        raise self.misspelled(text, "'13:45:00.123456789'")

    def spell(self, value: int) -> str:
        seconds, fraction = divmod(value, SECOND)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"

    def from_python(self, given: Any) -> int:
        if not isinstance(given, time):
            return self._counted(given, "a time, or nanoseconds since midnight")
        if given.tzinfo is not None:
            raise Invalid("the type time has no zone; give a naive time")
        return _seconds(given.hour, given.minute, given.second) * SECOND + nanoseconds_of(given)


def _seconds(hour: int, minute: int, second: int) -> int:
    return hour * 3600 + minute * 60 + second


def _year(year: int) -> str:
    return f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}"


def _instant(found: re.Match[str]) -> int:
    """As in Cassandra, 30 February is the last day of that month, and 24:00 ends its day."""
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    fraction, sign, hours, minutes, zone = found.groups("")[6:]
    seconds = _seconds(hour, minute, second)
    offset = _seconds(int(hours or 0), int(minutes or 0), 0)
    late = seconds + bool(fraction.strip("0")) > 86_400
    if day > 31 or minute > 59 or second > 59 or late or offset > 18 * 3600:
        raise ValueError
    local = _days_of(year, month, min(day, days_in(year, month))) * 86_400 + seconds
    if zone not in ("", "UT", "UTC", "GMT"):
        offset = _zone_offset(zone, local)
    return (local + (offset if sign == "-" else -offset)) * 1000 + int(fraction[:3].ljust(3, "0"))


def _zone_offset(name: str, local: int) -> int:
    """In seconds, when the clocks there show `local` seconds since 1970."""
    if not 0 < civil(local // 86_400)[0] < 10_000:
        raise ValueError
    clock = (_EPOCH + timedelta(seconds=local)).replace(tzinfo=time_zone(_ZONES.get(name, name)))
    return int((clock.utcoffset() or timedelta()).total_seconds())


TIMESTAMP = Timestamp()
DATE = Date()
TIME = Time()
