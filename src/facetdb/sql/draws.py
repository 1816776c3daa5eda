"""The serial numbers and UUIDs that a statement drew, so that another attempt gets the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_MAX_KEPT = 100_000


class Draws:
    __slots__ = ("_kept",)

    def __init__(self) -> None:
        self._kept: list[tuple[str, Any]] = []

    def take(self, at: int, source: str, make: Callable[[], tuple[Any, bool]]) -> Any:
        """An attempt's draw number `at`. `make` gives a value, and whether a rollback spares it."""
        kept = self._kept
        if at < len(kept) and kept[at][0] == source:
            return kept[at][1]
        value, lasts = make()
        if lasts and at == len(kept) < _MAX_KEPT:
            kept.append((source, value))
        return value
