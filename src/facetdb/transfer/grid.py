"""Rows of text cells under a header: what delimited files and worksheets have in common.

Empty rows are passed over, and so are columns with neither a name nor a value. Any other cell
that has no name above it, and any row that stops short, is an error.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.spelling import quantity
from facetdb.transfer import formulas
from facetdb.transfer.batches import Cells, Reader, batch_size
from facetdb.transfer.files import InputFile, show
from facetdb.transfer.options import Reading

PADDING = " \t\u00a0"
NULL = "NULL"

_HEAD_ROWS = 30
_REPEATABLE = (":IGNORE", ":LABEL")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_DATA = re.compile(r"(?!(1[89]|20)\d\d$)-?\d+([.,]\d+)?|\d{4}-\d\d-\d\d([T ]\d.*)?", re.ASCII)
"""A number that is not a year, or a date: hardly a name."""


class Rows(NamedTuple):
    """Some rows, their cells end to end. A cell with nothing in it, not even quotes, is null."""

    cells: pa.StringArray
    quoted: pa.BooleanArray
    offsets: pa.Int32Array
    """Where each row begins among the cells, and where the last one ends."""
    lines: pa.Int64Array

    def sums(self, numbers: pa.Array) -> pa.Int64Array:
        """For each row, the sum of its cells' numbers."""
        running = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(numbers.cast(pa.int64()))])
        return pc.subtract(running.take(self.offsets[1:]), running.take(self.offsets[:-1]))

    def filled(self) -> pa.Array:
        """The positions of the rows that are not empty."""
        return pc.indices_nonzero(self.sums(self.cells.is_valid()))

    def row(self, at: int) -> _Row:
        span = slice(self.offsets[at].as_py(), self.offsets[at + 1].as_py())
        return _Row(
            self.lines[at].as_py(), self.cells[span].to_pylist(), self.quoted[span].to_pylist()
        )


