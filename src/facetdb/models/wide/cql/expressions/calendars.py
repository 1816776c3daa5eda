"""Functions of times: the present, new UUIDs, conversions, adding durations and rounding down."""

from __future__ import annotations

import os
import threading
import uuid
from bisect import bisect_right
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from facetdb.core.gregorian import add_months, civil
from facetdb.core.scalars import DAY, split_units
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions.functions import Function, define
from facetdb.models.wide.cql.types import (
    BIGINT,
    DATE,
    DURATION,
    TIME,
    TIMESTAMP,
    TIMEUUID,
    UUID,
    Type,
)
from facetdb.models.wide.cql.types.base import Convert
from facetdb.models.wide.cql.types.composites import same
from facetdb.models.wide.cql.types.durations import Parts
from facetdb.models.wide.cql.types.identifiers import time_first
from facetdb.models.wide.cql.types.times import DAY_MS

_MILLISECOND = 1_000_000
_TICKS, _TICKS_AT_1970, _LAST_TICK = 10_000, 0x01B2_1DD2_1381_4000, (1 << 60) - 1
"""A timeuuid counts ticks, so many to the millisecond, from 15 October 1582."""


class _TimeUuids:
    """A process's supply. Each open database has a random tail, which makes its values unique.

    They increase within a database, and across those whose clocks agree to within a second.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._latest = 0
        self._stores: WeakKeyDictionary[Any, tuple[int, bytes]] = WeakKeyDictionary()

    def next(self, txn: Transaction) -> bytes:
        now = txn.now * _TICKS + _TICKS_AT_1970
        with self._lock:
            own, tail = self._stores.get(txn.store) or (0, uuid.uuid4().bytes[8:])
            shared = self._latest if self._latest - now < 1000 * _TICKS else 0
            self._latest = ticks = max(now, own + 1, shared + 1)
            self._stores[txn.store] = ticks, tail
        return _timeuuid(ticks, tail)


_supply = _TimeUuids()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_supply.reset)


def _timeuuid(ticks: int, tail: bytes) -> bytes:
    time = (1 << 60 | max(0, min(ticks, _LAST_TICK))).to_bytes(8)
    return time[4:] + time[2:4] + time[:2] + tail


def _extreme_timeuuid(ticks: int, tail: bytes, moment: int) -> bytes:
    return _timeuuid(moment * _TICKS + _TICKS_AT_1970 + ticks, tail)


def _moment_of_timeuuid(value: bytes) -> int:
    return ((int.from_bytes(time_first(value)) & _LAST_TICK) - _TICKS_AT_1970) // _TICKS


def _date_of(moment: int) -> int:
    """Cassandra rounds towards 1970, so an earlier moment has the date of the next midnight."""
    return DATE.checked(split_units(moment, DAY_MS)[0])


_MOMENTS: dict[Type, Convert] = {
    TIMESTAMP: same,
    TIMEUUID: _moment_of_timeuuid,
    DATE: lambda days: days * DAY_MS,
}
"""From a value to its milliseconds since 1970."""


def _moved(moment: int, duration: Parts, times: int) -> int:
    """Months come first."""
    months, days, nanoseconds = (part * times for part in duration)
    if months:
        moment = add_months(moment // DAY_MS, months) * DAY_MS + moment % DAY_MS
    return moment + days * DAY_MS + nanoseconds // _MILLISECOND


def _add_to_timestamp(times: int, moment: int, duration: Parts) -> int:
    if duration[2] % _MILLISECOND:
        raise ArithmeticError("a timestamp moves only by whole milliseconds")
    return TIMESTAMP.checked(_moved(moment, duration, times))


def _add_to_date(times: int, days: int, duration: Parts) -> int:
    if duration[2]:
        raise ArithmeticError("a date moves only by days, weeks, months and years")
    return _date_of(_moved(days * DAY_MS, duration, times))


def _floor(moment: int, step: Parts, start: int = 0) -> int:
    """The last of start, start + step, start + 2 * step ... that is not after the moment."""
    months, days, nanoseconds = step
    if min(step) < 0 or nanoseconds % _MILLISECOND:
        raise Invalid("the duration for floor must be whole milliseconds, and not negative")
    if start > moment:
        raise Invalid("floor cannot round a time that is before its start, by default 1970")
    if not months:
        length = days * DAY_MS + nanoseconds // _MILLISECOND
        return moment - (moment - start) % length if length else moment
    (year, month, _), (first_year, first_month, _) = (
        civil(each // DAY_MS) for each in (moment, start)
    )
    steps = ((year - first_year) * 12 + month - first_month) // months
    if days or nanoseconds:  # For whole months Cassandra looks no closer than the month.
        steps = bisect_right(range(steps + 1), moment, key=partial(_moved, start, step)) - 1
    return _moved(start, step, steps)


def _floor_timeuuid(value: bytes, step: Parts, start: int = 0) -> int:
    return _floor(_moment_of_timeuuid(value), step, start)


def _floor_date(days: int, step: Parts, start: int = 0) -> int:
    if step[2]:
        raise Invalid("the duration for the floor of a date must be days, weeks, months or years")
    return _date_of(_floor(days * DAY_MS, step, start * DAY_MS))


def _floor_time(time: int, step: Parts) -> int:
    if step[0] or step[1] or not 0 <= step[2] <= DAY:
        raise Invalid("the duration for the floor of a time must be from 0s to 24h")
    return time - time % step[2] if step[2] else time


def _conversion(source: Type, target: Type) -> Function:
    first, second = _MOMENTS[source], _date_of if target is DATE else same
    return Function((source,), target, lambda value: second(first(value)))


def _define_all() -> None:
    volatile: dict[str, tuple[Type, Convert]] = {
        "uuid": (UUID, lambda txn: uuid.uuid4().bytes),
        "now": (TIMEUUID, _supply.next),
        "current_timeuuid": (TIMEUUID, _supply.next),
        "current_timestamp": (TIMESTAMP, lambda txn: txn.now),
        "current_date": (DATE, lambda txn: txn.now // DAY_MS),
        "current_time": (TIME, lambda txn: txn.now % DAY_MS * _MILLISECOND),
    }
    for name, (result, apply) in volatile.items():
        define(name, Function((), result, apply, "volatile"))
    for name, ticks, byte in ("min_timeuuid", 0, b"\x80"), ("max_timeuuid", _TICKS - 1, b"\x7f"):
        define(name, Function((TIMESTAMP,), TIMEUUID, partial(_extreme_timeuuid, ticks, byte * 8)))
    for source in _MOMENTS:
        define("to_unix_timestamp", _conversion(source, BIGINT))
        for target in DATE, TIMESTAMP:
            if source is not target:
                define(f"to_{target}", _conversion(source, target))
                define(f"cast as {target}", _conversion(source, target))
    for sign, times in ("+", 1), ("-", -1):
        define(sign, Function((TIMESTAMP, DURATION), TIMESTAMP, partial(_add_to_timestamp, times)))
        define(sign, Function((DATE, DURATION), DATE, partial(_add_to_date, times)))
    floors: dict[Type, Any] = {TIMESTAMP: _floor, TIMEUUID: _floor_timeuuid, DATE: _floor_date}
    for source, floor in floors.items():
        result = DATE if source is DATE else TIMESTAMP
        define("floor", Function((source, DURATION), result, floor))
        define("floor", Function((source, DURATION, result), result, floor))
    define("floor", Function((TIME, DURATION), TIME, _floor_time))


_define_all()
