"""Where log-ins run, and how guessing is slowed.

A guesser need not wait to be told no, so it is the next attempt that waits: twice as long after
each failure for one name from one host. Nothing here knows whether the name is a user's.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from facetdb.core.access import Principal
from facetdb.core.runners import Autocommit
from facetdb.core.security import logins
from facetdb.core.security.logins import LoginFailed
from facetdb.core.transaction import Transaction
from facetdb.server.contract import Step
from facetdb.server.logs import event
from facetdb.server.tally import Tally

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
PATIENCE = 10.0
"""An attempt that would wait longer than this is refused, without being checked."""

_FORGIVEN_A_HOST = 20
"""Past this many failures, with any names, a host has one attempt in each first pause."""
_FORGET_SECONDS, _MAX_REMEMBERED = 600.0, 100_000
_AT_ONCE = 2


class Login(Step):
    """One step of logging in, under the name that the client claims. `prove` is from `logins`."""

    __slots__ = ("name",)

    def __init__(
        self,
        name: str,
        prove: Callable[[Transaction], T],
        finish: Callable[[T], None],
        fail: Callable[[Exception], None],
    ) -> None:
        super().__init__(prove, finish, fail)
        self.name, self.long = name, True


class _Record(NamedTuple):
    failures: int
    next_attempt: float


class Doorway:
    """For the loop's thread only."""

    def __init__(self, runner: Autocommit, tallies: dict[str, Tally]) -> None:
        self._runner, self._tallies = runner, tallies
        self._threads = ThreadPoolExecutor(_AT_ONCE, "facetdb-logins")
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._records: dict[Any, _Record] = {}

    async def attempt(self, client: Principal, name: str, prove: Callable[[Transaction], T]) -> T:
        """`prove`, in a transaction of the client as it is so far. May raise `LoginFailed`."""
        host = client.address.rpartition(":")[0]
        claim, give_up = (host, name[:255].casefold()), time.monotonic() + PATIENCE
        try:
            while True:
                async with self._turns:
                    turn = max(self._record(key).next_attempt for key in (host, claim))
                    if turn <= time.monotonic():
                        return await self._checked(client, prove, host, claim)
                if turn > give_up:
                    # Without the name, so that any number of them share an entry of the audit log.
                    await self._read(client, lambda txn: logins.fail(txn, "", "too many attempts"))
                    raise LoginFailed("too many log-ins have failed; try again later")
                await asyncio.sleep(turn - time.monotonic())
        except LoginFailed:  # The name may be a password in the wrong box, so it is not logged.
            self._tallies[client.protocol].refused_logins += 1
            event(
                logging.WARNING, "log-in refused", protocol=client.protocol, address=client.address
            )
            await asyncio.sleep(FIRST_PAUSE)
            raise

    def close(self) -> None:
        self._threads.shutdown()

    async def _checked(
        self, client: Principal, prove: Callable[[Transaction], T], host: str, claim: Any
    ) -> T:
        try:
            return await self._read(client, prove)
        except LoginFailed:
            self._note(claim, lambda count: min(FIRST_PAUSE * 2 ** min(count, 16), LONGEST_PAUSE))
            self._note(host, lambda count: FIRST_PAUSE * (count >= _FORGIVEN_A_HOST))
            raise

    async def _read(self, client: Principal, operation: Callable[[Transaction], T]) -> T:
        read = self._runner.acting_for(client).read
        return await asyncio.get_running_loop().run_in_executor(self._threads, read, operation)

    def _record(self, key: Any) -> _Record:
        found = self._records.get(key)
        is_fresh = found is not None and time.monotonic() < found.next_attempt + _FORGET_SECONDS
        return found if found and is_fresh else _Record(0, 0.0)

    def _note(self, key: Any, pause: Callable[[int], float]) -> None:
        earlier = self._record(key).failures
        self._records.pop(key, None)
        self._records[key] = _Record(earlier + 1, time.monotonic() + pause(earlier))
        if len(self._records) > _MAX_REMEMBERED:
            del self._records[next(iter(self._records))]
