"""Checking the arguments of happybase's methods. Where it takes bytes, str is taken as UTF-8."""

from numbers import Integral
from typing import Any

from facetdb.errors import InvalidArgument
from facetdb.models.wide.cells import END_OF_TIME, MAX_TIMESTAMP

MAX_ROW_BYTES = 32_767
"""HBase's limit."""

Text = bytes | str


class WrongType(InvalidArgument, TypeError):
    """An argument has the wrong type, for which happybase raises `TypeError`."""


def as_bytes(given: Any, what: str) -> bytes:
    if type(given) is bytes:
        return given
    if isinstance(given, str):
        try:
            return given.encode()
        except UnicodeEncodeError:
            raise InvalidArgument(f"{what} is not valid Unicode text: {brief(given)}") from None
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    raise WrongType(f"{what} is bytes or str, not {brief(given)}")


def as_row(given: Any) -> bytes:
    row = as_bytes(given, "a row key")
    if not 0 < len(row) <= MAX_ROW_BYTES:
        raise InvalidArgument(f"a row key has 1 to {MAX_ROW_BYTES:,} bytes, not {len(row):,}")
    return row


def as_columns(given: Any) -> list[bytes] | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple):
        raise WrongType(f"columns is a list or tuple, not {brief(given)}")
    return [as_bytes(column, "a column") for column in given]


def as_integer(given: Any, what: str, least: int, most: int = MAX_TIMESTAMP) -> int:
    if not isinstance(given, Integral) or isinstance(given, bool):
        raise WrongType(f"{what} is an integer, not {brief(given)}")
    if not least <= int(given) <= most:
        raise InvalidArgument(f"{what} must be from {least:,} to {most:,}")
    return int(given)


def as_timestamp(given: Any) -> int | None:
    return None if given is None else as_integer(given, "timestamp", 0)


def as_time_range(given: Any, timestamp: Any) -> tuple[int, int]:
    """The least timestamp that a read admits, and the first that it does not."""
    before = END_OF_TIME if timestamp is None else as_integer(timestamp, "timestamp", 0)
    if given is None:
        return 0, before
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise WrongType(f"time_range is a pair (start, end), not {brief(given)}")
    start = 0 if given[0] is None else as_integer(given[0], "time_range's start", 0)
    end = END_OF_TIME if given[1] is None else as_integer(given[1], "time_range's end", start)
    return start, min(end, before)


def as_count(given: Any, what: str) -> int | None:
    return None if given is None else as_integer(given, what, 1)


def shown(raw: bytes) -> str:
    """Bytes as text, with an escape such as \\xff for each byte that is not part of UTF-8."""
    return raw.decode(errors="backslashreplace")


def brief(given: Any) -> str:
    """Whatever a caller passed, for a message."""
    try:
        return f"{given!r:.80}"
    except (ValueError, RecursionError):  # Too many digits, or too deep.
        return f"a huge {type(given).__name__}"
