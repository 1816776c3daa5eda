"""Reading a date that comes without a format, in the many forms that MongoDB takes.

The text is a run of phrases: a date, a time, a zone, a weekday, or a shift such as "+1 day". At
each place the longest phrase is taken. The date must be whole, and nothing may be given twice.
Phrases such as "last day of next month" are not read.
"""

import re
from collections.abc import Mapping
from functools import cache

from facetdb.core import gregorian
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.values import calendars
from facetdb.models.documents.values.calendars import DAY, HOUR, MINUTE, SECOND, UTC, WEEKDAYS, Zone

MAX_TEXT = 256
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
OFFSET = r"(?:GMT)?[+-](?:\d\d:[0-5]\d:[0-5]\d|(?:2[0-4]|[01]?\d)(?::[0-5]?\d|[0-5]\d|(?!\d)))"

_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_MONTHS = {"sept": 9} | {
    spelling.lower(): number
    for number, (name, roman) in enumerate(zip(MONTH_NAMES, _ROMAN, strict=True), 1)
    for spelling in (name, name[:3], roman)
}
_WEEKDAYS = {"tues": 2, "wednes": 3, "thur": 4, "thurs": 4} | {
    spelling: number for number, name in enumerate(WEEKDAYS, 1) for spelling in (name, name[:3])
}
_HOURS_EAST = {
    **dict.fromkeys(("z", "utc", "gmt", "uct", "wet"), 0),
    **dict(zip("abcdefghiklm", range(1, 13), strict=True)),
    **dict(zip("nopqrstuvwxy", range(-1, -13, -1), strict=True)),
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "ast": -4,
    "adt": -3,
    "nst": -3.5,
    "ndt": -2.5,
    "akst": -9,
    "akdt": -8,
    "hst": -10,
    "bst": 1,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "met": 1,
    "mest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "wat": 1,
    "cat": 2,
    "sast": 2,
    "eat": 3,
    "ist": 2,
    "idt": 3,
    "pkt": 5,
    "hkt": 8,
    "jst": 9,
    "kst": 8.5,
    "awst": 8,
    "acst": 9.5,
    "acdt": 10.5,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
}
_DAY_SHIFTS = {"yesterday": -1, "today": 0, "midnight": 0, "now": 0, "tomorrow": 1}
_UNITS = {"sec": "second", "min": "minute", "msec": "millisecond"} | {
    unit: unit for unit in calendars.UNITS - {"quarter"}
}


