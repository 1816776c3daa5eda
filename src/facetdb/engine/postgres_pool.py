"""The connections that one handle has to PostgreSQL."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from facetdb.engine.postgres_address import Address
from facetdb.engine.postgres_link import Failure, Link
from facetdb.errors import StorageError, UsageError

_IDLE_LINKS = 16
_WARM_LINKS = 2
"""One call may need this many at once."""
_WARM_SECONDS, _SPARE_SECONDS = 60.0, 2.0
"""How long those, and the others, are kept unused. A server has few to share among its clients."""


class Pool:
    """There is no upper bound, as one thread may need a second link to finish with its first."""

    def __init__(self, address: Address, patience: float, tend: Callable[[], None]) -> None:
        """`tend` runs on a thread of its own in each process that connects."""
        self._tend = tend
        self._tended_process = 0
        self._address = address
        self._patience = patience
        self._idle: deque[Link] = deque()
        """The longest unused comes first."""
        self._links: set[Link] = set()
        self.closed = False

    def borrow(self) -> Link:
        """A link, which may turn out to be dead."""
        while self._idle:
            try:
                link = self._idle.pop()
            except IndexError:
                break
            if not link.closed:
                return link
        return self.connect()

    def connect(self, *, patient: bool = True) -> Link:
        """A new link. Waits for a server that is restarting."""
        give_up, pause = time.monotonic() + self._patience * patient, 0.01
        while not self.closed:
            try:
                link = Link(self._address, self._patience)
            except Failure as failure:
                if time.monotonic() + pause >= give_up:
                    raise StorageError(f"cannot reach {self._address.name}: {failure}") from None
                time.sleep(pause)
                pause = min(pause * 2, 0.5)
                continue
            self._adopt(link)
            if not self.closed:
                return link
            link.close()
        raise UsageError("the database is closed")

    def give_back(self, link: Link) -> None:
        if link.closed:
            self._close_idle()  # Whatever ended it has probably ended them.
        elif len(self._idle) >= _IDLE_LINKS:
            link.close()
        else:
            link.idle_since = time.monotonic()
            self._idle.append(link)
            if self.closed:
                self._close_idle()

    def expire(self) -> None:
        """Close the links that have gone unused for too long."""
        with suppress(IndexError):
            while True:
                kept = _SPARE_SECONDS if len(self._idle) > _WARM_LINKS else _WARM_SECONDS
                if time.monotonic() - self._idle[0].idle_since < kept:
                    return
                self._idle.popleft().close()

    def open_links(self) -> list[Link]:
        return [link for link in self._links.copy() if not link.closed]

    def close(self) -> None:
        """Links that are in use are closed as they come back."""
        self.closed = True
        self._close_idle()

    def _adopt(self, link: Link) -> None:
        self._links.difference_update([old for old in self._links.copy() if old.closed])
        self._links.add(link)
        if self._tended_process != os.getpid():
            self._tended_process = os.getpid()
            threading.Thread(target=self._tend, name="facetdb-postgres", daemon=True).start()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