class _Row(NamedTuple):
    line: int
    cells: list[str | None]
    quoted: list[bool]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Grid(Reader):
    """A subclass implements `rows`."""

    short_rows = False
    """Whether a row may leave out its last cells when they are empty."""

    def __init__(self, file: InputFile, reading: Reading) -> None:
        super().__init__(file, reading)
        self._head = self._first_rows()
        if reading.header:
            listed = list(reading.header)
        elif self._head:
            self.header_line, listed = self._head[0].line, self._read_header(self._head[0])
        else:
            raise file.fault(None, "it is empty, without even a header")
        self._positions = [at for at, name in enumerate(listed) if name]
        self.names = [listed[at] for at in self._positions]
        if not self.names:
            raise self._unnamed(self._head[0].line if self._head else 1, 0, "")
        seen: set[str] = set()
        for name in self.names:
            if name in seen and name.upper() not in _REPEATABLE:
                raise file.fault(
                    self.header_line,
                    f"two columns are named {show(name)}. Rename one, or {self._rename_advice}",
                )
            seen.add(name)
        # A title must be pointed out before its words are taken for the names of fields.
        self._refuse_misshapen(row for row in self._head if row.line > self.header_line)

    def rows(self) -> Iterator[Rows]:
        raise NotImplementedError

    @property
    def share_read(self) -> float:
        return self.file.share_read

    @property
    def first_lines(self) -> list[int]:
        """The lines of the first few rows below the header."""
        return [row.line for row in self._head if row.line > self.header_line]

    def batches(self, exact: bool) -> Iterator[Cells]:
        last, size = None, batch_size(len(self.names))
        for rows in self.rows():
            values = rows.sums(rows.cells.is_valid())
            wanted = pc.and_(pc.greater(values, 0), pc.greater(rows.lines, self.header_line))
            positions = pc.indices_nonzero(wanted)
            for start in range(0, len(positions), size):
                kept = positions[start : start + size]
                last = rows.row(kept[-1].as_py())
                yield self._columns(rows, kept, pc.sum(values.take(kept)).as_py())
        if last and _TOTAL.fullmatch(label := next(filter(None, last.cells), "")):
            self.notes["total"] = (
                f"{self.file.place(last.line)} begins with {show(label)}, and was imported like "
                "any other row. If it adds up the others, delete it"
            )

    def _first_rows(self) -> list[_Row]:
        head: list[_Row] = []
        for rows in self.rows():
            head += map(rows.row, rows.filled()[: _HEAD_ROWS - len(head)].to_pylist())
            if len(head) > 1:
                break
        return head

    def _read_header(self, row: _Row) -> list[str]:
        listed = []
        for cell, quoted in zip(row.cells, row.quoted, strict=True):
            name = (cell or "").strip()
            if "\0" in name:
                raise self.file.fault(
                    row.line,
                    f"the name {show(name)} has a NUL in it. Pass the file's encoding, such as "
                    "--encoding utf-16-le",
                )
            if self.reading.skip is None and not quoted and _DATA.fullmatch(name):
                raise self.file.fault(
                    row.line,
                    f"{show(name)} looks like a value, not the name of a column. If the file has "
                    "no header, pass --header NAME,NAME,...; if this is the header, pass "
                    f"--skip {row.line - 1}{self._title_advice('; if it is a title, pass ')}",
                )
            listed.append(formulas.release(name) if quoted and self.guards_formulas else name)
        return listed

    def _columns(self, rows: Rows, kept: pa.Array, values: int) -> Cells:
        """The rows at some positions, which have so many `values` between them."""
        starts, lines = rows.offsets.take(kept), rows.lines.take(kept)
        widths = pc.subtract(rows.offsets[1:].take(kept), starts)
        short = pc.less_equal(widths, self._positions[-1])
        if short.true_count and not self.short_rows:
            self._refuse_misshapen(map(rows.row, kept.to_pylist()))
        columns, quoting, taken = [], [], 0
        words = pa.array(self.reading.null, pa.string())
        for position in self._positions:
            at = pc.add(starts, position)
            if short.true_count:
                at = pc.if_else(pc.greater(widths, position), at, None)
            column, quoted = rows.cells.take(at), rows.quoted.take(at).fill_null(False)
            taken += len(column) - column.null_count
            missing = pc.and_not(pc.equal(column, NULL), quoted)
            if len(words):
                missing = pc.or_(missing, pc.is_in(column, words))
            columns.append(pc.if_else(missing, None, column) if missing.true_count else column)
            quoting.append(quoted)
        if taken < values:
            self._refuse_misshapen(map(rows.row, kept.to_pylist()))
        return Cells(self, columns, quoting, lines, self.share_read)

    def _refuse_misshapen(self, rows: Iterable[_Row]) -> None:
        """Raise for the first row that stops short or has a value without a name."""
        named, needed = set(self._positions), self._positions[-1] + 1
        width = len(self.reading.header or self._head[0].cells)
        for row in rows:
            strays = [at for at, cell in enumerate(row.cells) if cell and at not in named]
            if strays and (self.short_rows or len(row.cells) == width):
                raise self._unnamed(row.line, strays[0], row.cells[strays[0]])
            if strays or (len(row.cells) < needed and not self.short_rows):
                text = self.delimiter.join(cell or "" for cell in row.cells)
                header = (
                    f"the header on line {self.header_line}" if self.header_line else "--header"
                )
                advice = self._title_advice("If there is a title above the header, pass ") or (
                    f"Mend the row (a value with {show(self.delimiter)} in it needs quotes), or "
                    "pass --delimiter if another character separates the cells"
                )
                raise self.file.fault(
                    row.line,
                    f"{show(text)} has {quantity(len(row.cells), 'cell')}, but {header} has "
                    f"{width}. {advice}",
                )

    def _unnamed(self, line: int, position: int, value: str | None) -> Exception:
        advice = self._title_advice("If there is a title above the header, pass ")
        return self.file.fault(
            self.header_line or line,
            f"column {position + 1} has no name, but {self.file.unit} {line} has {show(value)} "
            f"in it. {advice or f'Name it, or {self._rename_advice}'}",
        )

    @property
    def _rename_advice(self) -> str:
        return f"replace the header with --skip {self.header_line} --header NAME,NAME,..."

    def _title_advice(self, lead: str) -> str:
        """The --skip that reaches the first full row, if that is a later one that has names."""
        fullest = max(self._head, key=lambda row: row.filled)
        if self.reading.header or fullest is self._head[0]:
            return ""
        if any(cell and _DATA.fullmatch(cell) for cell in fullest.cells):
            return ""
        if fullest.filled > 2 * self._head[0].filled - 1 or self._head[1] is not fullest:
            return f"{lead}--skip {fullest.line - 1}"
        return f"{lead}--skip {fullest.line - 1}; otherwise mend the row"
