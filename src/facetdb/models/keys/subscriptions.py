"""Who in this process listens to which channels, and handing them the messages of the log."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple, Protocol

from facetdb.core.access import Principal
from facetdb.core.catalog import SHARED
from facetdb.core.changelog import Entry
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.store import Store
from facetdb.core.tail import Tail
from facetdb.core.transaction import Transaction
from facetdb.models.keys import patterns
from facetdb.models.keys.keyspace import NAMESPACE
from facetdb.models.keys.replies import Push, weigh

_MESSAGE_OVERHEAD = 200


class Way(Enum):
    """How a subscription names channels. The value begins its commands and its messages."""

    CHANNEL = b""
    PATTERN = b"p"
    SHARD = b"s"


class Message(NamedTuple):
    """One for all who get it, so that it is weighed and rendered once."""

    way: Way
    name: bytes
    """That of the subscription."""
    channel: bytes
    text: bytes
    push: Push
    size: int
    rendered: dict[object, Any]


class Subscriber(Protocol):
    principal: Principal

    def deliver(self, message: Message) -> None:
        """Called on any thread, in the order of the commits."""

    def doubt(self) -> None:
        """Its rights may have changed. Called like `deliver`."""

    def hears(self, channel: bytes, text: bytes | None) -> bool:
        """Whether it may have such a message, as far as is known."""


class Subscriptions:
    """Ask for it with `store.local(Subscriptions)`."""

    def __init__(self, store: Store) -> None:
        self._tail = store.local(Tail)
        self._lock = threading.RLock()
        self._named: dict[Way, dict[bytes, set[Subscriber]]] = {way: {} for way in Way}
        self._matchers: dict[bytes, Callable[[bytes], object]] = {}

    def add(self, subscriber: Subscriber, way: Way, names: Sequence[bytes]) -> None:
        """Deliver the messages committed from now on. The names must be new to the subscriber."""
        matchers = {name: patterns.sieve(name) for name in names if way is Way.PATTERN}
        self._tail.follow(self._committed, len(names))
        with self._lock:
            self._matchers.update(matchers)
            for name in names:
                self._named[way].setdefault(name, set()).add(subscriber)
            subscriber.doubt()  # The policy may have changed before the log was followed.

    def remove(self, subscriber: Subscriber, way: Way, name: bytes) -> None:
        with self._lock:
            named = self._named[way]
            named[name].remove(subscriber)
            if not named[name]:
                del named[name]
                if way is Way.PATTERN:
                    del self._matchers[name]
        self._tail.leave(self._committed)

    def names(self, way: Way) -> list[bytes]:
        return list(self._named[way])

    def subscribers(self, way: Way, name: bytes) -> list[Subscriber]:
        return list(self._named[way].get(name, ()))

    def audience(self, txn: Transaction, channel: bytes, text: bytes, shard: bool) -> int:
        """How many deliveries a message would cause in this process. It spends for them."""
        for pattern in () if shard else list(self._matchers):
            patterns.spend_on_match(txn, pattern, channel)
        found = [each for at in self._covering(channel, shard) for each in self.subscribers(*at)]
        txn.spend(len(found))
        return sum([each.hears(channel, text) for each in found])

    def _covering(self, channel: bytes, shard: bool) -> list[tuple[Way, bytes]]:
        if shard:
            return [(Way.SHARD, channel)]
        matching = [name for name, matches in list(self._matchers.items()) if matches(channel)]
        return [(Way.CHANNEL, channel), *((Way.PATTERN, name) for name in matching)]

    def _committed(self, entry: Entry) -> None:
        if POLICY_VERSION in entry.keys or any(a <= POLICY_VERSION < b for a, b in entry.ranges):
            with self._lock:
                groups = [group for named in self._named.values() for group in named.values()]
                for subscriber in set().union(*groups):
                    subscriber.doubt()
        for owner, notice in entry.notices:
            if owner == SHARED[NAMESPACE].id:
                self._deliver(*notice)

    def _deliver(self, shard: bool, channel: bytes, message: bytes) -> None:
        with self._lock:
            for way, name in self._covering(channel, shard):
                source = (name, channel) if way is Way.PATTERN else (channel,)
                push = Push((way.value + b"message", *source, message))
                size = weigh(push) + _MESSAGE_OVERHEAD
                shared = Message(way, name, channel, message, push, size, {})
                for subscriber in list(self._named[way].get(name, ())):
                    subscriber.deliver(shared)
