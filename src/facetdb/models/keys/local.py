"""A conversation with a client in this process, which takes replies as values and not as bytes."""

import threading

from facetdb.core.runners import Runner
from facetdb.errors import AccessDenied
from facetdb.models.keys.replies import CommandError, Reply
from facetdb.models.keys.session import Session

_ADDRESS = "in-process:0"


class LocalSession(Session):
    """Its client's own thread drives it, and waits on `woken`. A subclass supplies `log_in`."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner.store, runner.principal, _ADDRESS, _ADDRESS)
        self.protocol = 3
        self.woken = threading.Event()

    def render(self, reply: Reply) -> Reply:
        return reply

    def complain(self, error: Exception) -> None:
        if not isinstance(error, CommandError | AccessDenied):
            raise error
        super().complain(error)

    def log_out(self) -> None:
        """Its principal never changes."""

    def wake(self) -> None:
        self.woken.set()

    def drop(self) -> None:
        self.finished = True
        self.wake()
