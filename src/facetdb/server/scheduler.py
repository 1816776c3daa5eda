"""Where and when jobs run.

The jobs that arrive in one turn of the loop make two groups. The reads share a snapshot, the writes
share a commit, and no job is finished before its group's transaction is. A group runs on the loop
itself, which is quickest. It goes to a thread only if it would wait, for the write lock or for a
networked engine, so reads are answered whatever the writers do. A long job runs alone on a thread.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from facetdb.core import reclaim
from facetdb.core.access import SYSTEM, Principal
from facetdb.core.cancelling import Cancellation
from facetdb.core.jobs import Failure, Job, Said, conclude, run_alone, run_together
from facetdb.core.runners import Autocommit, Guarded, Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import Busy, UsageError
from facetdb.server.activity import Activity, Request
from facetdb.server.logins import Doorway, Login
from facetdb.server.logs import failure
from facetdb.server.tally import Tally

T = TypeVar("T")
Done = Callable[[bool], None]
"""Is told whether the job's session is still sound."""
Telling = Callable[[], Said | None]
"""Says what a job is doing now."""

_MAX_GROUP = 512
_GATHERING_TURNS = 8
_LONG_THREADS, _NETWORKED_THREADS = 256, 32
_UPKEEP_LOOK_SECONDS = 0.1


