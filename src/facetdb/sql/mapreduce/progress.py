"""How far a job has come, for a callback or a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import NamedTuple, Self

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.1


class Progress(NamedTuple):
    stage: str
    """map, reduce or write."""
    done: int
    total: int | None
    unit: str
    """bytes of files, records, batches of one key's values, or rows."""

    def __str__(self) -> str:
        amount = (
            f"{self.done / 1e6:,.0f} MB" if self.unit == "bytes" else f"{self.done:,} {self.unit}"
        )
        return f"{self.stage}: {amount}" + (f", {self.done / self.total:.0%}" if self.total else "")


class Meter:
    def __init__(self, wanted: Callable[[Progress], object] | bool | None) -> None:
        """None draws if standard error is a terminal, and only once the job has proved long."""
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._callback = wanted if callable(wanted) else None
        self._draws = is_terminal if wanted is None else wanted is True
        self._due = time.monotonic() + _QUIET_SECONDS * (wanted is None)
        self._width = 0

    def report(self, stage: str, done: int, total: int | None, unit: str) -> None:
        if self._callback is not None:
            self._callback(Progress(stage, done, total, unit))
        elif self._draws and time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            self._draw(str(Progress(stage, done, total, unit)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._width = len(line)
