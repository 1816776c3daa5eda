"""A job whose mapper, combiner and reducer are programs, as in Hadoop streaming.

They read and write lines. A line's key is what stands before its first tab, or else all of it.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, time
from itertools import chain, islice
from typing import Any, ClassVar

from facetdb.sql.mapreduce.pieces import Lines, Piece, Records
from facetdb.sql.mapreduce.work import Entry, Groups, Job, dumps, grouped
from facetdb.sql.programs import piped

_CHUNK_BYTES, _LINES_AT_ONCE = 1 << 18, 1024
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPED = re.compile(r"[\\\t\n\r]")


@dataclass(frozen=True)
class Programs(Job):
    """As Hadoop's by default, it has one reducer, and the result is in the order that gave it."""

    folder: str | None = None
    """Where the programs run, if not in the working directory."""
    has_one_reducer: ClassVar[bool] = True

    def reduced(self, entries: Iterable[Entry]) -> Generator[Entry, None, None]:
        groups = ((key, values) for _, key, values in grouped(entries))
        with closing(self._lines(self.reducer, _spelled(groups))) as output:
            for number, line in enumerate(chain.from_iterable(output)):
                key, tab, value = line.decode(errors="surrogateescape").partition("\t")
                yield number.to_bytes(6), dumps((key, value if tab else None))

    def _fill(self, groups: Groups, pieces: Iterable[Piece]) -> Iterator[tuple[int, Any, Any]]:
        chunks = map(_as_lines, pieces)
        if (first := next(chunks, None)) is None:  # A program may write even if it reads nothing.
            return
        with closing(self._lines(self.mapper, chain([first], chunks))) as output:
            for lines in output:
                yield len(lines), *_add(groups, lines)

    def _combine(self, groups: Groups) -> None:
        if groups:
            given = sorted(groups.items())
            groups.clear()
            for lines in self._lines(self.combiner, _spelled(given)):
                _add(groups, lines)

    def _lines(self, command: str, chunks: Iterable[bytes]) -> Generator[list[bytes], None, None]:
        """What a program writes, in lists that are never empty. A line may end with CR LF."""
        held: list[bytes] = []
        with closing(piped(command, chunks, folder=self.folder)) as output:
            for chunk in output:
                whole, ended, rest = chunk.rpartition(b"\n")
                if ended:
                    block = b"".join([*held, whole, ended])
                    yield block.replace(b"\r\n", b"\n").split(b"\n")[:-1]
                    held.clear()
                held.append(rest)
        if last := b"".join(held):
            yield [last]


def _add(groups: Groups, lines: list[bytes]) -> tuple[bytes, bytes]:
    """Returns the last key and value."""
    for line in lines:
        key, _, value = line.partition(b"\t")
        groups[key].append(value)
    return key, value


def _spelled(groups: Iterable[tuple[bytes, Iterable[bytes]]]) -> Iterator[bytes]:
    held, size = [], 0
    for key, values in groups:
        start, rest = key + b"\t", iter(values)
        while some := list(islice(rest, _LINES_AT_ONCE)):
            held.append(start + (b"\n" + start).join(some) + b"\n")
            if (size := size + len(held[-1])) >= _CHUNK_BYTES:
                yield b"".join(held)
                held, size = [], 0
    yield b"".join(held)


def _as_lines(piece: Piece) -> bytes:
    """A line as it is, a row with tabs between its fields, and any other record as JSON."""
    if isinstance(piece, Lines):
        return piece.block
    if isinstance(piece, Records) and not piece.schemaless:
        lines = ("\t".join(map(_field, row.values())) for row in piece.records())
    else:
        lines = (_json(record) for record in piece.records())
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")


def _field(value: Any) -> str:
    if value is None:
        return "\\N"
    if isinstance(value, bool | list | tuple | dict):
        return _json(value)
    if isinstance(value, bytes):
        return _json(value)[1:-1]
    text = value.isoformat() if isinstance(value, date | time) else str(value)
    return _ESCAPED.sub(lambda found: _ESCAPES[found[0]], text)


def _json(value: Any) -> str:
    from facetdb.columnar.kinds import to_json

    return to_json(value)
