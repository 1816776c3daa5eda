"""Publishing and subscribing. Counts are of this process's subscribers, as on a cluster's node."""

from collections.abc import Sequence
from typing import Any

from facetdb.core.access import INSERT, SELECT
from facetdb.core.security import policy
from facetdb.core.transaction import Transaction
from facetdb.models.keys import events, inbox, patterns, slots
from facetdb.models.keys.commands.table import ALL_KEYS, NO_KEYS, ONE_KEY, Trait, command
from facetdb.models.keys.keyspace import Keyspace, veil_of
from facetdb.models.keys.replies import CommandError, Push, Reply
from facetdb.models.keys.session import SILENCE, Session, Step
from facetdb.models.keys.subscriptions import Subscriptions, Way
from facetdb.models.keys.veil import KeyVeil

MAX_PATTERN_BYTES = 1024
"""Every publisher pays for every pattern."""

_TRAITS = Trait.ON_SESSION | Trait.NO_MULTI | Trait.WHILE_SUBSCRIBED


def _define_subscribing(way: Way) -> None:
    letter, where = way.value.decode().upper(), ALL_KEYS if way is Way.SHARD else NO_KEYS

    @command(f"{letter}SUBSCRIBE", SELECT, keys=where, traits=_TRAITS | Trait.CHECKED_LATER)
    def subscribe(session: Session, name: bytes, *more: bytes) -> Step:
        names = (name, *more)
        if way is Way.PATTERN and max(map(len, names)) > MAX_PATTERN_BYTES:
            raise CommandError(f"a channel pattern may have {MAX_PATTERN_BYTES:,} bytes at most")

        def check(txn: Transaction) -> KeyVeil | None:
            txn.spend(10 * sum(map(len, names)) if way is Way.PATTERN else len(names))
            return inbox.admit(txn, {way: dict.fromkeys(names)})

        def then(veil: KeyVeil | None) -> Any:
            if not session.subscribed:
                session.inbox.veil = veil
            own = session.subscriptions[way]
            new = [name for name in dict.fromkeys(names) if name not in own]
            session.store.local(Subscriptions).add(session, way, new)
            session.subscribed += len(new)
            for name in names:
                own[name] = None
                _confirm(session, way, b"subscribe", name)
            return SILENCE

        return Step(session, check, then)

    @command(f"{letter}UNSUBSCRIBE", keys=where, traits=_TRAITS)
    def unsubscribe(session: Session, *names: bytes) -> Any:
        names = names or tuple(session.subscriptions[way])
        for name in names:
            session.unsubscribe(way, name)
            session.pass_on_messages()
            _confirm(session, way, b"unsubscribe", name)
        if not names:
            _confirm(session, way, b"unsubscribe", None)
        return SILENCE


def _define_publishing(way: Way, publisher: str, infix: str) -> None:
    shard = way is Way.SHARD

    @command(publisher, INSERT, keys=ONE_KEY if shard else NO_KEYS)
    def publish(keys: Keyspace, channel: bytes, message: bytes) -> int:
        slots.check_name(channel)
        if veil := veil_of(keys.container):
            veil.require_channel(keys.txn, INSERT, channel, message)
        events.publish(keys.txn, keys.container, channel, message, shard)
        return keys.txn.store.local(Subscriptions).audience(keys.txn, channel, message, shard)

    @command(f"PUBSUB {infix}CHANNELS", SELECT)
    def channels(keys: Keyspace, *pattern: bytes) -> Reply:
        if len(pattern) > 1:
            raise CommandError(
                f"unknown subcommand or wrong number of arguments for '{infix}CHANNELS'. "
                "Try PUBSUB HELP."
            )
        matches = patterns.matcher(pattern[0] if pattern else b"*", keys.txn)
        return [name for name in listed(keys, way) if matches(name)]

    @command(f"PUBSUB {infix}NUMSUB", SELECT)
    def numsub(keys: Keyspace, *names: bytes) -> Reply:
        return [half for name in names for half in (name, _listeners(keys, way, name))]


@command("PUBSUB NUMPAT", SELECT)
def numpat(keys: Keyspace) -> int:
    return len(listed(keys, Way.PATTERN))


def listed(keys: Keyspace, way: Way) -> list[bytes]:
    """The channels that the principal may hear, or the patterns of the sessions it knows of."""
    subscriptions, proof = keys.txn.store.local(Subscriptions), keys.txn.principal.proof
    names = subscriptions.names(way)
    if way is not Way.PATTERN:
        return list(filter(veil.hears, names)) if (veil := veil_of(keys.container)) else names
    if policy.rights(keys.txn).total:
        return names
    return [
        name
        for name in names
        if any(each.principal.proof == proof for each in subscriptions.subscribers(way, name))
    ]


def _listeners(keys: Keyspace, way: Way, channel: bytes) -> int:
    if veil := veil_of(keys.container):
        veil.require_channel(keys.txn, SELECT, channel)
        if not veil.hears(channel):
            return 0
    subscribers = keys.txn.store.local(Subscriptions).subscribers(way, channel)
    return sum(each.hears(channel, None) for each in subscribers)


def _confirm(session: Session, way: Way, action: bytes, name: bytes | None) -> None:
    ways: Sequence[Way] = [way] if way is Way.SHARD else [Way.CHANNEL, Way.PATTERN]
    count = sum(len(session.subscriptions[each]) for each in ways)
    session.output.append(session.render(Push((way.value + action, name, count))))


for _way in Way:
    _define_subscribing(_way)
_define_publishing(Way.CHANNEL, "PUBLISH", "")
_define_publishing(Way.SHARD, "SPUBLISH", "SHARD")
