"""COPY's options, and rows of values to and from its three formats.

`copy_dialects` has the syntax of text and CSV. The binary format is:

    signature (11), flags (4), length of an extension (4), the extension
    each row: its number of fields (2), then fields as in `binary`
    -1 (2)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from itertools import repeat
from typing import Any, BinaryIO

from facetdb.core.columns import INTEGER_BITS, Column, ColumnType, fold
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.spelling import reader, writer
from facetdb.models.tables.spelling.faults import out_of_range, shown
from facetdb.models.tables.spelling.kinds import innermost, is_spelled_as_json
from facetdb.server.postgres import copy_dialects
from facetdb.server.postgres.binary import NULL, Decoder, decoder, encoder, field
from facetdb.server.postgres.copy_dialects import Csv, Dialect, Text, Texts, bad_format, located
from facetdb.sql.oids import oid_of

Options = Mapping[str, str | tuple[str, ...] | None]
Rows = list[list[Any]]

BATCH = 2000
_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
_CSV_ONLY = ("quote", "escape", "force_quote", "force_not_null", "force_null")
_OPTIONS = {"format", "delimiter", "null", "header", "encoding", "freeze", *_CSV_ONLY}
_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
_ESCAPE_LETTERS = "\\.abcdefghijklmnopqrstuvwxyz0123456789"


class CopyFormat:
    """How the rows of one COPY are spelled. Make one with `of`."""

    def __init__(self, options: Options, columns: Sequence[Column]) -> None:
        self._options, self._columns = options, columns
        self._dialect = _dialect(options, columns)
        self.binary = self._dialect is None
        self._match = str(options.get("header")).lower() == "match"
        self._header = self._match or _switch(options, "header")
        if self._header and self.binary:
            raise Unsupported("COPY's binary format has no HEADER.")
        self._forced = _places(options, "force_quote", columns)

    @classmethod
    def of(cls, options: Options, columns: Sequence[Column]) -> CopyFormat:
        """Option names are in lower case. A value is None if the option was given bare.

        An option for the other direction is refused later, by `read` or `header`.
        """
        for name in options:
            if name not in _OPTIONS:
                raise Unsupported(f"COPY has no option {name.upper()}.")
        encoding = _text(options, "encoding", "UTF8")
        if "".join(filter(str.isalnum, encoding)).lower() not in ("utf8", "unicode"):
            raise Unsupported(f"COPY's ENCODING must be UTF8. Convert it from {shown(encoding)}.")
        _switch(options, "freeze")
        return cls(options, columns)

    def read(self, file: BinaryIO, zone: tzinfo) -> Iterator[Rows]:
        """Batches of rows, from the start of the file. Lengths and scales are not applied."""
        self._refuse(["force_quote"], "TO")
        if self._dialect is None:
            return _read_binary(file, self._columns, zone)
        return self._read_records(self._dialect, file, zone)

    def header(self) -> bytes:
        self._refuse(["force_not_null", "force_null"], "FROM")
        if self._match:
            raise Unsupported("HEADER MATCH is only for COPY FROM.")
        if self._dialect is None:
            return _SIGNATURE + bytes(8)
        if not self._header:
            return b""
        names = map(self._escaper(self._dialect), (column.name for column in self._columns))
        return _line(self._dialect.delimiter.join(names))

    def lines(self, rows: Iterable[Sequence[Any]], zone: tzinfo) -> list[bytes]:
        if self._dialect is None:
            return _binary_rows(rows, self._columns)
        join, null = self._dialect.delimiter.join, self._dialect.null
        steps = [
            (writer(column.type), self._escaper(self._dialect, place in self._forced))
            for place, column in enumerate(self._columns)
        ]

        def texts(row: Sequence[Any]) -> list[str]:
            return [
                null if value is None else escape(write(value, zone))
                for (write, escape), value in zip(steps, row, strict=True)
            ]

        return [_line(join(texts(row))) for row in rows]

    def trailer(self) -> bytes:
        return b"\xff\xff" if self.binary else b""

    def _refuse(self, names: list[str], direction: str) -> None:
        for name in names:
            if name in self._options:
                raise Unsupported(f"{name.upper()} is only for COPY {direction}.")

    def _escaper(self, dialect: Dialect, forced: bool = False) -> Callable[[str], str]:
        if isinstance(dialect, Csv) and (forced or len(self._columns) == 1):
            return dialect.quoted if forced else dialect.escaped_alone
        return dialect.escaped

    def _read_records(self, dialect: Dialect, file: BinaryIO, zone: tzinfo) -> Iterator[Rows]:
        header_due = self._header
        for numbers, records in dialect.records(file):
            first = 0
            if header_due and records:
                header_due, first = False, 1
                if self._match:
                    self._check_header(dialect, records[0])
            for start in range(first, len(records), BATCH):
                batch = records[start : start + BATCH]
                yield self._by_columns(dialect, batch, zone) or [
                    self._row(dialect, record, number, zone)
                    for number, record in zip(numbers[start:], batch, strict=False)
                ]

    def _by_columns(self, dialect: Dialect, records: list[str], zone: tzinfo) -> Rows | None:
        """The quick way. None on any fault, which reading by rows then finds and places."""
        with suppress(QueryError):
            if texts := dialect.columns(records, len(self._columns)):
                kinds = (column.type for column in self._columns)
                return list(map(list, zip(*map(_values, kinds, texts, repeat(zone)), strict=True)))
        return None

    def _row(self, dialect: Dialect, record: str, number: int, zone: tzinfo) -> list[Any]:
        row, name = [], None
        try:
            texts = dialect.fields(record) if record or self._columns else []
            _check_width(len(texts), self._columns)
            for column, text in zip(self._columns, texts, strict=True):
                name = column.name
                row.append(None if text is None else reader(column.type)(text, zone))
        except QueryError as error:
            raise located(error, number, name) from None
        return row

    def _check_header(self, dialect: Dialect, record: str) -> None:
        try:
            names = dialect.fields(record)
            _check_width(len(names), self._columns)
            for name, column in zip(names, self._columns, strict=True):
                if name != column.name:
                    found = "null" if name is None else shown(name)
                    raise bad_format(f"The header has {found} in place of {column.name!r}.")
        except QueryError as error:
            raise located(error, 1) from None


def _line(text: str) -> bytes:
    try:
        return f"{text}\n".encode()
    except UnicodeError:
        raise QueryError("A text is not valid Unicode.").coded("22021") from None


def _check_width(count: int, columns: Sequence[Column]) -> None:
    if 0 <= count < len(columns):
        raise bad_format(f"Data for column {columns[count].name} is missing.")
    if count != len(columns):
        raise bad_format(f"It has {count} fields, for {len(columns)} columns.")


def _values(kind: ColumnType, texts: Texts, zone: tzinfo) -> Sequence[Any]:
    if kind.name in ("VARCHAR", "CHAR"):
        return texts
    if kind.name in INTEGER_BITS:
        present: Any = texts
        with suppress(TypeError, ValueError):  # A null, or something for the reader to judge.
            digits = "".join(present).replace("-", "")
            if digits.isascii() and digits.isdigit():
                numbers, limit = list(map(int, present)), 1 << INTEGER_BITS[kind.name] - 1
                if -limit <= min(numbers) and max(numbers) < limit:
                    return numbers
    read = reader(kind)
    return [None if text is None else read(text, zone) for text in texts]


def _text(options: Options, name: str, default: str) -> str:
    value = options.get(name, default)
    if not isinstance(value, str):
        raise QueryError(f"COPY's {name.upper()} takes one value.")
    return value


def _character(options: Options, name: str, default: str) -> str:
    value = _text(options, name, default)
    if len(value) != 1 or not value.isascii():
        raise Unsupported(f"COPY's {name.upper()} must be one ASCII character.")
    if value in "\r\n\0":
        raise _invalid(f"COPY's {name.upper()} cannot be a line end or a zero byte.")
    return value


def _switch(options: Options, name: str) -> bool:
    value = options.get(name, "off")
    state = True if value is None else _SWITCHES.get(str(value).lower())
    if state is None:
        raise QueryError(f"COPY's {name.upper()} takes true or false.")
    return state


def _places(options: Options, name: str, columns: Sequence[Column]) -> frozenset[int]:
    value = options.get(name, ())
    if value == "*":
        return frozenset(range(len(columns)))
    if not isinstance(value, tuple):
        raise _invalid(f"COPY's {name.upper()} takes a list of columns in parentheses.")
    names = [fold(column.name) for column in columns]
    for wanted in value:
        if fold(wanted) not in names:
            message = f"{name.upper()} names {wanted}, which is not among the columns copied."
            raise QueryError(message).coded("42P10")
    return frozenset(names.index(fold(wanted)) for wanted in value)


def _invalid(message: str) -> QueryError:
    return QueryError(message).coded("22023")


def _dialect(options: Options, columns: Sequence[Column]) -> Dialect | None:
    """None for the binary format."""
    name = _text(options, "format", "text").lower()
    if name not in ("text", "csv", "binary"):
        raise _invalid(f"COPY has no format {shown(name)}. Use text, csv or binary.")
    if name == "binary" and ("delimiter" in options or "null" in options):
        raise QueryError("COPY's binary format has no DELIMITER or NULL.")
    for option in _CSV_ONLY if name != "csv" else ():
        if option in options:
            raise Unsupported(f"COPY's {option.upper()} needs FORMAT csv.")
    if name == "binary":
        return None
    delimiter = _character(options, "delimiter", "," if name == "csv" else "\t")
    null = _text(options, "null", "" if name == "csv" else "\\N")
    if "\r" in null or "\n" in null:
        raise _invalid("COPY's NULL cannot hold a line end.")
    if name == "text" and delimiter in _ESCAPE_LETTERS:
        raise _invalid(f"COPY's DELIMITER cannot be {delimiter!r}, which escapes use.")
    if delimiter in null:
        raise Unsupported("COPY's NULL cannot hold the delimiter.")
    return _csv(options, columns, delimiter, null) if name == "csv" else Text(delimiter, null)


def _csv(options: Options, columns: Sequence[Column], delimiter: str, null: str) -> Csv:
    quote = _character(options, "quote", '"')
    if quote == delimiter:
        raise _invalid("COPY's QUOTE and DELIMITER must differ.")
    if quote in null:
        raise Unsupported("COPY's NULL cannot hold the quote.")
    dialect = Csv(delimiter, null, quote, _character(options, "escape", quote))
    dialect.never_null = _places(options, "force_not_null", columns)
    dialect.null_if_quoted = _places(options, "force_null", columns)
    return dialect


def _binary_rows(rows: Iterable[Sequence[Any]], columns: Sequence[Column]) -> list[bytes]:
    count, encoders = len(columns).to_bytes(2), [encoder(column.type) for column in columns]

    def fields(row: Sequence[Any]) -> list[bytes]:
        pairs = zip(encoders, row, strict=True)
        return [NULL if value is None else field(encode(value)) for encode, value in pairs]

    return [count + b"".join(fields(row)) for row in rows]


def _read_binary(file: BinaryIO, columns: Sequence[Column], zone: tzinfo) -> Iterator[Rows]:
    end = file.seek(0, 2)
    file.seek(0)
    head = file.read(19)
    flags, at = int.from_bytes(head[11:15]), 19 + int.from_bytes(head[15:])
    if not head.startswith(_SIGNATURE) or flags >> 16 or at > end:
        raise bad_format("The data does not begin with the header of COPY's binary format.")
    file.seek(at)
    decoders = [(column.name, _column_decoder(column.type, zone)) for column in columns]

    def take(size: int) -> bytes:
        nonlocal at
        if not 0 <= size <= end - at:
            raise bad_format("The data ends in the middle of a row.")
        if at + size - row_start > copy_dialects.MAX_RECORD:
            raise copy_dialects.too_long()
        at += size
        return file.read(size)

    batch: Rows = []
    number, batch_start = 0, at
    while at < end:
        number, row_start, row, name = number + 1, at, [], None
        try:
            count = int.from_bytes(take(2), signed=True)
            if count == -1 and at == end:
                break
            if count == -1:
                raise bad_format("More data follows the end marker.")
            _check_width(count, columns)
            for name, decode in decoders:  # noqa: B007
                size = int.from_bytes(take(4), signed=True)
                row.append(None if size == -1 else decode(take(size)))
        except QueryError as error:
            raise located(error, number, name) from None
        batch.append(row)
        if len(batch) == BATCH or at - batch_start > copy_dialects.CHUNK:
            yield batch
            batch, batch_start = [], at
    if batch:
        yield batch


def _column_decoder(kind: ColumnType, zone: tzinfo) -> Decoder:
    """The type that a column is served as may hold more than the column does."""
    decode = decoder(oid_of(kind))
    if is_spelled_as_json(kind):
        return lambda data: reader(kind)(decode(data), zone)
    if kind.name == "LIST" or kind.name == "TINYINT":
        return lambda data: _fitted(kind, decode(data))
    return decode


def _fitted(kind: ColumnType, value: Any) -> Any:
    element, depth = innermost(kind)
    items = [value]
    for _ in range(depth):
        if not all(isinstance(item, list) for item in items):
            raise QueryError(f"The array has fewer dimensions than {kind}.").coded("22P03")
        items = [inner for item in items for inner in item]
    for item in items:
        if isinstance(item, list):
            raise QueryError(f"The array has more dimensions than {kind}.").coded("22P03")
        if element.name == "TINYINT" and not -128 <= (item or 0) < 128:
            raise out_of_range(str(item), element)
    return value
