"""The messages that one subscriber has yet to be sent, and whether it may still have them.

The log tells of a change to the policy before any message that follows the change. That puts the
subscriber in doubt, and nothing leaves its inbox until a transaction has looked at its rights anew.
"""

from collections import deque
from collections.abc import Iterator, Mapping

from facetdb.core.access import SELECT
from facetdb.core.transaction import Transaction
from facetdb.models.keys import keyspace
from facetdb.models.keys.subscriptions import Message, Way
from facetdb.models.keys.veil import KeyVeil

MAX_UNDELIVERED_BYTES = 32 << 20
"""A subscriber that falls further behind is disconnected, as in Redis."""


class Inbox:
    """One thread at a time may `add` and `doubt`, while another takes."""

    def __init__(self) -> None:
        self.messages: deque[Message | None] = deque()
        """None only marks a doubt, so that there is something to do."""
        self.veil: KeyVeil | None = None
        self.doubts = self.settled = 0
        self._bytes_in = self._bytes_out = 0
        """Each count has one writer, so that none needs a lock."""

    def wants(self, message: Message) -> bool:
        veil = self.veil if self.doubts == self.settled else None
        return veil is None or veil.hears(message.channel, message.text)

    def add(self, message: Message) -> bool:
        """False if there is no room."""
        if self._bytes_in - self._bytes_out > MAX_UNDELIVERED_BYTES:
            return False
        self._bytes_in += message.size
        self.messages.append(message)
        return True

    def doubt(self) -> None:
        self.doubts += 1
        self.messages.append(None)

    def take(self, count: int) -> Iterator[Message]:
        """Those of the first so many that the veil lets through."""
        veil = self.veil
        for _ in range(count):
            if (message := self.messages.popleft()) is not None:
                self._bytes_out += message.size
                if veil is None or veil.hears(message.channel, message.text):
                    yield message


def admit(txn: Transaction, names: Mapping[Way, Mapping[bytes, None]]) -> KeyVeil | None:
    """Refuse subscriptions that are not granted. Any pattern is, since its messages are sifted."""
    veil = keyspace.veil_of(keyspace.open_(txn, (SELECT,)))
    if veil is not None:
        for way in (Way.CHANNEL, Way.SHARD):
            for channel in names.get(way, ()):
                veil.require_channel(txn, SELECT, channel)
    return veil
