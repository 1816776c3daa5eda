"""Text files as blocks of whole lines. As in Hadoop, a line ends with LF, CR LF or CR."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.errors import BadFile, InvalidArgument
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats.blocks import GARBLED, Cells, flags

BLOCK_BYTES, MAX_LINE_BYTES = 2 << 20, 256 << 20

_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_UNREAD = ("snappy", "lz4", "lzo", "deflate", "xz", "zip")
_NOT_TEXT = {
    codecs.BOM_UTF16_LE: "UTF-16; give the table the property 'serialization.encoding'='UTF-16'",
    codecs.BOM_UTF16_BE: "UTF-16; give the table the property 'serialization.encoding'='UTF-16'",
    b"\x1f\x8b": "compressed; its name must end in .gz",
    b"PK\x03\x04": "a ZIP archive or a workbook, not text",
    b"PAR1\x15": "Parquet, and the table is not STORED AS PARQUET",
    b"ORC\n": "ORC, and the table is not STORED AS ORC",
}


def check(format: Format) -> None:
    try:
        "".encode(format.encoding)
    except (LookupError, ValueError):
        raise InvalidArgument(f"there is no encoding named {format.encoding}") from None


def compression(name: str) -> str:
    """The ending of a file's name, if that says that it is compressed."""
    ending = name.rpartition(".")[2].lower()
    return ending if ending in _UNREAD or ending in _COMPRESSIONS else ""


def of_file(stream: IO[bytes], name: str, format: Format) -> Iterator[bytes]:
    """In UTF-8, without the header and the footer."""
    ending = compression(name)
    if ending in _UNREAD:
        raise BadFile(f"{name}: text may be compressed as .gz, .bz2 or .zst, and not as .{ending}")
    if ending in _COMPRESSIONS:
        stream = pa.CompressedInputStream(stream, _COMPRESSIONS[ending])
    chunks: Iterator[bytes] = iter(partial(stream.read, BLOCK_BYTES), b"")
    if codecs.lookup(format.encoding).name != "utf-8":
        chunks = (text.encode() for text in codecs.iterdecode(chunks, format.encoding, "replace"))
    whole = blocks(_checked(chunks, name), name)
    return _trimmed(whole, format.header, format.footer)


def blocks(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Each ends with a line, and each line with LF alone."""
    held: list[bytes] = []
    for chunk in chunks:
        # A CR at the very end may be half of a CR LF.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield _with_line_feeds(b"".join([*held, memoryview(chunk)[:end]]))
            held.clear()
        held.append(chunk[end:])
        if len(held) > 1 and sum(map(len, held)) > MAX_LINE_BYTES:
            raise BadFile(f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MB")
    if last := b"".join(held):
        yield _with_line_feeds(last + b"\n")


def slices(
    block: bytes, starts: Any, ends: Any, present: Any = None, *, is_ascii: bool = False
) -> Cells:
    """Parts of a block, in order, as text. As in Hive, bytes that are none become U+FFFD."""
    bounds = np.empty(2 * len(starts), np.int32)
    bounds[0::2], bounds[1::2] = starts, ends
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(block)]
    with_gaps = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)
    missing = None if present is None else ~present
    even = pa.array(np.arange(0, len(bounds), 2, dtype=np.int32), mask=missing)
    raw = pc.array_take(with_gaps, even, boundscheck=False)
    if is_ascii:
        return Cells(raw.view(pa.string()))
    try:
        return Cells(raw.cast(pa.string()))
    except pa.ArrowInvalid:
        return mended(raw.to_pylist())


def mended(fields: list[bytes | None]) -> Cells:
    texts = [None if each is None else each.decode(errors="replace") for each in fields]
    spoiled = [bool(text and text.encode() != old) for text, old in zip(texts, fields, strict=True)]
    return Cells(pa.array(texts, pa.string()), flags(spoiled, GARBLED))


def split(block: bytes) -> Cells:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return slices(block, np.concatenate([[0], ends[:-1] + 1]), ends)


class Writer:
    """An `Encoder`. Hive writes no header, and then skips the first rows in its place."""

    def __init__(
        self, stream: IO[bytes], format: Format, heading: str, spell: Callable[[pa.Table], bytes]
    ) -> None:
        self._stream, self._format, self._spell = stream, format, spell
        self._encoder = codecs.getincrementalencoder(format.encoding)()
        self._is_begun = False
        self._put(f"{heading}\n".encode() * format.header)

    def write(self, rows: pa.Table) -> None:
        for batch in rows.to_batches(1 << 16):
            self._put(self._spell(pa.Table.from_batches([batch])))

    def close(self) -> None:
        self._put(b"\n" * self._format.footer)

    def _put(self, text: bytes) -> None:
        if not self._is_begun and text.startswith((codecs.BOM_UTF8, *_NOT_TEXT)):
            text = codecs.BOM_UTF8 + text  # Or the first value would be taken for a signature.
        self._is_begun |= bool(text)
        if codecs.lookup(self._format.encoding).name != "utf-8":
            try:
                text = self._encoder.encode(text.decode())
            except UnicodeError:
                said = f"a value cannot be written in the table's {self._format.encoding}"
                raise InvalidArgument(said).coded("22P05") from None
        self._stream.write(text)


def _checked(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    first = next(chunks, b"")
    for start, what in _NOT_TEXT.items():
        if first.startswith(start) and (start != b"ORC\n" or b"\0" in first[:64]):
            raise BadFile(f"{name} is {what}")
    yield first.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _trimmed(whole: Iterator[bytes], header: int, footer: int) -> Iterator[bytes]:
    held = b""
    for block in whole:
        if header:
            *skipped, block = block.split(b"\n", header)
            header -= len(skipped)
        if footer:
            block, *last = (b"\n" + held + block).rsplit(b"\n", footer + 1)
            held, block = b"\n".join(last), (block + b"\n")[1:]
        if block:
            yield block
