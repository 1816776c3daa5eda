"""Answers on standard output, and what is said of them on standard error.

Whatever reaches a terminal or the pager has passed through `printable`.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import Any

from rich.cells import cell_len
from rich.console import Console

from facetdb.cli import output
from facetdb.cli.output import printable
from facetdb.cli.shell import Format
from facetdb.core.spelling import quantity
from facetdb.languages.contract import Answer
from facetdb.models.keys.replies import Status
from facetdb.sql.result import Result

Rows = Iterable[Sequence[Any]]
Stopped = Callable[[], bool]

_ACKNOWLEDGEMENTS = b"OK", b"QUEUED"
_PAGER_PROMPT = "arrows scroll, / searches, q returns?e (END)."


class Printer:
    def __init__(self, format: Format, *, interactive: bool, private: bool) -> None:
        """If it is `private`, the pager is asked to keep nothing on the disk."""
        self.format, self.pages = format, interactive
        self._interactive, self._private, self._has_printed = interactive, private, False
        self._console = Console(stderr=True, highlight=False)

    def answer(
        self, language: str, answer: Answer, seconds: float | None, stopped: Stopped
    ) -> None:
        """Once it is `stopped`, no more of the data is printed."""
        result, value, said = answer
        count = ""
        if result is not None and result.columns:
            self._rows(language, result, stopped)
            count = quantity(result.rowcount, "row")
        elif isinstance(value, Status) and value in _ACKNOWLEDGEMENTS:
            said = value.decode()
        elif result is None:
            self._value(language, value, bool(said), stopped)
            count, said = said, ""
        said = ", ".join(filter(None, [count * self._interactive, said]))
        if seconds is not None:
            said += f" ({seconds:,.2f} s)" if seconds >= 1 else f" ({seconds * 1000:.1f} ms)"
        if said:
            self.say(said.lstrip(), "dim")

    def warn(self, text: str) -> None:
        self.say(text, "yellow")

    def complain(self, before: str, message: str = "", *advice: str) -> None:
        for line in (printable(before) + message).split("\n"):
            self.say(line, "red")
        for line in filter(None, advice):
            self.warn(line)

    def lines(
        self, lines: Iterable[str], stopped: Stopped = lambda: False, *, wraps: bool = True
    ) -> None:
        """They must be printable already. Unless they may wrap, wide ones are paged."""
        unread = _until(stopped, lines)
        if self.pages and sys.stdout.isatty():
            width, height = shutil.get_terminal_size()
            first = list(islice(unread, height))
            unread = chain(first, unread)
            needed = sum(max(cell_len(line) - 1, 0) // width + 1 for line in first)
            fits = needed < height - 1 and (wraps or needed == len(first))
            if not fits and self._page(unread, wraps):
                return
        sys.stdout.writelines(f"{line}\n" for line in unread)
        sys.stdout.flush()

    def say(self, text: str, style: str) -> None:
        if self._console.is_terminal:
            self._console.out(printable(text), style=style)
        else:
            print(printable(text), file=sys.stderr)

    def _rows(self, language: str, result: Result, stopped: Stopped) -> None:
        rows: Rows = _until(stopped, result.exact_rows())
        is_data = self.format in (Format.csv, Format.jsonl)
        if language == "cypher":
            from facetdb.cli.shell.spelling import drawn
            from facetdb.sql.bridge import plain

            rows = ((plain if is_data else drawn)(list(row)) for row in rows)
        if is_data:
            types = () if language == "cypher" else result.types
            return output.write_rows(result.columns, rows, self.format, types)
        listed = list(rows)
        is_table = self.format is Format.table and not self._is_better_expanded(result, listed)
        lines = (output.table_lines if is_table else output.expanded_lines)(result.columns, listed)
        apart, self._has_printed = self._has_printed and not self._interactive, True
        return self.lines(chain([""] * apart, lines), stopped, wraps=not is_table)

    def _is_better_expanded(self, result: Result, rows: list[Sequence[Any]]) -> bool:
        """For a few rows that are wider than the window."""
        width, height = shutil.get_terminal_size()
        is_few = 0 < len(rows) <= max(1, height // (len(result.columns) + 1) // 2)
        if not (is_few and self._interactive and sys.stdout.isatty()):
            return False
        return max(map(cell_len, output.table_lines(result.columns, rows))) > width

    def _value(self, language: str, value: Any, is_many: bool, stopped: Stopped) -> None:
        from facetdb.cli.shell import spelling

        values = _until(stopped, value if is_many else [value])
        if self.format in (Format.table, Format.expanded):
            spell = spelling.reply_lines if language == "redis" else spelling.document_lines
            return self.lines(chain.from_iterable(map(spell, values)), stopped)
        plain = list(map(spelling.plain_reply, values) if language == "redis" else values)
        if self.format is Format.jsonl:
            from facetdb.transfer.text import plain_json

            return output.write_data("".join(f"{plain_json(v)}\n" for v in plain).encode())
        documents = [each if isinstance(each, dict) else {"value": each} for each in plain]
        fields = list(dict.fromkeys(chain.from_iterable(documents)))
        rows = ([each.get(name) for name in fields] for each in documents)
        return output.write_rows(list(map(str, fields)), rows, self.format) if fields else None

    def _page(self, lines: Iterable[str], wraps: bool) -> bool:
        """False, with no line taken, if there is no pager."""
        settings = {"LESS": f"-FX{'' if wraps else 'S'} -Ps{_PAGER_PROMPT}", **os.environ}
        settings |= {"LESSHISTFILE": "-"} if self._private else {}
        try:
            command = shlex.split(os.environ.get("PAGER", "less"))
            pager = subprocess.Popen(command, stdin=subprocess.PIPE, env=settings)
        except (IndexError, OSError, ValueError):
            return False
        with suppress(BrokenPipeError), pager:
            assert pager.stdin is not None
            pager.stdin.writelines(f"{line}\n".encode() for line in lines)
        pager.wait()
        return True


def _until(stopped: Stopped, items: Iterable[Any]) -> Iterator[Any]:
    return takewhile(lambda _: not stopped(), items)
