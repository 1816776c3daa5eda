"""The commands about a client's own connection, and about those of the other clients."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from facetdb.core.access import OWNER, Principal
from facetdb.core.jobs import Job
from facetdb.models.keys.commands.arguments import database_number
from facetdb.models.keys.commands.table import Trait, command
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import (
    NULL_ARRAY,
    OK,
    CommandError,
    Reply,
    Status,
    Text,
    excerpt,
    syntax_error,
    wrong_arity,
)
from facetdb.models.keys.session import SILENCE, Clients, Session
from facetdb.models.keys.subscriptions import Way

REDIS_VERSION = "7.0.15"
"""Clients choose their commands by it."""

MAX_DETAIL_BYTES = 1024

_ON_SESSION = Trait.ON_SESSION
_GREETING = Trait.ON_SESSION | Trait.HANDSHAKE | Trait.NO_MULTI
_ALWAYS = Trait.ON_SESSION | Trait.HANDSHAKE | Trait.UNQUEUED | Trait.WHILE_SUBSCRIBED
_DEFAULT = b"default"
_PRINTABLE = re.compile(rb"[!-~]*")
_TYPES = (b"normal", b"pubsub", b"master", b"replica", b"slave")


@command("PING")
def ping(keys: Keyspace, *message: bytes) -> Reply:
    if len(message) > 1:
        raise wrong_arity("PING")
    return message[0] if message else Status(b"PONG")


@command("ECHO")
def echo(keys: Keyspace, message: bytes) -> Reply:
    return message


@command("SELECT", traits=_ON_SESSION)
def select(session: Session, number: bytes) -> Reply:
    session.database = database_number(number)
    return OK


@command("AUTH", traits=_GREETING)
def auth(session: Session, word: bytes, *more: bytes) -> Job:
    if len(more) > 1:
        raise syntax_error()
    name, password = (word, *more) if more else (_DEFAULT, word)
    return session.log_in(name, password, lambda: OK)


@command("ACL WHOAMI", traits=_ON_SESSION)
def whoami(session: Session) -> Reply:
    return _user(session.principal)


@command("HELLO", traits=_GREETING)
def hello(session: Session, *words: bytes) -> Job | Reply:
    protocol, name, rest = session.protocol, None, list(words[1:])
    credentials = None
    if words:
        protocol = integer(words[0], "Protocol version is not an integer or out of range")
        if protocol not in (2, 3):
            raise CommandError("unsupported protocol version", "NOPROTO")
    while rest:
        match rest[0].upper(), *rest[1:3]:
            case b"AUTH", user, password:
                credentials = user, password
                del rest[:3]
            case b"SETNAME", _, *_:
                name = rest[1]
                del rest[:2]
            case _:
                raise CommandError(f"Syntax error in HELLO option '{excerpt(rest[0])}'")
    greet = partial(_greet, session, protocol, name)
    return session.log_in(*credentials, greet) if credentials else session.once_checked(greet)


def _greet(session: Session, protocol: int, name: bytes | None) -> Reply:
    if name is not None:
        setname(session, name)
    session.protocol = protocol
    return {
        b"server": b"redis",
        b"version": REDIS_VERSION.encode(),
        b"proto": protocol,
        b"id": session.id,
        b"mode": b"standalone",
        b"role": b"master",
        b"modules": [],
    }


@command("QUIT", traits=_ALWAYS)
def quit_(session: Session, *ignored: bytes) -> Reply:
    session.finished = True
    return OK


@command("RESET", traits=_ALWAYS)
def reset(session: Session) -> Reply:
    session.unsubscribe_all()
    session.pass_on_messages()
    session.forget()
    session.log_out()
    session.protocol, session.database, session.muted = 2, 0, 0
    session.details.pop("name", None)
    return Status(b"RESET")


@command("CLIENT ID", traits=_ON_SESSION)
def id_(session: Session) -> int:
    return session.id


@command("CLIENT GETNAME", traits=_ON_SESSION)
def getname(session: Session) -> Reply:
    return session.details.get("name") or None


@command("CLIENT SETNAME", traits=_ON_SESSION)
def setname(session: Session, name: bytes) -> Reply:
    session.details["name"] = _detail(name, "Client names")
    return OK


@command("CLIENT SETINFO", traits=_ON_SESSION)
def setinfo(session: Session, attribute: bytes, value: bytes) -> Reply:
    if attribute.lower() not in (b"lib-name", b"lib-ver"):
        raise CommandError(f"Unrecognized option '{excerpt(attribute)}'")
    session.details[attribute.lower().decode()] = _detail(value, attribute.decode())
    return OK


@command("CLIENT REPLY", traits=_ON_SESSION | Trait.NO_MULTI)
def reply(session: Session, mode: bytes) -> Any:
    if mode.upper() == b"ON":
        session.muted = 0
        return OK
    if mode.upper() not in (b"OFF", b"SKIP"):
        raise syntax_error()
    session.mute(for_ever=mode.upper() == b"OFF")
    return SILENCE


@command("CLIENT INFO", traits=_ON_SESSION)
def info(session: Session) -> Reply:
    return Text(_describe(session))


@command("CLIENT LIST", traits=_ON_SESSION)
def list_(session: Session, *words: bytes) -> Reply:
    clients = _known(session)
    match [word.upper() for word in words[:1]], words[1:]:
        case [], _:
            pass
        case [b"TYPE"], [kind]:
            clients = list(filter(_of_type(kind), clients))
        case [b"ID"], [_, *_]:
            wanted = {integer(word, "Invalid client ID") for word in words[1:]}
            clients = [client for client in clients if client.id in wanted]
        case _:
            raise syntax_error()
    return Text(b"".join(map(_describe, clients)))


@command("CLIENT UNBLOCK", traits=_ON_SESSION)
def unblock(session: Session, client: bytes, *words: bytes) -> int:
    reason = [word.upper() for word in words]
    if reason not in ([], [b"TIMEOUT"], [b"ERROR"]):
        raise CommandError("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
    number = integer(client)
    other = next((each for each in _known(session) if each.id == number), None)
    if other is None or (waiter := other.waiter) is None or waiter.verdict is not None:
        return 0
    error = CommandError("client unblocked via CLIENT UNBLOCK", "UNBLOCKED")
    waiter.verdict = error if reason == [b"ERROR"] else NULL_ARRAY
    waiter.wake()
    return 1


@command("CLIENT KILL", traits=_ON_SESSION)
def kill(session: Session, word: bytes, *more: bytes) -> Reply:
    words = (word, *more) if more else (b"ADDR", word, b"SKIPME", b"no")
    if len(words) % 2:
        raise syntax_error()
    filters = {b"SKIPME": b"yes"} | dict(
        zip(map(bytes.upper, words[::2]), words[1::2], strict=True)
    )
    tests = [_kill_filter(session, *pair) for pair in filters.items()]
    clients = _known(session)
    doomed = [client for client in clients if all(test(client) for test in tests)]
    for client in doomed:
        if client is session:
            session.finished = True
        else:
            client.drop()
    if not (more or doomed):
        raise CommandError("No such client")
    return len(doomed) if more else OK


@command("CLIENT NO-EVICT", traits=_ON_SESSION)
def no_evict(session: Session, mode: bytes) -> Reply:
    """No client is ever evicted."""
    if mode.upper() not in (b"ON", b"OFF"):
        raise syntax_error()
    return OK


def _known(session: Session) -> list[Session]:
    return session.store.local(Clients).known_to(session.principal, session.is_superuser)


def _user(principal: Principal) -> bytes:
    is_nameless = principal.is_guest or principal.proof == OWNER.proof
    return _DEFAULT if is_nameless else principal.user.encode()


def _kill_filter(session: Session, option: bytes, value: bytes) -> Callable[[Session], bool]:
    match option, value.lower():
        case b"ID", _:
            number = integer(value, "client-id should be greater than 0")
            return lambda client: client.id == number
        case b"ADDR", _:
            return lambda client: client.address.encode() == value
        case b"LADDR", _:
            return lambda client: client.local_address.encode() == value
        case b"TYPE", _:
            return _of_type(value)
        case b"SKIPME", b"yes" | b"no" as answer:
            return lambda client: client is not session or answer == b"no"
        case b"USER", _:
            name = value.decode(errors="replace").casefold()
            return lambda client: _user(client.principal).decode().casefold() == name
    raise syntax_error()


def _of_type(word: bytes) -> Callable[[Session], bool]:
    if word.lower() not in _TYPES:
        raise CommandError(f"Unknown client type '{excerpt(word)}'")
    return lambda client: word.lower() == (b"pubsub" if client.subscribed else b"normal")


def _detail(value: bytes, what: str) -> bytes:
    if len(value) > MAX_DETAIL_BYTES:
        raise CommandError(f"{what} may have {MAX_DETAIL_BYTES:,} bytes at most")
    if not _PRINTABLE.fullmatch(value):
        raise CommandError(f"{what} cannot contain spaces, newlines or special characters.")
    return value


def _describe(client: Session) -> bytes:
    now, begun = time.monotonic(), client.multi
    flags = "b" * bool(client.waiter) + "P" * bool(client.subscribed) + "x" * bool(begun)
    said = {name: value.decode() for name, value in list(client.details.items())}
    fields = {
        "id": client.id,
        "addr": client.address,
        "laddr": client.local_address,
        "name": said.get("name", ""),
        "age": int(now - client.connected_at),
        "idle": int(now - client.active_at),
        "flags": flags or "N",
        "db": client.database,
        **{f"{way.value.decode()}sub": len(client.subscriptions[way]) for way in Way},
        "multi": len(begun.queue) if begun else -1,
        "cmd": client.last_command.lower(),
        "user": re.sub(r"\s", "?", _user(client.principal).decode()),
        "resp": client.protocol,
        "lib-name": said.get("lib-name", ""),
        "lib-ver": said.get("lib-ver", ""),
    }
    return " ".join(f"{name}={value}" for name, value in fields.items()).encode() + b"\n"
