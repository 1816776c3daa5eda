"""The syntax of COPY's text and CSV formats: files cut into records, and records into fields.

It deals in texts, with None for null, and knows no types. A record is one line, unless a line end
is escaped or quoted. The first line end decides whether all are LF, CRLF or CR.
"""

from __future__ import annotations

import codecs
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import BinaryIO

from facetdb.errors import QueryError
from facetdb.server.postgres.binary import decode_text

MAX_RECORD = 64 << 20
"""The characters in one line, or the bytes in one binary row."""
CHUNK = 1 << 20

Texts = Sequence[str | None]

_END = "\\."
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.?))", re.DOTALL)
_ESCAPED_BYTES = {letter.encode(): control.encode() for letter, control in _CONTROLS.items()}


def bad_format(reason: str) -> QueryError:
    return QueryError(reason).coded("22P04")


def too_long() -> QueryError:
    return QueryError(f"It is longer than the limit of {MAX_RECORD >> 20} MB.").coded("54000")


def located(error: QueryError, line: int, column: str | None = None) -> QueryError:
    if column is None:
        return QueryError(f"COPY, line {line}: {error}").coded(error.sqlstate)
    message = f"COPY, line {line}, column {column}: {error}"
    return QueryError(message).coded(error.sqlstate, column=column)


def _check_encoding(text: str) -> None:
    if "\0" in text or not text.isascii():
        decode_text(text.encode(errors="surrogateescape"))


