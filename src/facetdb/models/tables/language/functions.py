"""SQL's functions of text and time that `formulas` computes, where Python's own would differ."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from facetdb.core import columns
from facetdb.core.columns import ColumnType
from facetdb.core.scalars import Duration
from facetdb.models.tables.cells import Misfit

_MAX_MATCHED = 10_000


def _letter_by_letter(change: Callable[[str], str]) -> Callable[[str], str]:
    """SQL changes each letter to one other, whatever its neighbours. Python does not always."""
    special = {"İ": "i"} if change is str.lower else {"ß": "ẞ"}

    def one(letter: str) -> str:
        return changed if len(changed := change(letter)) == 1 else special.get(letter, letter)

    return lambda text: change(text) if text.isascii() else "".join(map(one, text))


OF_TEXT: dict[str, tuple[Callable[[str], Any], ColumnType]] = {
    "lower": (_letter_by_letter(str.lower), columns.VARCHAR),
    "upper": (_letter_by_letter(str.upper), columns.VARCHAR),
    **dict.fromkeys(("length", "char_length"), (len, columns.BIGINT)),
}


def matches(operator: str, text: str, pattern: str) -> bool:
    """`~`, `~*` or LIKE. Arrow has RE2, as DuckDB has, so the answers are the same."""
    import pyarrow.compute

    if len(text) + len(pattern) > _MAX_MATCHED or (operator == "LIKE" and "\\" in pattern):
        raise Misfit
    try:
        if operator == "LIKE":
            return bool(pyarrow.compute.match_like(text, pattern).as_py())
        found = pyarrow.compute.match_substring_regex(text, pattern, ignore_case=operator == "~*")
    except (pyarrow.ArrowInvalid, UnicodeError):
        raise Misfit from None
    return bool(found.as_py())


def shifted(moment: datetime, span: Duration, sign: int, zone: tzinfo) -> datetime:
    """Only by what has one length: no months, and no days where clocks may change."""
    if span.months or (span.days and moment.tzinfo is not None and zone is not UTC):
        raise Misfit
    try:
        return moment + sign * timedelta(span.days, microseconds=span.nanoseconds // 1000)
    except OverflowError:
        raise Misfit from None
