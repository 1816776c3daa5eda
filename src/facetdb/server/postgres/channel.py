"""A conversation's two directions: the messages that have come, and the replies not yet sent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import tzinfo

from facetdb.server.postgres.codec import Framer, Message
from facetdb.server.postgres.tasks import PAUSE, WAIT, Task, Tasks
from facetdb.sql.reply import ALL, BATCH_ROWS, Portal
from facetdb.sql.result import Row

_FEW_ROWS = 100

Encode = Callable[[Sequence[Row], tzinfo], bytes]


class Channel:
    def __init__(self, framer: Framer, output: list[bytes], tasks: Tasks) -> None:
        self._framer, self._output, self.tasks = framer, output, tasks
        self.unsent: list[bytes] = []
        """Held back until the client asks for it, so that one answer is one packet."""

    def flush(self) -> None:
        self._output += self.unsent
        self.unsent.clear()

    def following(self) -> Task[Message]:
        """The next message, which is left for its own turn."""
        while not self._framer.messages:
            yield WAIT
        return self._framer.messages[0]

    def take(self) -> Task[Message]:
        yield from self.following()
        return self._framer.take()

    def send(self, rows: Portal, encode: Encode, zone: tzinfo, most: int = ALL) -> Task[int]:
        """Says how many rows were sent. None are made while the client is behind with reading."""
        sent = 0

        def batch(_: object = None) -> tuple[int, bytes]:
            taken = rows.take(min(most - sent, BATCH_ROWS))
            return len(taken), encode(taken, zone)

        while sent < most and (rows.ready or not rows.is_whole):
            few = rows.is_whole and len(rows.ready) <= _FEW_ROWS
            at_once = few and (self.tasks.is_local or not rows.must_confirm)
            count, data = batch() if at_once else (yield from self.tasks.threaded(batch))
            sent += count
            self.unsent.append(data)
            if not few:
                self.flush()
                yield PAUSE
        return sent
