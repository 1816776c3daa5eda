"""The spelling of intervals, under IntervalStyle "postgres".

That style reads PostgreSQL's own forms, SQL's and ISO 8601's, and a sign holds for one field only.
"""

from __future__ import annotations

import re
from datetime import timedelta, tzinfo
from typing import Any

from facetdb.core.scalars import DAY, Duration, in_nanoseconds, split_units
from facetdb.errors import QueryError
from facetdb.models.tables.spelling.faults import SPACE, malformed, out_of_range

_LONGEST = 256
_SECOND = 10**6
_MICROSECONDS = {
    "microsecond": 1,
    "millisecond": 1000,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3600 * _SECOND,
}
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "year": 12, "decade": 120, "century": 1200, "millennium": 12_000}
_UNITS = {
    spelled: unit
    for unit, others in {
        "microsecond": "us usec usecs usecond useconds microsecon",
        "millisecond": "ms msec msecs msecond mseconds millisecon",
        "second": "s sec secs",
        "minute": "m min mins",
        "hour": "h hr hrs",
        "day": "d",
        "week": "w",
        "month": "mon mons",
        "year": "y yr yrs",
        "decade": "dec decs",
        "century": "c cent centuries",
        "millennium": "mil mils millennia",
    }.items()
    for spelled in (unit, f"{unit}s", *others.split())
}
_FIELD = r"""(?ax) [\s,@]* (?: (?P<sign>[+-]?) \s* (?:
      (?P<clock> \d+:\d+ (?::\d+)? (?:\.\d*)? )
    | (?P<years> \d+-\d+ )
    | (?P<number> \d+(?:\.\d*)? | \.\d+ ) \s* (?P<unit> (?!ago)[a-z]+ )?
) | (?P<ago> ago ) )"""
_ISO_PART = r"(-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))([A-Z])"
_ISO_DATE_UNITS = {"Y": "year", "M": "month", "W": "week", "D": "day"}
_ISO_CLOCK_UNITS = {"H": "hour", "M": "minute", "S": "second"}
_ISO_ALTERNATIVE = r"(?a)P(\d+)-(\d+)-(\d+)(?:T(\d+):(\d+):(\d+(?:\.\d*)?))?"