def _any_of(words: Mapping[str, object]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


_PIECES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d{1,4})",
    "m": r"(?P<month>1[0-2]|0?\d)",
    "mm": r"(?P<month>1[0-2]|0\d)",
    "name": f"(?P<month>{_any_of(_MONTHS)})",
    "d": r"(?P<day>3[01]|[0-2]?\d)(?:st|nd|rd|th)?",
    "dd": r"(?P<day>3[01]|[0-2]\d)",
    "H": r"(?P<hour>2[0-4]|[01]?\d)",
    "HH": r"(?P<hour>2[0-4]|[01]\d)",
    "M": r"(?P<minute>[0-5]?\d)",
    "MM": r"(?P<minute>[0-5]\d)",
    "S": r"(?P<second>60|[0-5]?\d)",
    "SS": r"(?P<second>60|[0-5]\d)",
    "f": r"(?:\.(?P<fraction>\d+))?",
    "gap": r"[ \t.-]*",
}
_ISO = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)"
    r":(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?(?P<zone>Z|[+-][01]\d:[0-5]\d)?)?",
    re.ASCII,
)
"""The usual case of `_PHRASES`, in one match."""
_PHRASES = (
    r"[ \t\n,.\x00]+",
    r"@(?P<epoch>-?\d{1,16}(?:\.\d{1,6})?)",
    r"(?P<hour>1[0-2]|0?[1-9])(?:[:.]<M>(?:[:.]<SS>)?)?[ \t]*(?P<half>[ap])\.?m\.?(?=[ \t]|\Z)",
    r"t?<H>[:.]<M>(?:[:.]<S><f>)?",
    r"t?<HH><MM><SS>",
    r"t<H>",
    r"<Y><mm><dd>(?:t?<HH>:?<MM>:?<SS>)?",
    r"<Y>:<mm>:<dd> <HH>:<MM>:<SS>",
    r"<d>/<name>/<Y>:<HH>:<MM>:<SS>",
    r"<Y>-?W(?P<week>0[1-9]|[1-4]\d|5[0-3])(?:-?(?P<day_of_week>[0-7]))?",
    r"(?P<year>[+-]\d{4,9})-<mm>-<dd>",
    r"<Y>/<m>/<d>/?",
    r"<m>/<d>/<y>",
    r"<y>-<m>-<d>",
    r"<Y>-<m>(?P<first>)",
    r"<d>[.\t-]<m>[.-]<Y>",
    r"<d><gap><name><gap><y>",
    r"<name><gap><Y>(?P<first>)",
    r"<Y><gap><name>(?P<first>)",
    r"<y>-<name>-<dd>",
    r"<name>-<dd>-<y>",
    r"<name><gap><d>[,.\t ]+<y>(?![:\d])",
    r"<name><gap><d>(?:[,.\t ]+|\Z)",
    r"<d><gap><name>",
    r"<Y>",
    f"(?P<weekday>{_any_of(_WEEKDAYS)})",
    f"(?P<day_word>{_any_of(_DAY_SHIFTS)})",
    r"(?P<noon>noon)",
    rf"(?P<amount>[+-]?\d{{1,9}})[ \t]*(?P<unit>{_any_of(_UNITS)})s?(?P<ago> ago)?",
    rf"\(?(?P<zone>{OFFSET}|[a-z]{{1,6}})\)?",
)


@cache
def _phrases() -> list[re.Pattern[str]]:
    piece = re.compile(r"(?<!\?P)<(\w+)>")
    return [
        re.compile(piece.sub(lambda name: _PIECES[name[1]], phrase), re.ASCII | re.IGNORECASE)
        for phrase in _PHRASES
    ]


def read(text: str) -> "Reading":
    reading = Reading(text)
    if usual := _ISO.fullmatch(text):
        reading.take(usual.groupdict())
        return reading
    if len(text) > MAX_TEXT:
        raise reading.failure(f"it has more than {MAX_TEXT} characters")
    at = 0
    while at < len(text):
        matches = filter(None, (phrase.match(text, at) for phrase in _phrases()))
        if (longest := max(matches, key=re.Match.end, default=None)) is None:
            raise reading.failure(f"unexpected character at position {at}")
        reading.take(longest.groupdict())
        at = longest.end()
    return reading


