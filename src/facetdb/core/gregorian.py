"""The Gregorian calendar in days since 1970, for any year: also before 1582, and the year 0.

Python's `date` has only the years 1 to 9999, so other dates are moved into them by whole cycles of
400 years, after which days of the week and leap years repeat.
"""

from calendar import monthrange
from datetime import date

EPOCH_DAY = date(1970, 1, 1).toordinal()
CYCLE_DAYS = 146_097


def civil(days: int) -> tuple[int, int, int]:
    """The year, month and day."""
    cycles, days = divmod(days, CYCLE_DAYS)
    day = date.fromordinal(EPOCH_DAY + days)
    return day.year + 400 * cycles, day.month, day.day


def days_to(year: int, month: int = 1, day: int = 1) -> int:
    """The inverse of `civil`. A month or a day out of its range carries over."""
    cycles, months = divmod(year * 12 + month - 1, 4800)
    first = date(400 + months // 12, months % 12 + 1, 1).toordinal()
    return first - EPOCH_DAY + (cycles - 1) * CYCLE_DAYS + day - 1


def days_in(year: int, month: int) -> int:
    """A month that is not 1 to 12 raises `ValueError`."""
    return monthrange(year % 400 + 400, month)[1]


def add_months(days: int, months: int) -> int:
    """A day that the new month lacks becomes its last."""
    year, month, day = civil(days)
    year, month = divmod(year * 12 + month - 1 + months, 12)
    return days_to(year, month + 1, min(day, days_in(year, month + 1)))
