"""The stored values that Python has no type for: nanoseconds, calendar durations and points."""

from __future__ import annotations

import math
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, SupportsIndex, TypeVar

Clocked = TypeVar("Clocked", time, datetime)

SECOND = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND

_SINGLE = struct.Struct("<f")
_ZONE = r"[A-Za-z][\w+-]{0,39}(?:/[A-Za-z][\w+-]{0,39}){0,3}"


class _Precise:
    nanosecond = 0
    """0 to 999, beyond `microsecond`, as in pandas. Python's own operators do not see it."""

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, nanosecond={self.nanosecond})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return *super().__reduce_ex__(protocol)[:2], self.__dict__


class PreciseTime(_Precise, time):
    pass


class PreciseDateTime(_Precise, datetime):
    pass


def nanoseconds_of(value: time | datetime) -> int:
    """The fraction of its second."""
    return value.microsecond * 1000 + (value.nanosecond if isinstance(value, _Precise) else 0)


def with_nanoseconds(value: Clocked, nanoseconds: int) -> Clocked:
    """With another fraction of a second. It has Python's own type if that can hold it."""
    micro, nano = divmod(nanoseconds, 1000)
    clock = value.hour, value.minute, value.second, micro, value.tzinfo
    made: Any
    if isinstance(value, datetime):
        kind = PreciseDateTime if nano else datetime
        made = kind(value.year, value.month, value.day, *clock, fold=value.fold)
    else:
        made = (PreciseTime if nano else time)(*clock)
    if nano:
        made.nanosecond = nano
    return made  # type: ignore[no-any-return]


def time_zone(name: str) -> tzinfo:
    """Raises `ValueError`. `ZoneInfo` takes a name as a path to open and a package to import."""
    from zoneinfo import ZoneInfo

    with suppress(KeyError, OSError, ValueError):
        if re.fullmatch(_ZONE, name, re.ASCII):
            return ZoneInfo(name)
    raise ValueError(f"there is no time zone named {name!r:.80}")


@cache
def zone_names() -> dict[str, str]:
    """Every zone's name, by its lower case."""
    from zoneinfo import available_timezones

    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def in_nanoseconds(span: timedelta) -> int:
    return (span.days * 86_400 + span.seconds) * SECOND + span.microseconds * 1000


@dataclass(frozen=True, slots=True)
class Duration:
    """An amount of time. The parts stay apart, since months and days differ in length."""

    months: int = 0
    days: int = 0
    nanoseconds: int = 0

    def in_words(self) -> str:
        """As DuckDB reads it, to the microsecond."""
        return f"{self.months} months {self.days} days {self.nanoseconds // 1000} microseconds"

    def __str__(self) -> str:
        """ISO 8601, with a sign on each part."""
        years, months = split_units(self.months, 12)
        hours, rest = split_units(self.nanoseconds, HOUR)
        minutes, rest = split_units(rest, MINUTE)
        date = "".join(
            f"{n}{unit}" for n, unit in zip((years, months, self.days), "YMD", strict=True) if n
        )
        clock = "".join(f"{n}{unit}" for n, unit in ((hours, "H"), (minutes, "M")) if n)
        if rest or not (date or clock):
            fraction = f".{abs(rest) % SECOND:09}".rstrip(".0")
            clock += f"{'-' * (rest < 0)}{abs(rest) // SECOND}{fraction}S"
        return f"P{date}T{clock}" if clock else f"P{date}"


@dataclass(frozen=True, slots=True)
class Point:
    srid: int
    """4326 or 4979 for longitude, latitude and perhaps height; 7203 or 9157 for x, y and z."""
    coordinates: tuple[float, ...]

    def __str__(self) -> str:
        named = ", ".join(
            f"{axis}: {at!r}" for axis, at in zip("xyz", self.coordinates, strict=False)
        )
        return f"point({{{named}, srid: {self.srid}}})"


def split_units(total: int, unit: int) -> tuple[int, int]:
    whole, rest = divmod(abs(total), unit)
    return (whole, rest) if total >= 0 else (-whole, -rest)


def nearest_single(number: str | float) -> float:
    """The nearest value that four bytes hold. What is too great becomes infinite."""
    value = float(number)
    try:
        return _SINGLE.unpack(_SINGLE.pack(value))[0]  # type: ignore[no-any-return]
    except OverflowError:
        return math.copysign(math.inf, value)