class _Sum:
    """The fields of a text, added up. A fraction spills into the smaller parts."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.months = self.days = self.micros = 0
        self._seen: set[str] = set()

    def invalid(self) -> QueryError:
        return malformed(self.text, "INTERVAL", state="22007")

    def overflow(self) -> QueryError:
        return out_of_range(self.text, "INTERVAL", state="22015")

    def claim(self, *units: str) -> None:
        if self._seen.intersection(units):
            raise self.invalid()
        self._seen.update(units)

    def add(self, number: str, unit: str) -> None:
        sign = -1 if number[0] == "-" else 1
        digits, _, places = number.lstrip("+-").partition(".")
        whole, fraction = sign * int(digits or 0), sign * float(f"0.{places}")
        if unit in _MICROSECONDS:
            self.micros += whole * _MICROSECONDS[unit] + _rounded(fraction * _MICROSECONDS[unit])
        elif unit in _DAYS:
            self._add_days(whole * _DAYS[unit], fraction * _DAYS[unit])
        elif unit == "month":
            self.months += whole
            self._add_days(0, fraction * 30)
        else:
            self.months += whole * _MONTHS[unit] + round(fraction * _MONTHS[unit])

    def _add_days(self, whole: int, more: float) -> None:
        self.days += whole + int(more)
        self.micros += _rounded((more - int(more)) * (86_400 * _SECOND))

    def add_clock(self, sign: str, field: str) -> None:
        self.claim(*_MICROSECONDS)
        whole, point, fraction = field.partition(".")
        numbers = [int(part) for part in whole.split(":")]
        if len(numbers) == 2:
            numbers.insert(0 if point else 2, 0)  # 04:05.6 is minutes and seconds.
        hours, minutes, seconds = numbers
        if minutes > 59 or seconds > 60:
            raise self.overflow()
        micros = (hours * 3600 + minutes * 60 + seconds) * _SECOND
        micros += round(float(f"0.{fraction}") * _SECOND)
        self.micros += -micros if sign == "-" else micros

    def add_years(self, sign: str, field: str) -> None:
        self.claim("month")
        years, months = map(int, field.split("-"))
        if months > 11:
            raise self.overflow()
        self.add(f"{sign}{years * 12 + months}", "month")

    def total(self, sign: int = 1) -> Duration:
        parts = sign * self.months, sign * self.days, sign * self.micros
        for part, bits in zip(parts, (31, 31, 63), strict=True):
            if not -(1 << bits) <= part < 1 << bits:
                raise self.overflow()
        return Duration(parts[0], parts[1], parts[2] * 1000)


def _rounded(micros: float) -> int:
    """To the nearest, and a half toward zero."""
    whole = int(micros)
    return whole + round(micros - whole)


def read_interval(text: str, zone: tzinfo) -> Duration:
    total, bare = _Sum(text), text.strip(SPACE)
    if not bare or len(bare) > _LONGEST or not bare.isascii():
        raise total.invalid()
    return _read_iso(bare, total) if text[0] == "P" else _read_fields(bare.lower(), total)


def _read_fields(text: str, total: _Sum) -> Duration:
    fields, at, match = [], 0, re.compile(_FIELD).match
    while at < len(text):
        found = match(text, at)
        if not found:
            raise total.invalid()
        fields.append(found)
        at = found.end()
    ago = bool(fields[-1]["ago"]) and len(fields) > 1
    implied: str | None = "second"  # What a bare number counts depends on the field after it.
    for field in reversed(fields[:-1] if ago else fields):
        if field["clock"]:
            total.add_clock(field["sign"], field["clock"])
            implied = "day"
        elif field["years"]:
            total.add_years(field["sign"], field["years"])
            implied = None
        else:
            unit = _UNITS.get(field["unit"]) if field["unit"] else implied
            if unit is None or field["ago"]:
                raise total.invalid()
            total.claim(unit)
            total.add(field["sign"] + field["number"], unit)
            implied = "day" if unit == "hour" else None
    return total.total(-1 if ago else 1)


def _read_iso(text: str, total: _Sum) -> Duration:
    if found := re.fullmatch(_ISO_ALTERNATIVE, text):
        units = "year", "month", "day", "hour", "minute", "second"
        for number, unit in zip(found.groups("0"), units, strict=True):
            total.add(number, unit)
        return total.total()
    if text == "P":
        raise total.invalid()
    days, _, clock = text[1:].partition("T")
    for half, letters in ((days, _ISO_DATE_UNITS), (clock, _ISO_CLOCK_UNITS)):
        parts = re.findall(_ISO_PART, half)
        if "".join(number + letter for number, letter in parts if letter in letters) != half:
            raise total.invalid()
        for number, letter in parts:
            total.add(number, letters[letter])
    return total.total()


def interval_parts(value: Duration | timedelta) -> tuple[int, int, int]:
    """Months, days and microseconds. The parts of a timedelta all get its sign."""
    if isinstance(value, timedelta):
        return 0, *_split_days(in_nanoseconds(value))
    return value.months, value.days, split_units(value.nanoseconds, 1000)[0]


def _split_days(nanoseconds: int) -> tuple[int, int]:
    days, rest = split_units(nanoseconds, DAY)
    return days, rest // 1000


def write_interval(value: Any, zone: tzinfo) -> str:
    months, days, micros = interval_parts(value)
    words, plus = [], ""
    for count, unit in zip((*split_units(months, 12), days), ("year", "mon", "day"), strict=True):
        if count:
            words.append(f"{plus * (count > 0)}{count} {unit}{'s' * (count != 1)}")
            plus = "+" * (count < 0)
    if micros or not words:
        seconds, fraction = divmod(abs(micros), _SECOND)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        words.append(("-" if micros < 0 else plus) + clock + f".{fraction:06}".rstrip(".0"))
    return " ".join(words)
