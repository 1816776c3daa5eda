"""Recording events in the audit log.

A change to the policy, and an audited write, are recorded in the commit that makes them. A log-in,
a refusal and a read have no commit. A thread writes them, and their operation waits for that, so a
crash cannot lose the record of something that a client was told. Two kinds do not wait: a repeat of
an event that has just been written, and whatever comes while the log is kept from being written.
An operation that is to wait first leaves the server's loop, where it would hold up every client.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core.access import DEFINE, SELECT, Principal, Privilege
from facetdb.core.transaction import UNBOUNDED, Restart, Transaction
from facetdb.errors import AccessDenied, Busy

if TYPE_CHECKING:
    from facetdb.core.store import Store

MAX_WAITING = 200_000
"""Past this many, whatever would add one more is refused: nothing is done off the record."""
POLICY = "policy"
"""The event whose order matters, so that no two share an entry: GRANT, REVOKE, GRANT."""

_RECENT = 8
_GATHERING_SECONDS, _RETRY_SECONDS = 0.05, 1.0
_PATIENCE_SECONDS = 0.25
"""How long an operation waits for its event. Any longer, and a long write would stop readers."""
_REPEAT_SECONDS = 1.0
_MAX_TEXT = 1000
_THREAD = "facetdb-audit"


class Event(NamedTuple):
    time: int
    user: str
    protocol: str
    address: str
    event: str
    """One of "login", "failed login", "refusal", "policy", "read", "write" and "define"."""
    object: str
    detail: str

    @property
    def gist(self) -> tuple[str, ...]:
        """What it has in common with its repeats, from any connection of that host."""
        return self.user, self.address.rpartition(":")[0], self.event, self.object, self.detail


class Behind(Restart):
    """Call `Trail.catch_up`, and run the operation again with this among its `private`."""


class Trail:
    """Ask for it with `store.local(Trail)`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[Event] = []
        self._lock, self._writing = threading.Condition(), threading.Lock()
        self._has_thread = self._is_held_up = False
        self._wanted = threading.Event()
        self._written = 0
        """How many events are durable."""
        self._lately: set[tuple[str, ...]] = set()
        self._lately_until = 0.0

    def is_urgent(self, event: Event) -> bool:
        """Whether its operation is to wait for it."""
        is_repeat = event.gist in self._lately and time.monotonic() < self._lately_until
        return not (is_repeat or self._is_held_up)

    def add(self, event: Event) -> None:
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                raise Busy("the audit log cannot be written just now, so this was not done")
            self._waiting.append(event)
            self._store.before_close = self.catch_up
            if not self._has_thread and not _is_exiting():
                # It is no daemon, since a child of `multiprocessing` runs no `atexit`.
                with suppress(RuntimeError):  # No thread can start. Closing will write them.
                    threading.Thread(target=self._run, name=_THREAD, daemon=False).start()
                    self._has_thread = True

    def wait(self) -> None:
        """Until what has been added is durable."""
        with self._lock:
            count = self._written + len(self._waiting)
            if self._has_thread and not self._is_held_up:
                self._wanted.set()
                in_time = self._lock.wait_for(lambda: self._written >= count, _PATIENCE_SECONDS)
                self._is_held_up = not in_time

    def catch_up(self) -> bool:
        """Write what is waiting, and say whether that could be done."""
        import logging

        from facetdb.core import reclaim
        from facetdb.core.security import audit

        with self._writing:
            if events := self._waiting[:]:
                try:
                    reclaim.housekeeper(self._store).write(lambda txn: audit.append(txn, events))
                except Exception as error:
                    logging.getLogger("facetdb").error("could not write the audit log: %s", error)
                    return False
                with self._lock:
                    del self._waiting[: len(events)]
                    self._written += len(events)
                    if (now := time.monotonic()) >= self._lately_until:
                        self._lately, self._lately_until = set(), now + _REPEAT_SECONDS
                    self._lately.update(each.gist for each in events)
                    self._is_held_up = False
                    self._lock.notify_all()
        return True

    def _run(self) -> None:
        pause = _GATHERING_SECONDS
        while True:
            self._wanted.wait(pause)
            self._wanted.clear()
            is_last = self._store.closed or _is_exiting()  # Daemons may add events for ever.
            written = not self._store.closed and self.catch_up()
            with self._lock:
                if is_last or not self._waiting:
                    self._has_thread = False
                    return
            pause = _GATHERING_SECONDS if written else _RETRY_SECONDS