class Scheduler:
    """For the loop's thread only."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        runner: Autocommit,
        activity: Activity,
        tallies: dict[str, Tally],
    ) -> None:
        self._stopped = False
        patient = Guarded(Autocommit(runner.store, runner.principal, nested=True), self._check)
        self.doorway = Doorway(patient, tallies)
        self._tallies = tallies = {**tallies, SYSTEM.protocol: Tally()}  # Its own are not reported.
        lane = partial(Lane, loop, patient, self.doorway, activity, tallies)
        self._writes = lane(writes=True)
        self.lanes = lane(writes=False), self._writes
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
        return await self._await(_Awaited(operation, None), principal, writes, long)  # type: ignore[no-any-return]

    async def run_alone(
        self, principal: Principal, work: Callable[[Runner], T], said: Telling | None = None
    ) -> T:
        """The same on a thread, for work that takes several transactions, or none.

        While `said` gives something, it is listed in the activity, where it can be cancelled.
        """
        return await self._await(_Alone(work, said), principal, True, True)  # type: ignore[no-any-return]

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
            await asyncio.sleep(min(store.upkeep_due - monotonic(), _UPKEEP_LOOK_SECONDS))
            for tally in self._tallies.values():
                tally.fold()
            if monotonic() < store.upkeep_due:
                continue
            if store.engine.local and monotonic() < store.tidying_due:  # Files may be slow.
                reclaim.keep_up(store, patient=False, rest_per_work=1)
            else:
                await self._loop.run_in_executor(self._writes.threads, reclaim.keep_up, store)


class _Awaited(Job):
    __slots__ = ("_said", "outcome", "run")

    def __init__(self, operation: Callable[[Any], Any], said: Telling | None) -> None:
        self.run = operation  # type: ignore[assignment, method-assign]
        self._said = said

    def said(self) -> Said | None:
        return self._said() if self._said else None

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
        self,
        loop: asyncio.AbstractEventLoop,
        patient: Autocommit,
        doorway: Doorway,
        activity: Activity,
        tallies: dict[str, Tally],
        writes: bool,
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
        self._is_waiting = False
        """Whether it is on a thread."""
        self._activity, self._tallies = activity, tallies
        self._slow_seconds = activity.slow_seconds
        self._signs = 0
        """Grows with each job, and with each sign that one will soon come."""
        self._began = 0.0
        """When the latest group did."""
        self._alone: dict[Job, Request] = {}
        self._cancelled: set[Job] = set()
        """Of the jobs that wait in or for a group."""
        activity.sources.append(self._requests)
        self._own_thread = ThreadPoolExecutor(1, name)
        self.threads = ThreadPoolExecutor(
            _LONG_THREADS if self._local else _NETWORKED_THREADS, f"{name}-long"
        )

    def submit(self, job: Job, done: Done) -> None:
        """Run a job, and call `done` on the loop once it is finished or failed."""
        if job.long:
            self._submit_long(job, done)
            return
        self._jobs.append(job)
        self._dones.append(done)
        self._signs += 1
        if not self._active:
            self._active = True
            self._loop.call_soon(self._gather, self._signs, _GATHERING_TURNS * self._writes)

    def expect(self) -> None:
        """Have the group that is gathering wait one more turn of the loop."""
        self._signs += 1

    def close(self) -> None:
        self._own_thread.shutdown()
        self.threads.shutdown()

    def _requests(self) -> Iterator[Request]:
        yield from self._alone.values()
        if self._is_waiting:
            yield from map(self._grouped, self._jobs)

    def _grouped(self, job: Job) -> Request:
        return Request(job, job.principal, job.said, self._began, partial(self._cancelled.add, job))

    def _submit_long(self, job: Job, done: Done) -> None:
        if isinstance(job, Login):
            logging_in = self._loop.create_task(self._log_in(job))
            logging_in.add_done_callback(lambda _: done(logging_in.result()))
            return
        cancellation = Cancellation()
        if job in self._cancelled:
            cancellation.cancel()
        request = Request(job, job.principal, job.said, monotonic(), cancellation.cancel)
        self._alone[job] = request

        def land(running: asyncio.Future[bool]) -> None:
            del self._alone[job]
            seconds = monotonic() - request.began
            self._tallies[request.principal.protocol].durations.append(seconds)
            if seconds >= self._slow_seconds:
                self._note_slow(request)
            if cancellation.reason:
                self._activity.end_wait(request.principal)
            done(running.result())

        running = self._loop.run_in_executor(self.threads, self._run_alone, job, cancellation)
        running.add_done_callback(land)

    def _note_slow(self, request: Request) -> None:
        self._tallies[request.principal.protocol].slow += self._activity.note_slow(request)

    async def _log_in(self, job: Login) -> bool:
        try:
            outcome = await self._doorway.attempt(job.principal, job.name, job.run)
        except Exception as error:
            outcome = Failure(error)
        return _conclude(job, outcome)

    def _run_alone(self, job: Job, cancellation: Cancellation) -> bool:
        with cancellation:
            outcome = run_alone(self._patient.acting_for(job.principal), job)
        return _conclude(job, outcome)

    def _gather(self, signs: int, turns: int) -> None:
        """While more writes keep coming, a turn of the loop costs less than another commit."""
        if self._signs > signs and turns:
            self._loop.call_soon(self._gather, self._signs, turns - 1)
        else:
            self._run()

    def _run(self) -> None:
        jobs, self._began = self._jobs[:_MAX_GROUP], monotonic()
        if self._local and (verdicts := self._run_group(self._prompt, jobs)):
            self._hand_back(verdicts)
        else:
            self._is_waiting = True
            running = self._loop.run_in_executor(
                self._own_thread, self._run_group, self._patient, jobs
            )
            running.add_done_callback(self._waited)

    def _waited(self, running: asyncio.Future[list[bool]]) -> None:
        self._is_waiting = False
        self._hand_back(running.result())
        self._cancelled.intersection_update(self._jobs)

    def _run_group(self, runner: Autocommit, jobs: list[Job]) -> list[bool]:
        """A verdict on each job that was run. There is none if it would have had to wait."""
        try:
            outcomes = run_together(runner, jobs, writes=self._writes, cancelled=self._cancelled)
        except Exception as error:
            waits = isinstance(error, Busy) and runner is self._prompt
            outcomes = [] if waits else [Failure(error)] * len(jobs)
        return list(map(_conclude, jobs, outcomes))

    def _hand_back(self, verdicts: list[bool]) -> None:
        count = len(verdicts)
        ran = zip(self._jobs[:count], self._dones[:count], verdicts, strict=True)
        del self._jobs[:count], self._dones[:count]
        seconds, tallies = monotonic() - self._began, self._tallies
        is_slow = seconds >= self._slow_seconds
        for job, done, sound in ran:
            if job.long:
                self._submit_long(job, done)
                continue
            tallies[job.principal.protocol].durations.append(seconds)
            if is_slow:
                self._note_slow(self._grouped(job))
            if job in self._cancelled:
                self._activity.end_wait(job.principal)
            done(sound)
        self._active = bool(self._jobs)
        if self._active:
            self._loop.call_soon(self._run)


def _conclude(job: Job, outcome: Any) -> bool:
    try:
        conclude(job, outcome)
    except Exception as error:
        failure(error, job.principal)
        return False
    return True
