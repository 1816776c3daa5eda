"""Where and when jobs run.

The jobs that arrive in one turn of the loop make two groups. The reads share a snapshot, the writes
share a commit, and no job is finished before its group's transaction is. A group runs on the loop
itself, which is quickest. It goes to a thread only if it would wait, for the write lock or for a
networked engine, so reads are answered whatever the writers do. A long job runs alone on a thread.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from facetdb.core import reclaim
from facetdb.core.access import Principal
from facetdb.core.jobs import Failure, Job, conclude, run_alone, run_together
from facetdb.core.runners import Autocommit, Guarded, Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import Busy, UsageError
from facetdb.server.logins import Doorway, Login

T = TypeVar("T")
Done = Callable[[bool], None]
"""Is told whether the job's session is still sound."""

_MAX_GROUP = 512
_GATHERING_TURNS = 4
_LONG_THREADS, _NETWORKED_THREADS = 256, 32
_UPKEEP_LOOK_SECONDS = 0.1

log = logging.getLogger("facetdb")


class Scheduler:
    """For the loop's thread only."""

    def __init__(self, loop: asyncio.AbstractEventLoop, runner: Autocommit) -> None:
        self._stopped = False
        patient = Guarded(Autocommit(runner.store, runner.principal, nested=True), self._check)
        self.doorway = Doorway(patient)
        self._writes = Lane(loop, patient, self.doorway, writes=True)
        self.lanes = Lane(loop, patient, self.doorway, writes=False), self._writes
        """Where to submit a job, by whether it writes."""
        self._loop = loop
        self._store = runner.store
        self._upkeep = loop.create_task(self._keep_up())

    async def run(
        self,
        principal: Principal,
        operation: Callable[[Transaction], T],
        *,
        writes: bool = False,
        long: bool = False,
    ) -> T:
        """Run an operation as a job, for a coroutine instead of a session."""
        return await self._await(_Awaited(operation), principal, writes, long)  # type: ignore[no-any-return]

    async def run_alone(self, principal: Principal, work: Callable[[Runner], T]) -> T:
        """The same on a thread, for work that takes several transactions, or none."""
        return await self._await(_Alone(work), principal, True, True)  # type: ignore[no-any-return]

    async def _await(self, job: "_Awaited", principal: Principal, writes: bool, long: bool) -> Any:
        done = asyncio.Event()
        job.principal, job.keys, job.writes, job.long = principal, (), writes, long
        self.lanes[writes].submit(job, lambda _: done.set())
        await done.wait()
        if type(job.outcome) is Failure:
            raise job.outcome.error
        return job.outcome

    def refuse_writes(self) -> None:
        """Have the writes that are still waiting or running on threads fail, and commit nothing."""
        self._stopped = True

    def close(self) -> None:
        self._upkeep.cancel()
        self.doorway.close()
        for lane in self.lanes:
            lane.close()

    def _check(self) -> None:
        if self._stopped:
            raise UsageError("the server is stopping. Nothing was written.")

    async def _keep_up(self) -> None:
        """Reclaim space and expire keys, also while nobody writes. It may take half of the time."""
        store = self._store
        while not store.closed:
            await asyncio.sleep(min(store.upkeep_due - time.monotonic(), _UPKEEP_LOOK_SECONDS))
            if time.monotonic() < store.upkeep_due:
                continue
            if store.engine.local:
                reclaim.keep_up(store, patient=False, rest_per_work=1)
            else:
                await self._loop.run_in_executor(self._writes.threads, reclaim.keep_up, store)


class _Awaited(Job):
    __slots__ = ("outcome", "run")

    def __init__(self, operation: Callable[[Any], Any]) -> None:
        self.run = operation  # type: ignore[assignment, method-assign]

    def finish(self, result: Any) -> None:
        self.outcome = result

    def fail(self, error: Exception) -> None:
        self.outcome = Failure(error)


class _Alone(_Awaited):
    __slots__ = ()

    def run_with(self, runner: Runner) -> Any:
        return self.run(runner)  # type: ignore[arg-type]


class Lane:
    """Either the reads or the writes. One group runs at a time, and the next one gathers."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, patient: Autocommit, doorway: Doorway, writes: bool
    ) -> None:
        store, name = patient.store, f"facetdb-{'writes' if writes else 'reads'}"
        self._loop = loop
        self._writes, self._doorway = writes, doorway
        self._local = store.engine.local
        self._prompt = Autocommit(store, patient.principal, nested=True, patient=False)
        self._patient = patient
        self._jobs: list[Job] = []
        self._dones: list[Done] = []
        self._active = False
        """Whether a group is running, or is about to."""
        self._own_thread = ThreadPoolExecutor(1, name)
        self.threads = ThreadPoolExecutor(
            _LONG_THREADS if self._local else _NETWORKED_THREADS, f"{name}-long"
        )

    def submit(self, job: Job, done: Done) -> None:
        """Run a job, and call `done` on the loop once it is finished or failed."""
        if job.long:
            running: asyncio.Future[bool]
            if isinstance(job, Login):
                running = self._loop.create_task(self._log_in(job))
            else:
                running = self._loop.run_in_executor(self.threads, self._run_alone, job)
            running.add_done_callback(lambda _: done(running.result()))
            return
        self._jobs.append(job)
        self._dones.append(done)
        if not self._active:
            self._active = True
            self._loop.call_soon(self._gather if self._writes else self._run)

    def close(self) -> None:
        self._own_thread.shutdown()
        self.threads.shutdown()

    async def _log_in(self, job: Login) -> bool:
        try:
            outcome = await self._doorway.attempt(job.principal, job.name, job.run)
        except Exception as error:
            outcome = Failure(error)
        return _conclude(job, outcome)

    def _run_alone(self, job: Job) -> bool:
        return _conclude(job, run_alone(self._patient.acting_for(job.principal), job))

    def _gather(self, had: int = 1, turns: int = _GATHERING_TURNS) -> None:
        """While more writes keep coming, a turn of the loop costs less than another commit."""
        if len(self._jobs) > had and turns:
            self._loop.call_soon(self._gather, len(self._jobs), turns - 1)
        else:
            self._run()

    def _run(self) -> None:
        jobs = self._jobs[:_MAX_GROUP]
        if self._local and (verdicts := self._run_group(self._prompt, jobs)):
            self._hand_back(verdicts)
        else:
            running = self._loop.run_in_executor(
                self._own_thread, self._run_group, self._patient, jobs
            )
            running.add_done_callback(lambda _: self._hand_back(running.result()))

    def _run_group(self, runner: Autocommit, jobs: list[Job]) -> list[bool]:
        """A verdict on each job that was run. There is none if it would have had to wait."""
        try:
            outcomes = run_together(runner, jobs, writes=self._writes)
        except Exception as error:
            waits = isinstance(error, Busy) and runner is self._prompt
            outcomes = [] if waits else [Failure(error)] * len(jobs)
        return list(map(_conclude, jobs, outcomes))

    def _hand_back(self, verdicts: list[bool]) -> None:
        count = len(verdicts)
        ran = zip(self._jobs[:count], self._dones[:count], verdicts, strict=True)
        del self._jobs[:count], self._dones[:count]
        for job, done, sound in ran:
            if job.long:
                self.submit(job, done)
            else:
                done(sound)
        self._active = bool(self._jobs)
        if self._active:
            self._loop.call_soon(self._run)


def _conclude(job: Job, outcome: Any) -> bool:
    try:
        conclude(job, outcome)
    except Exception:
        log.exception("closing a connection after an error")
        return False
    return True
