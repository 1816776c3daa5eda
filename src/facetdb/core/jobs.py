"""Many clients' operations in one transaction, so that they share a snapshot and a sync."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from facetdb.core.access import Principal
from facetdb.core.runners import Runner
from facetdb.core.transaction import Restart, TooLong, Transaction
from facetdb.errors import Cancelled

ALLOWANCE = 4000
"""What a job may spend in a group: some milliseconds. See `Transaction.spend`."""

_GROUP_SECONDS, _GROUP_KEYS = 0.01, 512

Said = tuple[str, str]
"""A request's language, such as "sql", and its text. The text may hold a password."""


class Job:
    """An operation, and what follows it. Exactly one of `finish` and `fail` is called, once."""

    __slots__ = ("keys", "long", "principal", "writes")

    writes: bool
    long: bool
    """Whether it must run alone. This is set for one that turns out to spend too much."""
    keys: Sequence[bytes]
    """Keys that it will probably read. Those of a group are fetched together."""
    principal: Principal
    """Whom it acts for. The server sets this, and the job itself never does."""

    def run(self, txn: Transaction) -> Any:
        """The operation. As any other, it may be run more than once."""
        raise NotImplementedError

    def run_with(self, runner: Runner) -> Any:
        """Run alone. One that takes several transactions, or none, overrides this."""
        return runner.write(self.run) if self.writes else runner.read(self.run)

    def said(self) -> Said | None:
        """What its client asked, if it is a request. It may be called while the job runs."""
        return None

    def finish(self, result: Any) -> None:
        """Act on the result, now that the transaction has committed."""
        raise NotImplementedError

    def fail(self, error: Exception) -> None:
        """Act on what `run` or the commit raised."""
        raise NotImplementedError


class Failure(NamedTuple):
    """What stands for the result of a job that raised."""

    error: Exception


def conclude(job: Job, outcome: Any) -> None:
    """Finish or fail a job. One that spent too much is instead marked `long`, to be run again."""
    if type(outcome) is not Failure:
        job.finish(outcome)
    elif isinstance(outcome.error, TooLong):
        job.long = True
    else:
        job.fail(outcome.error)


def run_alone(runner: Runner, job: Job) -> Any:
    """The outcome, for `conclude`. The runner acts for the job's principal."""
    try:
        return job.run_with(runner)
    except Exception as error:
        return Failure(error)


def run_together(
    runner: Runner, jobs: Sequence[Job], *, writes: bool, cancelled: Collection[Job] = ()
) -> list[Any]:
    """Run the first jobs, as many as a few milliseconds allow, and return their outcomes.

    One that fails leaves nothing and does not disturb the others. `cancelled` may grow while the
    transaction waits to begin.

    A group that had to wait for the write lock may keep it as long as it waited. Otherwise it would
    be one among many long writers, and the jobs behind it could pile up faster than they are run.
    """
    asked = time.monotonic()
    keys: list[bytes] = []
    for count, job in enumerate(jobs, 1):
        keys += job.keys
        if len(keys) >= _GROUP_KEYS:
            jobs = jobs[:count]
            break

    def run_all(txn: Transaction) -> list[Any]:
        txn.prefetch(keys)
        began = time.monotonic()
        stop = began + max(_GROUP_SECONDS, began - asked if txn.holds_write_lock else 0)
        outcomes: list[Any] = []
        for job in jobs:
            txn.allowance = ALLOWANCE
            if job.principal is not txn.principal:
                txn.act_for(job.principal)
            try:
                if cancelled and job in cancelled:
                    raise Cancelled
                outcomes.append(txn.atomically(job.run) if job.writes else job.run(txn))
            except Exception as error:
                if isinstance(error, Restart) or not txn.is_open:
                    raise
                outcomes.append(Failure(error))
            if txn.watched and job.writes:  # The change feed must tell one client's from the next.
                txn.end_log_entry()
            if time.monotonic() > stop:
                break
        txn.allowance = None
        return outcomes

    return runner.write(run_all) if writes else runner.read(run_all)
