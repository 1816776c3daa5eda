"""The `timeout` that a query in Cypher, SPARQL, XPath or XQuery is given."""

import time
from collections.abc import Callable

from facetdb.errors import InvalidArgument, QueryError

TIMEOUT = 60.0
"""Unless the caller says otherwise."""

_FOR_EVER = 1e8


class Overdue(QueryError):
    sqlstate = "57014"


def seconds_of(timeout: float | None) -> float:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise InvalidArgument("timeout is a positive number of seconds, or None for no limit")
    return min(timeout or _FOR_EVER, _FOR_EVER)


class Deadline:
    """For whoever waits for a child process. The time runs from now."""

    def __init__(self, timeout: float | None, check: Callable[[], object]) -> None:
        """`check` is called often meanwhile, and raises if the request is cancelled."""
        self._seconds, self._check = seconds_of(timeout), check
        self._end = time.monotonic() + self._seconds

    def left(self) -> float:
        """The seconds. Raises if there are none."""
        self._check()
        if (left := self._end - time.monotonic()) <= 0:
            said = f"the query was stopped at its timeout of {self._seconds:g} seconds"
            raise Overdue(f"{said}; narrow it, or give it a longer one")
        return left
