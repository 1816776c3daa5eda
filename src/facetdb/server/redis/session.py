"""The keys model's session, with RESP on both sides of it."""

from facetdb.core.access import guest
from facetdb.core.jobs import Job
from facetdb.core.store import Store
from facetdb.errors import Error
from facetdb.models.keys import commands
from facetdb.models.keys.commands.table import resolve
from facetdb.models.keys.replies import OK, CommandError, Reply
from facetdb.models.keys.session import SILENCE, Session, Step
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.redis.encoder import encode
from facetdb.server.redis.parser import Parser
from facetdb.server.scheduler import log

commands.load()


class RedisSession(Session):
    turn_calls: int = 256
    turn_bytes = 1 << 20

    def __init__(self, store: Store, peer: Peer) -> None:
        super().__init__(store, peer.address, peer.local_address)
        self.principal = guest("redis", peer.address)
        self._parser = Parser()
        self._peer = peer
        self._lone: list[bytes] | None = None
        """A request that came by itself, and goes before whatever the parser has."""

    def receive(self, data: bytes) -> None:
        if self._lone is None:
            self._lone = self._parser.feed(data, True)
        else:
            self._parser.feed(data)

    @property
    def backlog(self) -> int:
        return self._parser.unread

    def interrupt(self, *, gently: bool = False) -> None:
        """A script has its own limit, and every other command an end."""

    def advance(self, stalled: bool = False) -> Job | None:
        if stalled:
            return self.look_again()
        parser = self._parser
        if not (self.requests or self.waiter):
            if self._lone is not None:
                self.requests.append(resolve(self._lone))
                self._lone = None
            elif parser.ready:
                try:
                    for words in parser.take(self.turn_calls):
                        self.requests.append(resolve(words))
                except ProtocolError as error:
                    self.say(CommandError(f"Protocol error: {error}"))
                    self.finished = True
            elif not self.messages:
                return None
        job = Session.advance(self)
        if job is None and (parser.ready or self._lone) and not (self.waiter or self.finished):
            return Step(self, lambda txn: SILENCE)  # There is more, after the others' turn.
        return job

    def render(self, reply: Reply) -> bytes:
        if type(reply) is bytes:
            return b"$%d\r\n%b\r\n" % (len(reply), reply)
        if type(reply) is int:
            return b":%d\r\n" % reply
        return b"+OK\r\n" if reply is OK else encode(reply, self.protocol)

    def complain(self, error: Exception) -> None:
        if not isinstance(error, Error):
            log.error("a command from %s failed", self.address, exc_info=error)
            error = CommandError("internal error; the server's log has the details")
        super().complain(error)

    def wake(self) -> None:
        self._peer.wake()

    def drop(self) -> None:
        self._peer.drop()
