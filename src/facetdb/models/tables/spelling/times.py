"""The spelling of dates, times and timestamps, under DateStyle "ISO, MDY".

Plain ISO text goes straight to `fromisoformat`. Anything else is cut into fields, which may come
in any order. Left out: Julian days, days of the year, two-digit years, and words such as "now",
since a reader has no transaction to take the time from.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

from facetdb.core.scalars import time_zone, zone_names
from facetdb.errors import QueryError
from facetdb.models.tables.spelling.faults import SPACE, malformed, out_of_range

_LONGEST = 200
_DAY = timedelta(days=1)
_YEARS = "only the years 1 to 9999 can be stored"

# `fromisoformat` also takes week dates and cuts long fractions short, so the shape is checked.
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_CLOCK = r"(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?"
_ISO_OFFSET = r"(?:Z|[+-](?:0\d|1[0-5])(?::[0-5]\d)?)"
_is_iso_date = re.compile(_ISO_DATE, re.ASCII).fullmatch
_is_iso_time = re.compile(_ISO_CLOCK, re.ASCII).fullmatch
_is_iso_moment = re.compile(f"{_ISO_DATE}[ T]{_ISO_CLOCK}{_ISO_OFFSET}?", re.ASCII).fullmatch
_FIELD = r"""(?ax) [\s,]* (?:
      t?(?P<clock> \d+:\d+ (?::\d+)? (?:\.\d*)? )
    | (?P<date> \d+ (?P<mark>[-/.]) (?:\d+|[a-z]{3,}) (?P=mark) \d+ | [a-z]{3,9}-\d+-\d+ )
    | t?(?P<number> \d+ (?:\.\d*)? )
    | (?P<offset> [+-] \s* \d+ (?::\d+){0,2} )
    | (?P<word> (?:utc|gmt)[+-][\d:]+ | [a-z]+/[\w/+-]+ | [a-z]{3}\d[a-z]{3} | [a-z]+ )
)"""

HALF_DAY = r"(?<![0-9:])(0?[0-9]|1[0-2])(:[0-9][0-9:.]{1,15}) *([aApP])[mM]\b"
"""A time of day such as 1:30 PM."""

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelled: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelled in (name, name[:3])
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_IGNORED = {"ad", "at", "on", "tues", "weds", "thur", "thurs", *_WEEKDAYS}
_IGNORED |= {name[:3] for name in _WEEKDAYS}
_RELATIVE = {"now", "today", "tomorrow", "yesterday"}
_WORDS = {"epoch": "1970-01-01 00:00:00+00", "allballs": "00:00:00+00"}
_ABBREVIATIONS = {
    name: timezone(timedelta(hours=hours))
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt",
        -4: "ast edt", -3: "adt brt", 0: "z zulu ut utc uct gmt wet", 1: "cet met bst wat",
        2: "cest mest eet sast", 3: "eest msk eat", 8: "awst hkt", 9: "jst kst", 10: "aest",
        11: "aedt", 12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip


def read_zone(text: str) -> tzinfo | None:
    """An abbreviation and a name such as UTC+2 give a fixed offset."""
    return _Fields(text, "time zone").zone


def in_24_hours(text: str) -> str:
    """The same text, without AM or PM after its time of day."""

    def respelled(found: re.Match[str]) -> str:
        return f"{int(found[1]) % 12 + 12 * (found[3] in 'pP'):02}{found[2]}"

    return re.sub(HALF_DAY, respelled, text)


class _Fields:
    """The day, the time since midnight and the zone that a text gives. Any may be None."""

    def __init__(self, text: str, kind: str) -> None:
        self.text, self.kind = text, kind
        self.day: date | None = None
        self.clock: timedelta | None = None
        self.zone: tzinfo | None = None
        self._calendar: list[str] = []
        self._half = ""
        bare = text.strip(SPACE).lower()
        if bare.lstrip("+-") == "infinity":
            raise self.overflow(_YEARS)
        if len(bare) > _LONGEST or not text.isascii():
            raise self.invalid()
        bare, at = _WORDS.get(bare, bare), 0
        match = re.compile(_FIELD).match
        while at < len(bare):
            found = match(bare, at)
            if not found or not found.lastgroup:
                raise self.invalid()
            getattr(self, f"_take_{found.lastgroup}")(found[found.lastgroup])
            at = found.end()
        self._settle_half()
        self._settle_day()

    def invalid(self, reason: str = "") -> QueryError:
        return malformed(self.text, self.kind, reason, "22007")

    def overflow(self, reason: str = "") -> QueryError:
        return out_of_range(self.text, self.kind, reason, "22008")

    def moment(self) -> datetime:
        if self.day is None:
            raise self.invalid()
        try:
            return datetime.combine(self.day, time()) + (self.clock or timedelta())
        except OverflowError:
            raise self.overflow(_YEARS) from None

    def time_of_day(self) -> time:
        if self.clock is None:
            raise self.invalid()
        if self.clock == _DAY:
            raise self.overflow("the last time that can be stored is 23:59:59.999999")
        return (datetime.min + self.clock).time()

    def _take_clock(self, field: str) -> None:
        whole, point, fraction = field.partition(".")
        numbers = [int(part) for part in whole.split(":")]
        if len(numbers) == 2:
            numbers.insert(0 if point else 2, 0)  # 04:05.6 is minutes and seconds.
        hours, minutes, seconds = numbers
        if self.clock is not None:
            raise self.invalid()
        if hours > 24 or minutes > 59 or seconds > 60:
            raise self.overflow()
        micros = round(float(f"0.{fraction}") * 1e6)
        self.clock = timedelta(0, hours * 3600 + minutes * 60 + seconds, micros)
        if self.clock > _DAY:
            raise self.overflow()

    def _take_date(self, field: str) -> None:
        self._calendar += re.split("[-/.]", field)

    def _take_number(self, field: str) -> None:
        whole, point, fraction = field.partition(".")
        due = len(self._calendar) == 3 or self.kind in ("TIME", "TIMETZ")
        if due and len(whole) in ((6,) if point else (4, 6)):
            self._take_clock(f"{whole[:2]}:{whole[2:4]}:{whole[4:] or 0}.{fraction}")
        elif point:
            raise self.invalid()
        elif len(whole) == 8 and not self._calendar:
            self._calendar = [whole[:4], whole[4:6], whole[6:]]
        else:
            self._calendar.append(whole)

    def _take_offset(self, field: str) -> None:
        digits = field[1:].lstrip(SPACE)
        numbers = [int(part) for part in digits.split(":")]
        if len(numbers) == 1 and len(digits) > 2:
            numbers = list(divmod(numbers[0], 100))
        hours, minutes, seconds = (*numbers, 0, 0)[:3]
        if hours > 15 or minutes > 59 or seconds > 59:
            raise out_of_range(self.text, self.kind, "offsets end at 15:59:59", "22009")
        offset = timedelta(0, hours * 3600 + minutes * 60 + seconds)
        self._take_zone(timezone(-offset if field[0] == "-" else offset))

    def _take_word(self, word: str) -> None:
        if word in _MONTHS:
            self._calendar.append(word)
        elif word in ("am", "pm") and not self._half:
            self._half = word
        elif word == "bc":
            raise self.overflow(_YEARS)
        elif word in _RELATIVE:
            raise self.invalid(f"use now() or current_date in place of the word {word!r}")
        elif re.fullmatch(r"(utc|gmt)[+-]\d\d?(:\d\d){0,2}", word):  # POSIX counts westward.
            self._take_offset(("-" if word[3] == "+" else "+") + word[4:])
        elif word not in _IGNORED:
            zone: tzinfo | None = _ABBREVIATIONS.get(word)
            if zone is None and word in zone_names():
                zone = time_zone(zone_names()[word])
            if zone is None and "/" in word:
                raise malformed(self.text, self.kind, "the time zone is unknown", "22023")
            self._take_zone(zone)

    def _take_zone(self, zone: tzinfo | None) -> None:
        if zone is None or self.zone is not None:
            raise self.invalid()
        self.zone = zone

    def _settle_half(self) -> None:
        if self._half and self.clock is not None:
            if self.clock >= timedelta(hours=13):
                raise self.overflow()
            self.clock %= _DAY / 2
            if self._half == "pm":
                self.clock += _DAY / 2

    def _settle_day(self) -> None:
        if not self._calendar:
            return
        numbers = [part for part in self._calendar if part.isdigit()]
        months = [_MONTHS[part] for part in self._calendar if part in _MONTHS]
        if len(self._calendar) != 3 or len(months) > 1 or len(numbers) + len(months) != 3:
            raise self.invalid()
        if len(numbers[0]) < 3 and len(numbers[-1]) < 3:
            raise self.invalid("write the year with four digits")
        year = int(numbers.pop(0 if len(numbers[0]) > 2 else -1))
        if max(map(len, numbers)) > 2:
            raise self.invalid()
        month, day = *months, *map(int, numbers)
        try:
            self.day = date(year, month, day)
        except (ValueError, OverflowError):
            raise self.overflow("" if 1 <= year <= 9999 else _YEARS) from None


def _offset_at(moment: datetime, zone: tzinfo) -> timedelta:
    """For a local time that a change of the clocks skips or repeats, the later reading."""
    first, second = zone.utcoffset(moment), zone.utcoffset(moment.replace(fold=1))
    return min(first or timedelta(), second or timedelta())


def read_date(text: str, zone: tzinfo) -> date:
    if _is_iso_date(text):
        try:
            return date.fromisoformat(text)
        except ValueError:
            pass
    fields = _Fields(text, "DATE")
    if fields.day is None:
        raise fields.invalid()
    return fields.day


def read_time(text: str, zone: tzinfo) -> time:
    if _is_iso_time(text):
        try:
            return time.fromisoformat(text)
        except ValueError:
            pass
    return _Fields(text, "TIME").time_of_day()


def read_timetz(text: str, zone: tzinfo) -> time:
    """Without an offset or a date, the zone's offset today applies."""
    fields = _Fields(text, "TIMETZ")
    clock, zone = fields.time_of_day(), fields.zone or zone
    moment = datetime.combine(fields.day or datetime.now(zone).date(), clock)
    return clock.replace(tzinfo=timezone(_offset_at(moment, zone)))


