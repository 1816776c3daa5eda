"""What a protocol must supply: a codec, and a session that turns its requests into jobs.

The server does the rest: sockets, threads, transactions, group commit, back-pressure and stopping.
A session never waits. Whatever needs the database is a `Job`, but for a bounded read of a local
engine in a transaction of the session's own. While a job is out, the server calls nothing of its
session but `receive` and `interrupt`, and the job may run on another thread. A protocol whose
requests may overtake each other has its peer `launch` them instead.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, TypeVar

from facetdb.core.access import Principal
from facetdb.core.jobs import Job
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.server.activity import Request
from facetdb.server.settings import Settings
from facetdb.server.tally import Tally

T = TypeVar("T")


class ProtocolError(Exception):
    """The bytes are not of this protocol, or are past a limit. The connection cannot go on."""


class Step(Job):
    """A read that the conversation waits for."""

    __slots__ = ("fail", "finish", "run")

    def __init__(
        self,
        run: Callable[[Transaction], T],
        finish: Callable[[T], None],
        fail: Callable[[Exception], None],
    ) -> None:
        self.keys, self.long, self.writes = (), False, False
        self.run, self.finish, self.fail = run, finish, fail  # type: ignore[assignment]


class Peer(Protocol):
    """A session's connection. Its methods may be called on any thread."""

    address: str
    local_address: str
    known_as: str
    """`local_address`, but with the host name that the client gave TLS. Tell clients this one."""
    settings: Settings
    tally: Tally
    """A session counts its own requests there, within `advance`."""

    def failed(self, error: Exception) -> None:
        """Call it with each error that the client is told of."""

    def complain(self, reason: object) -> None:
        """Log why the connection is being closed."""

    def wake(self) -> None:
        """Have the session's `advance` called soon."""

    def launch(self, job: Job) -> None:
        """Only within `advance`: run a job beside any others, and advance again once it is done."""

    def expect_commit(self) -> None:
        """Only within `advance`: a short transaction has gone on, and may soon share a sync."""

    def start_tls(self) -> None:
        """Only within `advance`: send the output so far as it is, and encrypt all that follows."""

    def drop(self) -> None:
        """Close at once, discarding what is unsent."""


class Session(Protocol):
    principal: Principal
    """A guest until a `logins.Login` says otherwise. The server runs its jobs under this."""
    output: list[bytes]
    """What to send. The server empties it."""
    deadline: float | None
    """When, on the monotonic clock, to call `advance` although nothing has happened."""

    @property
    def finished(self) -> bool:
        """Whether to close the connection once `output` is sent."""

    def receive(self, data: bytes) -> None:
        """Keep bytes for `advance`."""

    @property
    def backlog(self) -> int:
        """How many received bytes it has not begun to act on. Too many stop the reading."""

    def advance(self, stalled: bool) -> Job | None:
        """Do a bounded amount of work. None means that there is no more to do for now.

        While `stalled`, the client is not reading: end a wait that has begun, and begin nothing.
        """

    def interrupt(self, *, gently: bool = False) -> None:
        """Nobody waits for the job that is out. Stop it soon, unless it has a limit of its own.

        `gently` means only that the client has stopped sending, and may still expect its writes.
        """

    def waiting(self) -> Request | None:
        """Its request that waits for others to write, if it has one. A job may be out."""

    def close(self) -> None:
        """The connection has ended, or is about to. May be repeated."""


class Service(NamedTuple):
    title: str
    url: str
    tls_url: str
    """Each has `{address}` in it."""
    sessions: str
    """The class, as "module:Name" within this package. It is imported for its first client."""
    asks_for_tls: bool = False
    """Whether a client begins in plain text, so that its session must call `start_tls`."""
    has_monitors: bool = False
    """Whether drivers keep a connection that never logs in. It may stay while it gets answers."""

    def session(self, store: Store, peer: Peer) -> Session:
        made: Session = resolve_name(f"{__package__}.{self.sessions}")(store, peer)
        return made
