"""A Redis server as a source. Each numbered database goes to the one of the same number."""

import re
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis

from facetdb.core.runners import Autocommit
from facetdb.core.spelling import quantity
from facetdb.errors import Unsupported
from facetdb.models.keys.client.keys import Keys
from facetdb.models.keys.keyspace import DATABASES
from facetdb.transfer import rebuilding
from facetdb.transfer.files import show
from facetdb.transfer.moving.move import NOTHING, Move, malformed, taken
from facetdb.transfer.rebuilding import Ask, Key, Words

_FORM = "redis://user:password@host:port/number"
_DENIALS = redis.AuthenticationError, redis.exceptions.NoPermissionError
_OTHERS: list[tuple[str, Words, str]] = [
    ("the users", ("ACL", "USERS"), "make them again with facetdb user"),
    ("the libraries of functions", ("FUNCTION", "LIST"), "FacetDB runs EVAL, but not FCALL"),
    ("the search indexes", ("FT._LIST",), "they belong to a module"),
]


def copy(move: Move, url: str) -> None:
    with move.reading(url, (redis.RedisError, OSError), lambda e: isinstance(e, _DENIALS)):
        named = _number(url)
        with _connect(url, named or 0) as client:
            numbers = _survey(move, partial(_ask, client), named)
        for number in numbers:
            with _connect(url, number) as client:
                _copy_database(move, partial(_ask, client), number)


def _number(url: str) -> int | None:
    try:
        parts = urlsplit(url)
        text = parse_qs(parts.query).get("db", [parts.path.strip("/")])[0]
        number = int(text) if text else None
    except ValueError:
        raise malformed(_FORM) from None
    if number is not None and not 0 <= number < DATABASES:
        raise Unsupported(f"FacetDB numbers its databases of keys from 0 to {DATABASES - 1}")
    return number


def _connect(url: str, number: int) -> redis.Redis:
    try:
        pool = redis.ConnectionPool.from_url(url, socket_connect_timeout=10, socket_timeout=60)
        pool.connection_kwargs.update(db=number, decode_responses=False)
        client = redis.Redis.from_pool(pool)
        pool.make_connection()  # Which refuses an unknown option, and does not connect.
    except (ValueError, TypeError):
        raise malformed(_FORM) from None
    client.response_callbacks.clear()
    return client


def _ask(client: redis.Redis, commands: list[Words]) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for words in commands:
        pipeline.execute_command(*words)  # type: ignore[no-untyped-call]
    return pipeline.execute(raise_on_error=False)


def _survey(move: Move, ask: Ask, named: int | None) -> list[int]:
    """List what is no key, and choose the databases: the one that is named, or else all."""
    info, *others = ask([("INFO",), *(words for _, words, _ in _OTHERS)])
    for (subject, _, reason), reply in zip(_OTHERS, others, strict=True):
        if isinstance(reply, _DENIALS):
            move.leave(f"{subject}, if any", "this user may not list them")
        elif not isinstance(reply, Exception) and reply not in ([], [b"default"]):
            move.leave(subject, reason)
    if isinstance(info, Exception):
        subject = "other databases and a cluster's other nodes, if any"
        move.leave(subject, "INFO was refused", is_data=named is None)
        return [named or 0]
    text = info.decode(errors="replace") if isinstance(info, bytes) else info
    if "cluster_enabled:1" in text:
        raise Unsupported(
            f"{move.source} is one node of a cluster, and has only some of the keys. {NOTHING}; "
            "gather them in one server with redis-cli --cluster backup, or MIGRATE."
        )
    chosen = [] if named is None else [named]
    for digits, keys, rest in re.findall(r"^db(\d+):keys=(\d+)(.*)", text, re.MULTILINE):
        number = int(digits)
        if named is None and number < DATABASES:
            chosen.append(number)
        elif number != named:
            reason = f"FacetDB has {DATABASES}" if named is None else "the URL names another"
            subject = f"the database {number}, with {quantity(int(keys), 'key')}"
            move.leave(subject, reason, is_data=named is None)
        if number in chosen and re.search("subexpiry=[1-9]", rest):
            move.leave(f"the expiry of hashes' fields in database {number}", "only keys expire")
    return chosen


def _copy_database(move: Move, ask: Ask, number: int) -> None:
    txn, name = move.txn, f"kv (database {number})"
    target = Keys(move.runner, number)
    target.response_callbacks.clear()
    earlier = Keys(Autocommit(txn.store, txn.principal, nested=True), number)
    before, expected, written = target.dbsize(), rebuilding.one(ask, "DBSIZE"), 0
    for page in rebuilding.pages(ask, txn.store.now):
        for key in page:
            if not target.exists(key.name):
                written += _copy_key(move, name, target, key)
            elif earlier.exists(key.name):  # Otherwise SCAN has repeated it.
                raise taken([f"the key {_shown(key)} in database {number}"])
        move.tell(name, written, expected)
    stored, at_source = target.dbsize() - before, rebuilding.one(ask, "DBSIZE")
    move.verify(name, "key", written, stored, at_source, live=True)


def _copy_key(move: Move, name: str, target: Keys, key: Key) -> int:
    """Give 1 if it is there afterwards."""
    if key.commands is None:
        move.skip(name, f"{_shown(key)} has the type {key.kind.decode()}, which is a module's")
        return 0
    run, wrote, dangling = target.execute_command, 0, 0
    try:
        for words in key.commands:
            reply, wrote = run(*words), 1
            dangling += words[0] == "XCLAIM" and not reply
    except rebuilding.Replaced:
        run("DEL", key.name)
        move.skip(name, f"{_shown(key)} was replaced while it was read")
        return 0
    if dangling:
        subject = f"{dangling:,} of the pending entries of {_shown(key)}"
        move.leave(subject, "they have been deleted from the stream")
    if wrote and key.expires is not None:
        run("PEXPIREAT", key.name, max(key.expires, move.txn.now + 1))
    return wrote


def _shown(key: Key) -> str:
    return show(key.name.decode(errors="backslashreplace"))