def _is_exiting() -> bool:
    """Whether only daemons and exit handlers still run. The store's own handler comes last."""
    return not any(
        not each.daemon and each.name != _THREAD and each.is_alive()
        for each in threading.enumerate()
    )


def refusal(txn: Transaction, said: str, what: str = "") -> AccessDenied:
    """The error to raise. It is recorded now, since the operation may catch it and go on."""
    if txn.unverified:  # It may rest on a stale policy.
        raise Restart
    with suppress(Busy):
        record(txn, txn.principal, "refusal", what, said)
    return AccessDenied(said)


def refused(store: Store, who: Principal, said: str, what: str = "") -> AccessDenied:
    """`refusal`, where there is no transaction. It does not wait, as the engine may be away."""
    with suppress(Busy):
        mention(store, who, "refusal", what, said)
    return AccessDenied(said)


def mention(store: Store, who: Principal, event: str, what: str = "", detail: str = "") -> None:
    """Have an event written with the next batch."""
    store.local(Trail).add(_event(store, who, event, what, detail))


def record(txn: Transaction, who: Principal, event: str, what: str = "", detail: str = "") -> None:
    """Have an event durable before the transaction's caller gets an answer."""
    trail, made = txn.store.local(Trail), _event(txn.store, who, event, what, detail)
    if not trail.is_urgent(made):
        trail.add(made)
        return
    txn.spend(UNBOUNDED)  # Before it is added, or running again would record it twice.
    trail.add(made)
    if not txn.holds_write_lock:
        trail.wait()
    elif trail.wait not in txn.after_commit:
        txn.after_commit.append(trail.wait)
        txn.after_failure += (trail.wait,)


def use(txn: Transaction, privileges: Sequence[Privilege], what: str) -> None:
    """Record that a container was opened for these: once for each client in a transaction."""
    txn.begin()  # So that it is not run again for a stale catalog, and recorded twice.
    if changing := [privilege.name for privilege in privileges if privilege is not SELECT]:
        event = "define" if DEFINE in privileges else "write"
        if txn.may_write:
            with_commit(txn, event, what, ", ".join(changing))
    is_recorded = (Trail, txn.principal, what) in txn.private or polling in txn.private
    if SELECT in privileges and not is_recorded:
        record(txn, txn.principal, "read", what)
        txn.private[Trail, txn.principal, what] = None


@contextmanager
def polling(txn: Transaction) -> Iterator[None]:
    """Record no read within this. Open the container again, if anything in it is to be shown."""
    txn.private[polling] = None
    try:
        yield
    finally:
        del txn.private[polling]


def expect_current(txn: Transaction) -> None:
    """Have a single read of the audit log run again, if its snapshot lacks what happened before."""
    if txn.only_reads and txn.is_one_shot and Behind not in txn.private:
        txn.spend(UNBOUNDED)
        raise Behind


def with_commit(txn: Transaction, event: str, what: str, detail: str) -> None:
    """Record something if the transaction commits, and its savepoint is not undone."""
    if _append not in txn.before_commit:
        txn.before_commit.append(_append)
    made = _event(txn.store, txn.principal, event, what, detail)._replace(time=txn.now)
    if made not in txn.events[-1 if event == POLICY else -_RECENT :]:
        txn.add_event(made)


def _append(txn: Transaction) -> None:
    from facetdb.core.security import audit

    if txn.events:
        once = {at if each.event == POLICY else each: each for at, each in enumerate(txn.events)}
        audit.append(txn, once.values())


def _event(store: Store, who: Principal, event: str, what: str, detail: str) -> Event:
    """A client chooses some of the texts, so they are bounded, and made fit to store."""
    texts = who.user, who.protocol, who.address, event, what, detail
    return Event(store.now(), *(t[:_MAX_TEXT].encode(errors="replace").decode() for t in texts))
