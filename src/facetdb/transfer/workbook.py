"""One sheet of an xlsx workbook, as a grid of text.

A number or date cell becomes the text that a CSV file would have for it, and a text cell counts
as quoted, so the same rules choose the types of both kinds of file. A workbook cannot leave text
without quotes, so here they keep only numbers from being typed, and not dates.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.cell.read_only import EMPTY_CELL

from facetdb.errors import Error
from facetdb.transfer.batches import BATCH_CELLS, BATCH_RECORDS
from facetdb.transfer.files import InputFile, option, show
from facetdb.transfer.grid import NULL, PADDING, Grid, Rows
from facetdb.transfer.options import Reading

_ZERO_PADDED = re.compile("00+")


class Workbook(Grid):
    short_rows = True

    def __init__(self, file: InputFile, reading: Reading) -> None:
        self.file, self.reading = file, reading
        self._share_read = 0.0
        with self._opened(data_only=True) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            filled = [
                title
                for title, sheet in sheets.items()
                if reading.sheet is None and sheet.sheet_state == "visible" and _has_values(sheet)
            ]
        if reading.sheet is None:
            self._title = (filled or list(sheets) or [""])[0]
        else:
            folded = {title.casefold(): title for title in sheets}
            self._title = folded.get(reading.sheet.casefold(), reading.sheet)
        if self._title not in sheets:
            listed = ", ".join(map(show, sheets))
            raise file.fault(None, f"it has no sheet {show(self._title)}; it has {listed}")
        if len(filled) > 1:
            raise file.fault(
                None,
                f"it has the sheets {', '.join(map(show, filled))}. Say which to import, as in "
                f"{option('--sheet', filled[0])}",
            )
        super().__init__(file, reading)

    @property
    def share_read(self) -> float:
        return self._share_read

    def rows(self) -> Iterator[Rows]:
        with self._opened(data_only=True) as book, ExitStack() as cleanup:
            sheet = book[self._title]
            height = sheet.max_row
            formulas = _Formulas(
                lambda: cleanup.enter_context(self._opened(data_only=False))[self._title]
            )
            numbered = islice(enumerate(_rows(sheet), 1), self.reading.skip or 0, None)
            while True:
                cells: list[str | None] = []
                quoted: list[bool] = []
                offsets, lines = [0], []
                with warnings.catch_warnings(action="ignore"):
                    for line, row in islice(numbered, BATCH_RECORDS):
                        for cell in row:
                            text = self._text(cell, formulas)
                            cells.append(text)
                            quoted.append(type(cell.value) is str and text not in (None, NULL))
                        offsets.append(len(cells))
                        lines.append(line)
                        if len(cells) > BATCH_CELLS:
                            break
                if not lines:
                    return
                self._share_read = min(1.0, lines[-1] / (height or lines[-1]))
                yield Rows(
                    pa.array(cells, pa.string()),
                    pa.array(quoted, pa.bool_()),
                    pa.array(offsets, pa.int32()),
                    pa.array(lines),
                )

    def _text(self, cell: Any, formulas: "_Formulas") -> str | None:
        value = cell.value
        if value is None:
            if cell is not EMPTY_CELL and cell.data_type == "n" and formulas.has(cell):
                raise self.file.fault(
                    cell.row,
                    f"the formula in {cell.coordinate} has never been calculated. Open the "
                    "workbook in a spreadsheet and save it",
                )
            return None
        if isinstance(value, str):
            return value.strip(PADDING) or None
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            number = Decimal(repr(value))
            text = f"{number:f}".removesuffix(".0") if abs(number.adjusted()) < 16 else repr(value)
            if text.isdigit() and _ZERO_PADDED.fullmatch(cell.number_format):
                return text.zfill(len(cell.number_format))
            return text.replace(".", self.reading.decimal or ".")
        if isinstance(value, timedelta):
            minutes, seconds = divmod(abs(value), timedelta(minutes=1))
            sign = "-" * (value < timedelta())
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
        if isinstance(value, datetime) and value.time() == time():
            return value.date().isoformat()
        return str(value)

    @contextmanager
    def _opened(self, data_only: bool) -> Iterator[Any]:
        with self.file.explaining(), self.file.open() as stream:
            try:
                with warnings.catch_warnings(action="ignore"):  # Of styles and other features.
                    book = openpyxl.load_workbook(
                        stream, read_only=True, data_only=data_only, keep_links=False
                    )
                yield book
            except (Error, MemoryError):
                raise
            except Exception as error:  # openpyxl has no class of its own for a damaged file.
                raise self.file.fault(None, f"it is not a sound xlsx workbook ({error})") from None


class _Formulas:
    """Tells a formula without a result from an empty cell, opening the sheet again if asked."""

    def __init__(self, open_sheet: Callable[[], Any]) -> None:
        self._open_sheet = open_sheet
        self._rows: Iterator[Any] | None = None
        self._line, self._row = 0, ()

    def has(self, cell: Any) -> bool:
        """Ask in the order of the rows."""
        self._rows = self._rows or _rows(self._open_sheet())
        while self._line < cell.row:
            self._line, self._row = self._line + 1, next(self._rows)
        return bool(self._row[cell.column - 1].data_type == "f")


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs understate them, which would cut the sheet short.
    yield from sheet.iter_rows()


def _has_values(sheet: Any) -> bool:
    return any(cell.value is not None for row in _rows(sheet) for cell in row)