class Dialect(ABC):
    def __init__(self, delimiter: str, null: str, special: str) -> None:
        self.delimiter, self.null = delimiter, null
        self.special = special
        """Without this character, a line is a record and every delimiter ends a field."""

    @abstractmethod
    def continues(self, line: str, continued: bool) -> bool:
        """Whether the line end after `line` is data. `continued` says so of the one before it."""

    @abstractmethod
    def _split(self, record: str) -> list[str | None]: ...

    @abstractmethod
    def escaped(self, text: str) -> str:
        """A field as it is written."""

    def _nulled(self, texts: list[str], place: int) -> Texts:
        null = self.null
        return [None if text == null else text for text in texts] if null in texts else texts

    def fields(self, record: str) -> list[str | None]:
        _check_encoding(record)
        return self._split(record)

    def columns(self, records: list[str], width: int) -> Sequence[Texts] | None:
        """The fields by column, or None unless every record has `width` of them."""
        joined = self.delimiter.join(records)
        _check_encoding(joined)
        texts, specials = joined.split(self.delimiter), joined.count(self.special)
        if specials and self.special == "\\" and self.null == "\\N":
            specials -= texts.count(self.null)
        if specials or "\r" in joined or "\n" in joined:
            rows = [self._split(record) for record in records]
            return list(zip(*rows, strict=True)) if set(map(len, rows)) == {width} else None
        if set(map(str.count, records, repeat(self.delimiter))) != {width - 1}:
            return None
        return [self._nulled(texts[place::width], place) for place in range(width)]

    def records(self, file: BinaryIO) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Runs of records, with the line on which each starts, up to the end or a `\\.`."""
        ending, number = self._line_end(file), 1
        held, start = io.StringIO(newline=""), 0  # A record that goes on, and its first line.
        for lines, special in self._lines(file, ending):
            numbers: Sequence[int] = range(number, number + len(lines))
            number += len(lines)
            if special or start:
                starts, records = [], []
                for at, line in zip(numbers, lines, strict=True):
                    if (start or self.special in line) and self.continues(line, bool(start)):
                        start = start or at
                        held.write(line + ending)
                        if held.tell() > MAX_RECORD:
                            raise located(too_long(), start)
                        continue
                    starts.append(start or at)
                    records.append(held.getvalue() + line if start else line)
                    if start:
                        held, start = io.StringIO(newline=""), 0
                numbers, lines = starts, records
            if _END in lines:
                yield numbers, lines[: lines.index(_END)]
                return
            yield numbers, lines
        if start:
            raise located(bad_format("The data ends inside a quote or an escape."), start)

    def _lines(self, file: BinaryIO, ending: str) -> Iterator[tuple[list[str], bool]]:
        """Invalid bytes pass as surrogates, to be refused once their line is known."""
        file.seek(0)
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        rest, number = "", 1
        while chunk := file.read(CHUNK):
            text = rest + decode(chunk)
            lines = text.split(ending)
            if len(lines[0]) > MAX_RECORD:
                raise located(too_long(), number)
            rest = lines.pop()
            number += len(lines)
            yield lines, self.special in text
        if rest := rest + decode(b"", True):
            yield [rest], True

    def _line_end(self, file: BinaryIO) -> str:
        size = 4096
        while True:
            file.seek(0)
            head = file.read(size + 1).decode("latin-1")  # One more, to see the LF after a CR.
            at, continued = 0, False
            for found in re.finditer("[\r\n]", head[:size]):
                continued = self.continues(head[at : found.start()], continued)
                if not continued:
                    return "\r\n" if head.startswith("\r\n", found.start()) else found[0]
                at = found.end()
            if len(head) <= size or size >= MAX_RECORD:
                return "\n"
            size *= 4


class Text(Dialect):
    def __init__(self, delimiter: str, null: str) -> None:
        super().__init__(delimiter, null, "\\")
        escapes = {"\\": "\\", delimiter: delimiter} | {v: k for k, v in _CONTROLS.items()}
        self._escapes = {ord(plain): "\\" + letter for plain, letter in escapes.items()}
        self._needs_escapes = re.compile(f"[{re.escape(''.join(escapes))}]").search
        self._marks = re.compile(rf"\\.|[\r\n{re.escape(delimiter)}]", re.DOTALL).finditer

    def continues(self, line: str, continued: bool) -> bool:
        return (len(line) - len(line.rstrip("\\"))) % 2 == 1

    def _split(self, record: str) -> list[str | None]:
        if "\r" in record or "\n" in record or _END in record or "\\" + self.delimiter in record:
            texts = self._split_carefully(record)
        else:
            texts = record.split(self.delimiter)
        null = self.null
        return [None if t == null else _unescaped(t) if "\\" in t else t for t in texts]

    def _split_carefully(self, record: str) -> list[str]:
        texts, at = [], 0
        for found in self._marks(record):
            if found[0] == self.delimiter:
                texts.append(record[at : found.start()])
                at = found.end()
            elif found[0] == _END:
                raise bad_format("The end marker \\. must be alone on its line.")
            elif len(found[0]) == 1:
                raise bad_format("Line ends must all be alike. Write \\r or \\n for one in data.")
        return [*texts, record[at:]]

    def escaped(self, text: str) -> str:
        return text.translate(self._escapes) if self._needs_escapes(text) else text


def _unescaped(text: str) -> str:
    """Numeric escapes give bytes, which together must be UTF-8."""
    return decode_text(_ESCAPE.sub(_escaped_byte, text.encode()))


def _escaped_byte(found: re.Match[bytes]) -> bytes:
    octal, hexadecimal, other = found.groups()
    if other is not None:
        return _ESCAPED_BYTES.get(other, other)
    return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])


class Csv(Dialect):
    def __init__(self, delimiter: str, null: str, quote: str, escape: str) -> None:
        super().__init__(delimiter, null, quote)
        self.quote, self.escape = quote, escape
        self.never_null: frozenset[int] = frozenset()
        """The places of the columns where the null text is data, even without quotes."""
        self.null_if_quoted: frozenset[int] = frozenset()
        self._escapes = {ord(mark): escape + mark for mark in (quote, escape)}
        self._needs_quotes = re.compile(f"[\r\n{re.escape(delimiter + quote)}]").search
        self._marks = re.compile(f"[{re.escape(quote + escape)}]").finditer

    def continues(self, line: str, continued: bool) -> bool:
        if self.quote == self.escape:
            return continued != line.count(self.quote) % 2
        return len(self._stretches(self.quote * continued + line)) % 2 == 0

    def _stretches(self, record: str) -> list[str]:
        """The text outside and inside quotes by turns, with its escapes undone."""
        if self.quote == self.escape:
            stretches = record.split(self.quote)
            for place in range(2, len(stretches) - 1, 2):
                if not stretches[place]:  # Closed and opened at once: a doubled quote.
                    stretches[place - 1] += self.quote
            return stretches
        pieces: list[str] = []
        stretches, at, skipped = [], 0, -1
        for found in self._marks(record):
            here = found.start()
            if here == skipped:
                continue
            if found[0] == self.quote:
                stretches.append("".join(pieces) + record[at:here])
                pieces, at = [], here + 1
            elif len(stretches) % 2 and record.startswith((self.quote, self.escape), here + 1):
                pieces.append(record[at:here])
                at = skipped = here + 1
        return [*stretches, "".join(pieces) + record[at:]]

    def _nulled(self, texts: list[str], place: int) -> Texts:
        return texts if place in self.never_null else super()._nulled(texts, place)

    def _split(self, record: str) -> list[str | None]:
        texts: list[str] = []
        pieces: list[str] = []
        quoted = set()
        for turn, stretch in enumerate(self._stretches(record)):
            if turn % 2:
                pieces.append(stretch)
                quoted.add(len(texts))
                continue
            if "\r" in stretch or "\n" in stretch:
                raise bad_format("Line ends must all be alike. Quote a field that holds one.")
            first, *others = stretch.split(self.delimiter)
            pieces.append(first)
            if others:
                texts.append("".join(pieces))
                pieces = [others.pop()]
                texts += others
        texts.append("".join(pieces))
        return [
            None if text == self.null and self._is_null(place, place in quoted) else text
            for place, text in enumerate(texts)
        ]

    def _is_null(self, place: int, quoted: bool) -> bool:
        return place in self.null_if_quoted if quoted else place not in self.never_null

    def escaped(self, text: str) -> str:
        return self.quoted(text) if text == self.null or self._needs_quotes(text) else text

    def escaped_alone(self, text: str) -> str:
        """The only field of its line, which must not look like the end of the data."""
        return self.quoted(text) if text == _END else self.escaped(text)

    def quoted(self, text: str) -> str:
        return self.quote + text.translate(self._escapes) + self.quote
