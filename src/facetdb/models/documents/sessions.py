"""Clients' transactions, which span requests, and writes that are applied once.

An open transaction is an ordinary optimistic one, held by this process. What was committed under a
session's transaction number is in `core.receipts`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from facetdb.core import receipts
from facetdb.core.access import Principal
from facetdb.core.modes import Mode
from facetdb.core.receipts import Receipt
from facetdb.core.runners import Runner, Within
from facetdb.core.security import policy, trail
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Conflict
from facetdb.models.documents.cursors import Cursors
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

LIFETIME_SECONDS = 60
MAX_OPEN = 10_000
MAX_UNWRITTEN_BYTES = 1 << 30
TRANSIENT = {"errorLabels": ["TransientTransactionError"]}
"""Tells a driver to run the whole transaction again."""

_COMMITTED = b""
_RIGHTS = "$rights"
"""In a kept reply that has a document: the stamp of the rights under which that was read."""
_SWEEP_MILLISECONDS = 1000


def owned(principal: Principal, identifier: bytes) -> bytes:
    """A client chooses its session's id, so the same id is another session for another user."""
    return principal.proof + identifier


class OpenTransaction:
    def __init__(self, store: Store, principal: Principal, number: int) -> None:
        self.number = number
        self.began = store.now()
        self.txn = Transaction(store, principal, Mode.OPTIMISTIC)
        self.runner = Within(self.txn)
        self.busy = threading.RLock()
        store.idle.add(self.txn)


class Sessions:
    """Ask for it with `store.local(Sessions)`. A session is known by its `owned` id."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[bytes, OpenTransaction] = {}
        self._sweep_due = 0

    def __len__(self) -> int:
        return len(self._open)

    def __contains__(self, session: object) -> bool:
        return session in self._open

    def begin(self, session: bytes, number: int, principal: Principal) -> None:
        if (earlier := self._open.get(session)) is not None and earlier.number >= number:
            raise _too_old(number, earlier.number)
        self.abort(session)
        if len(self._open) >= MAX_OPEN:
            raise OperationFailure(
                f"{MAX_OPEN:,} transactions are open; try again", Reason.OperationFailed, TRANSIENT
            )
        self._open[session] = OpenTransaction(self._store, principal, number)

    @contextmanager
    def step(self, session: bytes, number: int) -> Iterator[OpenTransaction]:
        """Use an open transaction. As in MongoDB, any error aborts it."""
        found = self._open.get(session)
        if found is None or found.number != number:
            raise _not_open(number)
        with found.busy:
            try:
                if not found.txn.is_open or self._is_overdue(found):
                    raise _not_open(number)
                if found.txn.unwritten_bytes > MAX_UNWRITTEN_BYTES:
                    raise OperationFailure(
                        f"a transaction may hold {MAX_UNWRITTEN_BYTES >> 20:,} MB of writes. "
                        "Nothing was written; commit more often",
                        Reason.TransactionTooLargeForCache,
                    )
                yield found
            except BaseException as error:
                self._end(session, found)
                if isinstance(error, Conflict):
                    raise OperationFailure(str(error), Reason.WriteConflict, TRANSIENT) from None
                raise

    def commit(self, runner: Runner, session: bytes, number: int) -> None:
        """May be repeated, also on another server."""
        try:
            with self.step(session, number) as found:
                previous = found.runner.read(lambda txn: _previous(txn, session, number))
                if previous is not None and previous.number == number:
                    raise _too_old(number, number)
                receipts.issue(found.txn, session, previous, number, _COMMITTED)
                found.txn.commit()
                self._end(session, found)
        except OperationFailure as error:
            if error.code != Reason.NoSuchTransaction:
                raise
            receipt = runner.read(lambda txn: receipts.latest(txn, session))
            if receipt is None or receipt[1:] != (number, _COMMITTED):
                raise

    def abort(self, session: bytes) -> None:
        if (found := self._open.get(session)) is not None:
            with found.busy:
                self._end(session, found)

    def is_sweep_due(self) -> bool:
        return self._store.now() >= self._sweep_due

    def sweep(self) -> None:
        """End what clients have abandoned. It waits for no one."""
        self._sweep_due = self._store.now() + _SWEEP_MILLISECONDS
        self._store.local(Cursors).kill_abandoned()
        for session, found in list(self._open.items()):
            if self._is_overdue(found) and found.busy.acquire(blocking=False):
                self._end(session, found)
                found.busy.release()

    def _is_overdue(self, found: OpenTransaction) -> bool:
        return self._store.now() > found.began + LIFETIME_SECONDS * 1000

    def _end(self, session: bytes, found: OpenTransaction) -> None:
        if self._open.get(session) is found:
            self._open.pop(session, None)
        self._store.local(Cursors).kill_those_of(found)
        found.txn.rollback()
        self._store.idle.remove(found.txn)


def once(
    txn: Transaction, session: bytes, number: int, write: Callable[[Runner], Document]
) -> Document:
    """Run a write and keep its reply, or give the reply that it had before."""
    previous = _previous(txn, session, number)
    if previous is not None and previous.number == number:
        if previous.outcome == _COMMITTED:
            raise _too_old(number, number)
        return _replayed(txn, codec.decode(previous.outcome))
    kept = reply = write(Within(txn))
    if reply.get("value") is not None:
        kept = {**reply, _RIGHTS: policy.rights(txn).stamp}
    receipts.issue(txn, session, previous, number, codec.encode_result(kept))
    return reply


def _replayed(txn: Transaction, reply: Document) -> Document:
    if reply.pop(_RIGHTS, None) not in (None, policy.rights(txn).stamp):
        said = "this write was applied, but the policy has changed since, so its reply is withheld"
        raise trail.refusal(txn, f"permission denied: {said}")
    return reply


def _previous(txn: Transaction, session: bytes, number: int) -> Receipt | None:
    previous = receipts.latest(txn, session)
    if previous is not None and previous.number > number:
        raise _too_old(number, previous.number)
    return previous


def _too_old(number: int, latest: int) -> OperationFailure:
    return OperationFailure(
        f"txnNumber {number} cannot be used: this session has already used {latest}",
        Reason.TransactionTooOld,
    )


def _not_open(number: int) -> OperationFailure:
    return OperationFailure(
        f"Transaction with {{ txnNumber: {number} }} has been aborted: it failed, or it was open "
        f"for more than {LIFETIME_SECONDS} s. Nothing was written.",
        Reason.NoSuchTransaction,
        TRANSIENT,
    )