def _read_moment(text: str, kind: str) -> tuple[datetime, tzinfo | None]:
    if _is_iso_moment(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return moment, moment.tzinfo
    fields = _Fields(text, kind)
    return fields.moment(), fields.zone


def read_timestamp(text: str, zone: tzinfo) -> datetime:
    """An offset in the text is ignored, as in PostgreSQL."""
    moment, _ = _read_moment(text, "TIMESTAMP")
    return moment.replace(tzinfo=None) if moment.tzinfo else moment


def read_timestamptz(text: str, zone: tzinfo) -> datetime:
    moment, given = _read_moment(text, "TIMESTAMPTZ")
    try:
        if moment.tzinfo:
            return moment.astimezone(UTC)
        return (moment - _offset_at(moment, given or zone)).replace(tzinfo=UTC)
    except OverflowError:
        raise out_of_range(text, "TIMESTAMPTZ", _YEARS, "22008") from None


def write_date(value: Any, zone: tzinfo) -> str:
    return date.isoformat(value)


def write_time(value: Any, zone: tzinfo) -> str:
    text = time.isoformat(value)
    return text[:15].rstrip("0") if value.microsecond else text[:8]


def write_timetz(value: Any, zone: tzinfo) -> str:
    return write_time(value, zone) + _offset_text(value.utcoffset())


def write_timestamp(value: Any, zone: tzinfo) -> str:
    """An aware value is written as its time in UTC."""
    if not isinstance(value, datetime):
        return f"{value} 00:00:00"
    return _local_text(_in_zone(value, UTC) if value.tzinfo else value)


def write_timestamptz(value: Any, zone: tzinfo) -> str:
    """A naive value is taken to be in UTC."""
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    local = _in_zone(value if value.tzinfo else value.replace(tzinfo=UTC), zone)
    return _local_text(local) + _offset_text(local.utcoffset())


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    try:
        return moment.astimezone(zone)
    except OverflowError:  # Within a day of Python's limits. Its own offset is as true.
        return moment


def _local_text(moment: datetime) -> str:
    text = datetime.isoformat(moment, " ")
    return text[:26].rstrip("0") if moment.microsecond else text[:19]


def _offset_text(offset: timedelta | None) -> str:
    if not offset:
        return "+00"
    hours, rest = divmod(abs(offset).seconds, 3600)
    text = f"{'-' if offset.days < 0 else '+'}{hours:02}:{rest // 60:02}:{rest % 60:02}"
    return text.removesuffix(":00").removesuffix(":00")
