"""What a user can say about a file, where the file itself cannot."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from facetdb.core import columns
from facetdb.core.columns import MAX_PRECISION, ColumnType
from facetdb.errors import InvalidArgument

ANY_DECIMAL = ColumnType("DECIMAL")
"""DECIMAL without a precision, which then comes from the values."""

_TYPES = {
    **{
        name: ColumnType(name)
        for name in (
            *columns.INTEGER_BITS,
            *("BOOLEAN", "FLOAT", "DOUBLE", "DECIMAL", "VARCHAR", "BLOB", "UUID"),
            *("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"),
            *("TIMETZ", "INTERVAL", "JSON", "JSONB"),
        )
    },
    "CHAR": ColumnType("CHAR", 1),
    "BOOL": columns.BOOLEAN,
    "INT": columns.INTEGER,
    "NUMERIC": ANY_DECIMAL,
    "TEXT": columns.VARCHAR,
    "STRING": columns.VARCHAR,
    "DATETIME": columns.TIMESTAMP,
}
_TYPE = re.compile(r"([A-Z]+)(?:\((\d{1,9})(?:,(\d\d?))?\))?((?:\[\]){0,8})")
_CHARACTERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


@dataclass
class Reading:
    """How to read the files of one import. Each field is the command's option of that name."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str = '"'
    """Empty if no character quotes."""
    skip: int | None = None
    """The lines above the header. Even 0 says that the header is where it seems not to be."""
    header: Sequence[str] = ()
    """The names of the columns of a file that has none."""
    sheet: str | None = None
    null: Sequence[str] = ()
    decimal: str | None = None
    date_format: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    keep_apostrophes: bool = False
    drop_labels: bool = False
    base: str | None = None
    contexts: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)
    """The file that stands for each remote context of JSON-LD."""

    def __post_init__(self) -> None:
        self.header = names(self.header)
        self.null = [self.null] if isinstance(self.null, str) else self.null
        if isinstance(self.date_format, str):
            self.date_format = [self.date_format]
        for pattern in self.date_format:
            _check_date_format(pattern)
        self.quote = "" if self.quote in ("", "none") else _character("--quote", self.quote)
        if self.delimiter is not None:
            self.delimiter = _character("--delimiter", self.delimiter)
        if self.delimiter == self.quote:
            raise InvalidArgument("--delimiter and --quote cannot be the same character")
        if self.decimal is not None:
            if self.decimal not in _MARKS:
                raise InvalidArgument(f"--decimal is point or comma, not {self.decimal!r}")
            self.decimal = _MARKS[self.decimal]
        if self.skip is not None and self.skip < 0:
            raise InvalidArgument("--skip is a number of lines, so it cannot be negative")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InvalidArgument(
                f"{self.encoding!r} is not an encoding; try utf-8, cp1252 or utf-16"
            ) from None
        _ = self.column_types

    @cached_property
    def column_types(self) -> dict[str, ColumnType]:
        return {name: parse_type(text) for name, text in self.types.items()}


def names(listed: str | Sequence[str] | None) -> list[str]:
    """Names given as a sequence, or as one text with commas."""
    if isinstance(listed, str):
        return [name.strip() for name in listed.split(",")]
    return list(listed or ())


def parse_type(text: str) -> ColumnType:
    match = _TYPE.fullmatch(text.upper().replace(" ", ""))
    if match is None or match[1] not in _TYPES:
        known = ", ".join(dict.fromkeys(kind.name for kind in _TYPES.values()))
        raise InvalidArgument(f"{text!r} is not a type; choose from {known}")
    kind = _TYPES[match[1]]
    if match[2] or (kind == ANY_DECIMAL and match[4]):
        size, scale = int(match[2] or 0), int(match[3] or 0)
        limits = {
            "DECIMAL": scale <= size <= MAX_PRECISION,
        }
        limits |= dict.fromkeys(("CHAR", "VARCHAR"), not match[3])
        if not size or not limits.get(kind.name):
            raise InvalidArgument(
                f"{text!r} is not a type; sizes are written as in VARCHAR(40) and DECIMAL(18,2), "
                f"which has {MAX_PRECISION} digits at most"
            )
        kind = ColumnType(kind.name, size, scale)
    for _ in range(match[4].count("[")):
        kind = columns.list_of(kind)
    return kind


def _character(option: str, text: str) -> str:
    character = _CHARACTERS.get(text, text)
    if len(character) != 1 or character in "\r\n":
        raise InvalidArgument(f"{option} is one character, or the word tab, not {text!r}")
    return character


def _check_date_format(pattern: str) -> None:
    sample = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        whole = datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date()
    except (ValueError, re.error):
        whole = False
    if not whole:
        raise InvalidArgument(
            f"--date-format needs a day, a month and a year, as in '%d/%m/%Y', not {pattern!r}"
        )
