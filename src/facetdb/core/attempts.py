"""Trying again after a conflict, so that every writer gets through in the end."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from facetdb.core.modes import Mode
from facetdb.errors import Busy, Conflict, Error

if TYPE_CHECKING:
    from facetdb.core.store import Store

T = TypeVar("T")

QUICK = 3
"""This many attempts follow each other without a pause."""

_STARVING_SECONDS = 0.1
_jitter = random.SystemRandom()


class Attempts:
    """Pauses grow, and a writer that still loses asks the others to wait. Always `finish` it."""

    def __init__(self, store: Store, *, writer: bool = True) -> None:
        self.failed = 0
        self._store = store
        self._writer = writer
        self._has_turn = False
        self._began = self._first_pause = time.monotonic()

    def wait(self) -> bool:
        """Call it after each loss. False means that it is time to give up."""
        self.failed += 1
        now = time.monotonic()
        if self.failed <= QUICK:
            self._first_pause = now
        elif now - self._first_pause > self._store.timeout:
            return False
        starving = self._writer and self.failed >= QUICK and now - self._began > _STARVING_SECONDS
        if self.failed > QUICK and (self._has_turn or not starving):
            time.sleep(_jitter.uniform(0, 0.0002 * 2 ** min(self.failed - QUICK, 7)))
        if starving:
            self.take_turn()
        return True

    @property
    def mode(self) -> Mode:
        """For the next attempt at a user's function. A repeated loser locks before it reads."""
        locks = self.failed >= QUICK and self._store.engine.single_writer
        return Mode.LOCKED if locks else Mode.OPTIMISTIC

    def take_turn(self) -> None:
        self._store.engine.reserve_turn()
        self._has_turn = True

    def wait_or_give_up(self) -> None:
        if not self.wait():
            cause = "other writers" if self._writer else "the loss of one snapshot after another"
            raise Busy(
                self._store.engine.obstacle()
                or f"{cause} kept this operation from finishing for "
                f"{self._store.timeout:g} s. Nothing was written; try again."
            ) from None

    def finish(self) -> None:
        if self._has_turn:
            with suppress(Error):  # The turn lapses by itself, and the commit may already stand.
                self._store.engine.release_turn()


def reread(store: Store, read: Callable[[], T]) -> T:
    """Call `read`, which begins a transaction of its own, again whenever that loses."""
    attempts = None
    while True:
        try:
            return read()
        except Conflict:
            attempts = attempts or Attempts(store, writer=False)
            attempts.wait_or_give_up()
