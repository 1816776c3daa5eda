"""MULTI, EXEC and WATCH."""

from typing import Any

from facetdb.core.access import SELECT
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.models.keys import keyspace, multi, slots
from facetdb.models.keys.commands.table import ALL_KEYS, Trait, command
from facetdb.models.keys.multi import Multi, Queued, Watch
from facetdb.models.keys.replies import (
    MAX_REPLY_BYTES,
    NULL_ARRAY,
    OK,
    CommandError,
    Refused,
    Reply,
    too_large,
    weigh,
)
from facetdb.models.keys.session import Session, Step

_AT_ONCE = Trait.ON_SESSION | Trait.UNQUEUED
_CHECKED_LATER = _AT_ONCE | Trait.CHECKED_LATER
_STEPS_A_CALL = 10


@command("MULTI", traits=_CHECKED_LATER)
def multi_(session: Session) -> Reply:
    if session.multi is not None:
        raise CommandError("MULTI calls can not be nested")
    session.multi = Multi(session.database)
    return OK


@command("DISCARD", traits=_AT_ONCE)
def discard(session: Session) -> Reply:
    _end(session, "DISCARD")
    return OK


@command("EXEC", traits=_CHECKED_LATER)
def exec_(session: Session) -> Step:
    """If the policy refuses one command, none takes effect: Redis would not have queued it."""
    begun, watches = _end(session, "EXEC")
    if begun.spoiled:
        raise CommandError("Transaction discarded because of previous errors.", "EXECABORT")
    queue = begun.queue

    def run(txn: Transaction) -> list[Reply] | None:
        txn.spend(len(queue) * _STEPS_A_CALL)
        session.is_superuser = gate.require_login(txn).total
        if watches and (_any_hidden(txn, watches) or multi.any_touched(txn, watches)):
            return None
        replies, size = [], 0
        for each, database, arguments in queue:
            replies.append(each.attempt(txn, database, arguments) if each.on_data else None)
            if type(reply := replies[-1]) is Refused:
                raise reply
            if (size := size + weigh(reply)) > MAX_REPLY_BYTES:
                raise too_large()
        return replies

    def then(replies: list[Reply] | None) -> Reply:
        if replies is None:
            return NULL_ARRAY
        return [_complete(session, *both) for both in zip(queue, replies, strict=True)]

    return Step(
        session,
        run,
        then,
        writes=any(queued.command.writes for queued in queue),
        long=any(each.on_data and not each.groups for each, _, _ in queue),
        keys=[
            slots.key_of(keyspace.PREFIXES[database], arguments[0])
            for each, database, arguments in queue[:256]
            if each.leads_with_key
        ],
    )


@command("WATCH", SELECT, keys=ALL_KEYS, traits=_CHECKED_LATER)
def watch(session: Session, key: bytes, *more: bytes) -> Step:
    if session.multi is not None:
        raise CommandError("WATCH inside MULTI is not allowed")
    names, database = (key, *more), session.database

    def run(txn: Transaction) -> dict[bytes, Watch]:
        if veil := keyspace.veil_of(keyspace.open_(txn, (SELECT,))):
            for name in names:
                veil.require(txn, (SELECT,), name)
        keys = [slots.key_of(keyspace.PREFIXES[database], name) for name in names]
        return multi.watch(txn, list(filter(veil.shows, keys)) if veil else keys)

    def then(watches: dict[bytes, Watch]) -> Reply:
        session.watches = watches | session.watches
        return OK

    return Step(session, run, then)


@command("UNWATCH", traits=Trait.ON_SESSION)
def unwatch(session: Session) -> Reply:
    session.watches = {}
    return OK


def _any_hidden(txn: Transaction, watches: dict[bytes, Watch]) -> bool:
    """A key that can no longer be read has changed, for all that the client may know."""
    veil = keyspace.veil_of(keyspace.open_(txn, (SELECT,)))
    return veil is not None and not all(map(veil.shows, watches))


def _end(session: Session, name: str) -> tuple[Multi, dict[bytes, Watch]]:
    if session.multi is None:
        raise CommandError(f"{name} without MULTI")
    ended = session.multi, session.watches
    session.multi, session.watches = None, {}
    return ended


def _complete(session: Session, queued: Queued, reply: Reply) -> Any:
    """A transaction may be run again, so what changes the session waits until it has committed."""
    if queued.command.on_data:
        return reply
    try:
        return queued.command.handler(session, *queued.arguments)
    except CommandError as error:
        return error
