"""Runners that another thread can stop, whichever model they serve.

Every model accounts for its work with `Transaction.spend`, so a `Watch` stops any of them by taking
the allowance away.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit, Guarded, Operation, T, Within
from facetdb.core.transaction import TooLong, Transaction
from facetdb.errors import QueryError
from facetdb.sql.watch import Watch


@contextmanager
def watched(txn: Transaction, watch: Watch) -> Iterator[None]:
    txn.private[Watch] = watch
    try:
        with watch.over(txn):
            yield
    except TooLong:
        watch.check()
        raise
    finally:
        del txn.private[Watch]


class Alone(Guarded):
    """For one statement outside a transaction. `check` may refuse its writes."""

    def __init__(self, runner: Autocommit, watch: Watch, check: Callable[[], None]) -> None:
        super().__init__(Guarded(runner, check), watch.check)
        self._watch, self._unwatched = watch, runner
        self._is_tidying = False

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        """A statement of several steps may undo its earlier ones, once one has been stopped."""
        if self._is_tidying:
            return self._unwatched.write(operation, long=long)
        try:
            return super().write(operation, long=long)
        except QueryError:
            self._is_tidying = self._watch.stopped.is_set()
            raise

    def glance(self, operation: Operation[T]) -> T:
        return self.read(operation)

    def stream(self, operation: Operation[Iterable[T]]) -> Iterator[T]:
        def items(txn: Transaction) -> Iterator[T]:
            with watched(txn, self._watch):
                yield from operation(txn)

        return super().stream(items)

    def _attempt(self, operation: Operation[T], mode: Mode) -> T:
        def run(txn: Transaction) -> T:
            with watched(txn, self._watch):
                return operation(txn)

        return super()._attempt(run, mode)


class Inside(Within):
    """For an open transaction, which is `watched` around each statement."""

    def __init__(self, txn: Transaction, check: Callable[[], None]) -> None:
        super().__init__(txn)
        self._check = check

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        self._check()
        return super().write(operation)
