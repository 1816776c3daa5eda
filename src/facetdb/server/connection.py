"""One client's socket: bytes to its session, its jobs to the scheduler, and replies back.

A connection has one job out at a time, which keeps its requests in order, unless its session
launches more. Its memory is bounded: no request is begun while too much is unsent, and the socket
is not read while too much is unanswered. Both at once would stall a client that sends a whole
pipeline before it reads, as redis-py does. So what such a client goes on sending is kept in a
temporary file.
"""

import asyncio
import time
from collections.abc import Callable

from facetdb.core.access import Principal
from facetdb.core.jobs import Job
from facetdb.server.accepted import Accepted, Site
from facetdb.server.activity import Request
from facetdb.server.contract import Service
from facetdb.server.spool import Spool

MAX_UNSENT_BYTES = MAX_UNANSWERED_BYTES = 4 << 20
MAX_SPOOLED_BYTES = 1 << 30

_LINGER_SECONDS = 10.0
"""For how long a closing connection waits for its client to read the rest."""
_MAX_TIMER_SECONDS = 86_400.0


class Connection(Accepted):
    """Apart from `wake` and `drop`, for the loop's thread only."""

    def __init__(self, site: Site, protocol: str, service: Service) -> None:
        super().__init__(site, protocol)
        self._lanes, self._service = site.scheduler.lanes, service
        self._timer: asyncio.TimerHandle | None = None
        self._has_job = self._stalled = self._deaf = self._woken = False
        self._launches, self._launched = False, 0
        """Whether its session ever launches jobs, and how many of them are out."""
        self._draining = False
        """No more requests will come. Those that have come are answered."""
        self._stopping = False
        """No more requests are begun."""
        self._closing = self._lost = self._answered = False
        self._spool: Spool | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._transport.set_write_buffer_limits(MAX_UNSENT_BYTES, MAX_UNSENT_BYTES // 4)
        self._session = self._service.session(self._site.store, self)

    def data_received(self, data: bytes) -> None:
        if self._spool is not None or self._closing:
            self._set_aside(data)
            return
        self._session.receive(data)
        idle = not (self._has_job or self._stalled)
        if idle:
            self._advance()
        if not (idle and self._has_job) and self._session.backlog > MAX_UNANSWERED_BYTES:
            self._regulate()

    def eof_received(self) -> bool:
        self._draining = True
        self._session.interrupt(gently=True)
        if self._closing:
            self._transport.close()
        elif not (self.has_job or self._stalled):  # One who waits for a key must take no more.
            self._stopping = True
            self._advance()
        return True

    def pause_writing(self) -> None:
        self._stalled = True
        self.wake()

    def resume_writing(self) -> None:
        self._stalled = False
        self.wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._lost, self.descriptor = True, -1
        if self.has_job:
            self._session.interrupt()
        else:
            self._end()

    def interrupt(self) -> None:
        self._session.interrupt()

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._soon(self._on_wake)

    def launch(self, job: Job) -> None:
        self._launches = True
        self._launched += 1
        job.principal = self._session.principal
        self._lanes[job.writes].submit(job, self._landed)

    def expect_commit(self) -> None:
        self._lanes[True].expect()

    def start_tls(self) -> None:
        from facetdb.server.tls import Tunnel

        assert self.settings.tls is not None
        self._transport.write(b"".join(self._session.output))
        self._session.output.clear()
        self._transport = Tunnel(self._transport, self.settings.tls, self).transport

    @property
    def principal(self) -> Principal:
        return self._session.principal

    def waiting(self) -> Request | None:
        return self._session.waiting()

    def loiterer(self) -> Principal | None:
        is_monitor, self._answered = self._answered and self._service.has_monitors, False
        principal = self._session.principal
        return principal if principal.is_guest and not is_monitor else None

    def drop(self) -> None:
        self._stopping = True
        super().drop()

    def stop(self) -> None:
        self._stopping = True
        self._on_wake()

    @property
    def has_job(self) -> bool:
        return self._has_job or self._launched > 0

    def _on_wake(self) -> None:
        self._woken = False
        if not (self._has_job or self._lost):
            self._advance()

    def _job_done(self, sound: bool) -> None:
        self._has_job = False
        if not sound:
            self._stopping = True
        if not self._lost:
            self._advance()
        elif not self._launched:
            self._end()

    def _landed(self, sound: bool) -> None:
        """The jobs of one group are answered together, in one write to the socket."""
        self._launched -= 1
        self._stopping |= not sound
        if self._lost:
            if not self.has_job:
                self._end()
        elif not self._launched:
            self._on_wake()
        elif not self._woken:
            self._woken = True
            self._loop.call_soon(self._on_wake)

    def _advance(self) -> None:
        session, transport, job = self._session, self._transport, None
        if self._closing or transport.is_closing():
            return
        try:
            if self._deaf or self._spool is not None:
                self._regulate()
            if not self._stopping:
                job = session.advance(self._stalled)
            elif self._launches:
                session.advance(True)  # For the answers to those.
        except Exception as error:
            self.failed(error)
            self._stopping = True
        if output := session.output:
            transport.write(b"".join(output))
            output.clear()
            self._answered = True
        if job is not None:
            self._has_job, job.principal = True, session.principal
            self._lanes[job.writes].submit(job, self._job_done)
        elif self._launched:
            return
        elif self._stopping or session.finished:
            self._close()
        elif not self._stalled and (self._deaf or self._spool is not None) and not session.backlog:
            self.wake()
        elif self._draining and not self._stalled:
            self._close()
        elif session.deadline is not None:
            self._set_timer(session.deadline - time.monotonic(), self._on_wake)

    def _regulate(self) -> None:
        """Decide whether what the client sends goes to the session, to the spool, or nowhere."""
        session = self._session
        while self._spool is not None and session.backlog <= MAX_UNANSWERED_BYTES // 2:
            if data := self._spool.take():
                session.receive(data)
            else:
                self._spool = None
        full = self._spool is not None or session.backlog > MAX_UNANSWERED_BYTES
        if full and self._stalled:
            self._spool = self._spool or Spool(self._site.store.scratch_file())
        self._hear(self._stalled or not full)

    def _hear(self, wanted: bool) -> None:
        if self._deaf is wanted:
            self._deaf = not wanted
            (self._transport.resume_reading if wanted else self._transport.pause_reading)()

    def _set_aside(self, data: bytes) -> None:
        if self._spool is None or self._closing:
            return
        try:
            self._spool.add(data, MAX_SPOOLED_BYTES)
        except OSError as error:
            self.complain(f"it does not read its replies: {error}")
            self._transport.abort()
        if not self._stalled:
            self._hear(False)

    def _close(self) -> None:
        self._closing = True
        if (self._session.backlog or self._deaf) and not self._draining:
            # Closing on bytes that are unread would reset the connection, and lose the replies.
            self._hear(True)
            self._transport.write_eof()
        else:
            self._transport.close()
        self._session.close()
        self._set_timer(_LINGER_SECONDS, self._transport.abort)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._loop.call_later(min(seconds + 0.001, _MAX_TIMER_SECONDS), callback)

    def _end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._spool is not None:
            self._spool.close()
        self._session.close()
        self._site.everyone.discard(self)
        del self._session  # They refer to each other, and it may hold most of a large request.
