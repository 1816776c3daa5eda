"""Results for people and for programs. Stored text is shown, and never obeyed by the terminal."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from io import BytesIO
from typing import Any

from facetdb.core.columns import ColumnType

_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_MAX_PADDING = 60
"""A longer value is shown whole, but does not widen the rest of its column."""


def printable(text: str) -> str:
    """Text with its control characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in _UNPRINTABLE
        or unicodedata.bidirectional(character) in _REORDERING
        else character
        for character in text
    )


def table_lines(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    from rich.cells import cell_len

    texts = [[printable(name) for name in names], *([show(v) for v in row] for row in rows)]
    widths = [min(_MAX_PADDING, max(map(cell_len, column))) for column in zip(*texts, strict=True)]
    numeric = [any(_is_number(row[at]) for row in rows) for at in range(len(names))]
    texts.insert(1, ["-" * width for width in widths])
    for line in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        cells = zip(line, gaps, numeric, strict=True)
        yield "  ".join(gap + text if right else text + gap for text, gap, right in cells).rstrip()


def expanded_lines(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """A line for each value, and an empty one between rows."""
    from rich.cells import cell_len

    labels = list(map(printable, names))
    width = min(_MAX_PADDING, max(map(cell_len, labels)))
    for number, row in enumerate(rows):
        yield from [""] * bool(number)
        for label, value in zip(labels, row, strict=True):
            yield f"{label}{' ' * (width - cell_len(label))}  {show(value)}"


def write_rows(
    names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    format: str,
    types: Sequence[ColumnType] = (),
) -> None:
    """As "csv" or "jsonl", on standard output."""
    from facetdb.transfer import writers

    if sys.stdout.isatty():
        writers.write_rows(names, rows, format, data := BytesIO(), types)
        write_data(data.getvalue())
    else:
        writers.write_rows(names, rows, format, sys.stdout.buffer, types)
        sys.stdout.flush()


def say(message: str) -> None:
    """On standard error, so that it is never taken for data."""
    print(printable(message), file=sys.stderr)


def write_data(data: bytes) -> None:
    """A file or a pipe gets every byte, and a terminal only what is printable."""
    if sys.stdout.isatty():
        data = "\n".join(map(printable, data.decode(errors="replace").split("\n"))).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def show(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{show(name)}: {show(v)}' for name, v in value.items())}}}"
    return printable(str(value))