class Reading:
    """What has been found in a text, by the names of the groups that found it."""

    __slots__ = ("_found", "_shifts", "_text")

    def __init__(self, text: str) -> None:
        self._text = text
        self._found: dict[str, int] = {}
        self._shifts: list[tuple[str, int]] = []

    def failure(self, cause: str) -> OperationFailure:
        return OperationFailure(
            f"Error parsing date string {show(self._text)}: {cause}", Reason.ConversionFailure
        )

    def take(self, groups: Mapping[str, str | None]) -> None:
        found = {name: text.lower() for name, text in groups.items() if text is not None}
        if "unit" in found:
            sign = -1 if "ago" in found else 1
            self._shifts.append((_UNITS[found["unit"]], sign * int(found["amount"])))
            return
        for name, text in found.items():
            for part, number in self._meaning(name, text).items():
                if part in self._found:
                    raise self.failure(f"it gives the {part} twice")
                self._found[part] = number

    def _meaning(self, name: str, text: str) -> dict[str, int]:
        match name:
            case "short_year":
                year = int(text)
                is_whole = len(text) == 4 or year >= 100
                return {"year": year if is_whole else year + (2000 if year < 70 else 1900)}
            case "month" if not text.isdigit():
                return {"month": _MONTHS.get(text, 0)}
            case "first":
                return {"day": 1}
            case "fraction":
                return {"millisecond": int(text[:3].ljust(3, "0"))}
            case "half":
                return {"half": 12 if text == "p" else 0}
            case "noon":
                return {"hour": 12}
            case "weekday":
                return {"weekday": _WEEKDAYS[text]}
            case "day_word":
                self._shifts.append(("day", _DAY_SHIFTS[text]))
                return {}
            case "epoch":
                self._shifts.append(("millisecond", round(float(text) * SECOND)))
                return {"year": 1970, "month": 1, "day": 1, "hour": 0, "zone": 0}
            case "zone":
                return {"zone": self._offset(text)}
            case "minutes_east":
                return {"zone": int(text) * MINUTE}
        return {name: int(text)}

    def _offset(self, text: str) -> int:
        if text.isalpha():
            if text not in _HOURS_EAST:
                raise self.failure(f"{show(text)} is no time zone's abbreviation")
            return int(_HOURS_EAST[text] * HOUR)
        digits = text.lstrip("gmt+-")
        parts = (
            digits.split(":") if ":" in digits or len(digits) < 3 else (digits[:-2], digits[-2:])
        )
        offset = sum(int(n) * unit for n, unit in zip(parts, (HOUR, MINUTE, SECOND), strict=False))
        return -offset if "-" in text else offset

    def instant(self, zone: Zone) -> int:
        """`zone` is for a text that names none."""
        found, days = self._found, self._days()
        if "weekday" in found:
            days += (found["weekday"] - calendars.weekday(days)) % 7
        wall = days * DAY + self._time()
        for unit, amount in self._shifts:
            if unit in calendars.MONTHS:  # Unlike `calendars.add`, past the end of a short month.
                year, month, day = gregorian.civil(wall // DAY)
                month += amount * calendars.MONTHS[unit]
                wall = gregorian.days_to(year, month, day) * DAY + wall % DAY
            else:
                wall += amount * calendars.LENGTHS[unit]
        if "zone" in found and zone is not UTC:
            raise self.failure("it has a time zone of its own, so none may be given with it")
        instant = wall - found["zone"] if "zone" in found else zone.instant(wall)
        if instant not in calendars.INSTANTS:
            raise self.failure("it is out of range")
        return instant

    def _days(self) -> int:
        found = self._found
        if "iso_year" in found or "iso_week" in found or "iso_day" in found:
            week, day = found.get("iso_week", 1), found.get("iso_day", 1)
            if "iso_year" not in found or found.keys() & {"year", "month", "day"}:
                raise self.failure("an ISO week goes with an ISO year, and with no other date")
            if not (1 <= week <= 53 and 1 <= day <= 7):
                raise self.failure("there is no such ISO week or day")
            return calendars.days_to_iso(found["iso_year"], week, day)
        if "year" in found and "days_into_year" in found:
            return gregorian.days_to(found["year"]) + found["days_into_year"]
        if "week" in found:
            return calendars.days_to_iso(found["year"], found["week"], found.get("day_of_week", 1))
        if not found.keys() >= {"year", "month", "day"}:
            raise self.failure("it lacks the year, the month or the day")
        year, month, day = found["year"], found["month"], found["day"]
        if not (1 <= month <= 12 and 1 <= day <= gregorian.days_in(year, month)):
            raise self.failure("there is no such day")
        return gregorian.days_to(year, month, day)

    def _time(self) -> int:
        get = self._found.get
        hour, minute, second = get("hour", 0), get("minute", 0), get("second", 0)
        if hour > 23 or minute > 59 or second > 59:
            raise self.failure("there is no such time of day")
        if (half := get("half")) is not None:
            hour = hour % 12 + half
        return hour * HOUR + minute * MINUTE + second * SECOND + get("millisecond", 0)
