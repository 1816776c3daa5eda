"""Files as a job's input: lines of text, or the records of JSON lines, CSV and Parquet.

They are read here, in order, and decoded as far as possible by whoever maps them.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from typing import IO, NamedTuple

from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import BadFile, InvalidArgument, NotFound, Unsupported
from facetdb.models.warehouse import folders, loading, places
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.folders import File
from facetdb.models.warehouse.formats import lines
from facetdb.sql.context import Context
from facetdb.sql.mapreduce.pieces import JsonLines, Lines, Piece, Records, ramped
from facetdb.sql.mapreduce.progress import Meter
from facetdb.sql.mapreduce.worker import MAP
from facetdb.sql.warehouse import guards

_ENDINGS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "csv": "csv", "tsv": "tsv"}
_ENDINGS |= {"parquet": "parquet", "txt": "text", "log": "text"}
_COMPRESSED = re.compile(r"\.(gz|bz2|zst)$", re.IGNORECASE)
_FOR_A_TABLE = re.compile(r"(; give|, and) the table .*")
"""Advice that a job cannot follow."""
_PIECE_BYTES, _PIECE_ROWS = 1 << 20, 4096


class Options(NamedTuple):
    format: str | None
    encoding: str | None
    delimiter: str | None
    as_lines: bool


def looks_like_path(text: str) -> bool:
    has_ending = "." in text and text.rpartition(".")[2].lower() in _ENDINGS
    return has_ending or text == "." or bool(_COMPRESSED.search(text) or set(text) & set("/\\*?"))


def pieces(
    context: Context, paths: Sequence[str], options: Options, meter: Meter, counters: dict[str, int]
) -> Iterator[Piece]:
    if options.format not in (None, *_READERS):
        raise Unsupported(f"a format is one of {', '.join(_READERS)}, not {options.format!r}")
    store, found = context.txn.store, [file for path in paths for file in _files(context, path)]
    reader, done, total = _Reader(options, counters), 0, sum(file.size for file in found)
    meter.report(MAP, done, total, "bytes")
    for file in found:
        for piece, position in _read(store, file, reader):
            yield piece
            meter.report(MAP, done + position, total, "bytes")
        done += file.size
    meter.report(MAP, done, total, "bytes")


def _read(store: Store, file: File, reader: _Reader) -> Iterator[tuple[Piece, int]]:
    with folders.reading(store, file) as stream:
        for piece in reader.read(stream, places.url(store, file.location)):
            yield piece, file.size if stream.closed else min(stream.tell(), file.size)


def _files(context: Context, path: str) -> list[File]:
    txn, location = context.txn, guards.location(context, path)
    found = [file for each in _expanded(txn, location) for file in loading.matching(txn, each)]
    if not found:
        raise NotFound(f"there are no files at {places.url(txn.store, location)}").coded("58P01")
    return found


def _expanded(txn: Transaction, location: str) -> list[str]:
    """With a pattern in no name but the last."""
    folder, _, last = location.rpartition("/")
    if not set(folder) & set("*?"):
        return [location]
    found = []
    for parent, _, pattern in (each.rpartition("/") for each in _expanded(txn, folder)):
        names = (name for name in places.names_in(txn.store, parent) if fnmatchcase(name, pattern))
        shown = (name for name in names if name == pattern or not places.is_hidden(name))
        found += [f"{parent}/{name}/{last}" for name in sorted(shown)]
    return found


class _Reader:
    def __init__(self, options: Options, counters: dict[str, int]) -> None:
        self._options, self._counters = options, counters
        self._text = Format(encoding=options.encoding or "utf-8")
        self._done = 0
        """Bytes or rows. Pieces grow with it."""
        lines.check(self._text)
        if options.delimiter is not None and len(options.delimiter) != 1:
            raise InvalidArgument(f"a delimiter is one character, not {options.delimiter!r}")

    def read(self, stream: IO[bytes], name: str) -> Iterator[Piece]:
        ending = _COMPRESSED.sub("", name).rpartition(".")[2].lower()
        usual = "text" if self._options.as_lines and ending != "parquet" else _ENDINGS.get(ending)
        format = self._options.format or usual or "text"
        if self._options.delimiter is not None and format not in ("csv", "tsv"):
            raise InvalidArgument(f"delimiter applies to CSV, and {name} is read as {format}")
        return _READERS[format](self, stream, name)

    def text(self, stream: IO[bytes], name: str) -> Iterator[Piece]:
        for block in self._blocks(stream, name):
            if not (self._options.as_lines or block.isascii() or _is_utf8(block)):
                garbled = sum(not _is_utf8(line) for line in block.split(b"\n"))
                self._counters["garbled_lines"] = self._counters.get("garbled_lines", 0) + garbled
            yield Lines(block)

    def jsonl(self, stream: IO[bytes], name: str) -> Iterator[Piece]:
        line = 1
        for block in self._blocks(stream, name):
            yield JsonLines(block, name, line)
            line += block.count(b"\n")

    def csv(self, stream: IO[bytes], name: str, usual: str = ",") -> Iterator[Piece]:
        delimiter = self._options.delimiter or usual
        texts = (io.StringIO(block.decode(), "\n") for block in self._blocks(stream, name))
        csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_BYTES))
        reader = csv.reader(chain.from_iterable(texts), delimiter=delimiter, strict=True)
        rows, batch = (row for row in reader if any(map(str.strip, row))), []
        try:
            header = [each.strip() for each in next(rows, [])]
            self._check_header(header)
            for row in rows:
                if len(row) != len(header):
                    raise csv.Error(f"it has {len(row)} fields, and the header has {len(header)}")
                batch.append(dict(zip(header, row, strict=True)))
                if len(batch) > min(self._done // 1024, _PIECE_ROWS):
                    yield Records(batch)
                    batch = []
        except csv.Error as error:
            raise BadFile(f"{name}, line {reader.line_num}: {error}") from None
        except UnicodeError:
            raise BadFile(f"{name} is not UTF-8; give its encoding, such as cp1252") from None
        yield Records(batch)

    def parquet(self, stream: IO[bytes], name: str) -> Iterator[Piece]:
        from facetdb.models.warehouse.formats import parquet

        for batch in parquet.opened(stream, name).iter_batches(_PIECE_ROWS, use_threads=False):
            most = _PIECE_BYTES * len(batch) // (batch.nbytes + 1)
            yield from map(
                Records, ramped(batch.to_pylist(maps_as_pydicts="lossy"), self._done, most)
            )
            self._done += len(batch)

    def _check_header(self, header: list[str]) -> None:
        if len(header) == 1 and self._options.delimiter is None:
            for sign in (sign for sign in ",;\t|" if sign in header[0]):
                raise csv.Error(f"the fields seem to be parted by {sign!r}; give the delimiter")
        for name in (name for at, name in enumerate(header) if name in header[:at]):
            raise csv.Error(f"the first line must name each column once, and repeats {name!r}")

    def _blocks(self, stream: IO[bytes], name: str) -> Iterator[bytes]:
        try:
            for block in lines.of_file(stream, name, self._text):
                start = 0
                while start < len(block):
                    size = min(self._done // 16, _PIECE_BYTES)
                    end = block.find(b"\n", start + size) + 1 or len(block)
                    yield block[start:end]
                    self._done, start = self._done + end - start, end
        except BadFile as error:
            raise BadFile(_FOR_A_TABLE.sub("; give its encoding or format", str(error))) from None


def _is_utf8(raw: bytes) -> bool:
    try:
        raw.decode()
    except UnicodeError:
        return False
    return True


_READERS: dict[str, Callable[[_Reader, IO[bytes], str], Iterator[Piece]]] = {
    "text": _Reader.text,
    "jsonl": _Reader.jsonl,
    "csv": _Reader.csv,
    "tsv": lambda reader, stream, name: reader.csv(stream, name, "\t"),
    "parquet": _Reader.parquet,
}
