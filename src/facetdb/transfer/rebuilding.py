"""The commands that make keys again, read through any client of Redis's commands.

Only commands that read are sent, and a large value is read a page at a time. DUMP is not used:
its format is Redis's own.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Words = Sequence[Any]
Ask = Callable[[list[Words]], list[Any]]
"""Gives each command's reply as redis-py parses it, without callbacks. An error is a reply."""

_KEYS, _PAGE = 200, 200
_SHORT_STRING = 1 << 16
_FIRST_PAGE: dict[bytes, Words] = {
    b"string": ("GETRANGE", 0, _SHORT_STRING - 1),
    b"list": ("LRANGE", 0, _PAGE - 1),
    b"hash": ("HSCAN", 0, "COUNT", _PAGE),
    b"set": ("SSCAN", 0, "COUNT", _PAGE),
    b"zset": ("ZSCAN", 0, "COUNT", _PAGE),
    b"stream": ("XRANGE", "-", "+", "COUNT", _PAGE),
}
_ADDS = {b"hash": "HSET", b"set": "SADD", b"zset": "ZADD"}
_LAST_SEQUENCE = (1 << 64) - 1


class Key(NamedTuple):
    name: bytes
    kind: bytes
    expires: int | None
    """Milliseconds since 1970, by the clock that `pages` was given."""
    commands: Iterator[Words] | None
    """They leave out the expiry. None if the kind is a module's."""


class Replaced(Exception):
    """The key became one of another kind, or its stream was deleted, while it was read."""


def pages(ask: Ask, now: Callable[[], int]) -> Iterator[list[Key]]:
    """Every key that is there throughout. Like SCAN, it may give one twice."""
    cursor = None
    while cursor != b"0":
        cursor, names = one(ask, "SCAN", cursor or 0, "COUNT", _KEYS)
        asked = now()
        facts = ask([(command, name) for name in names for command in ("TYPE", "PTTL")])
        facts = list(map(_checked, facts))
        found = [
            (name, kind, None if left == -1 else asked + left)
            for name, kind, left in zip(names, facts[::2], facts[1::2], strict=True)
            if kind != b"none" and left != -2
        ]
        wanted = [(_FIRST_PAGE[kind], name) for name, kind, _ in found if kind in _FIRST_PAGE]
        firsts = iter(ask([(words[0], name, *words[1:]) for words, name in wanted]))
        yield [
            Key(name, kind, expires, _commands(ask, name, kind, next(firsts)))
            if kind in _FIRST_PAGE
            else Key(name, kind, expires, None)
            for name, kind, expires in found
        ]


def one(ask: Ask, *words: Any) -> Any:
    return _checked(ask([words])[0])


def _checked(reply: Any) -> Any:
    if not isinstance(reply, Exception):
        return reply
    if str(reply).startswith(("WRONGTYPE", "NOGROUP", "no such key")):
        raise Replaced
    raise reply


def _commands(ask: Ask, name: bytes, kind: bytes, first: Any) -> Iterator[Words]:
    page = _checked(first)
    if kind == b"string":
        # A missing key reads as empty, and a long value must come from one moment.
        value = page if 0 < len(page) < _SHORT_STRING else one(ask, "GET", name)
        if value is not None:
            yield "SET", name, value
    elif kind == b"list":
        start = 0
        while page:
            yield "RPUSH", name, *page
            start += len(page)
            page = len(page) == _PAGE and one(ask, "LRANGE", name, start, start + _PAGE - 1)
    elif kind == b"stream":
        yield from _stream(ask, name, page)
    else:
        while True:
            cursor, items = page
            if items:
                yield _ADDS[kind], name, *(items[::-1] if kind == b"zset" else items)
            if cursor == b"0":
                return
            page = one(ask, _FIRST_PAGE[kind][0], name, cursor, "COUNT", _PAGE)


def _stream(ask: Ask, name: bytes, entries: Any) -> Iterator[Words]:
    yield "XGROUP", "CREATE", name, "-", 0, "MKSTREAM"  # The one way to an empty stream.
    yield "XGROUP", "DESTROY", name, "-"
    while entries:
        for id_, fields in entries:
            yield "XADD", name, id_, *fields
        more = len(entries) == _PAGE
        entries = more and one(ask, "XRANGE", name, _after(id_), "+", "COUNT", _PAGE)
    info = _fields(one(ask, "XINFO", "STREAM", name))
    if info[b"last-generated-id"] != b"0-0":
        totals: Words = ()
        if b"entries-added" in info:  # Since Redis 7.
            totals = "ENTRIESADDED", info[b"entries-added"]
            totals = *totals, "MAXDELETEDID", info[b"max-deleted-entry-id"]
        yield "XSETID", name, info[b"last-generated-id"], *totals
    for group in map(_fields, one(ask, "XINFO", "GROUPS", name)):
        yield from _group(ask, name, group)


def _group(ask: Ask, name: bytes, info: dict[bytes, Any]) -> Iterator[Words]:
    group, read = info[b"name"], info.get(b"entries-read")
    position = () if read is None else ("ENTRIESREAD", read)
    yield "XGROUP", "CREATE", name, group, info[b"last-delivered-id"], *position
    for consumer in map(_fields, one(ask, "XINFO", "CONSUMERS", name, group)):
        yield "XGROUP", "CREATECONSUMER", name, group, consumer[b"name"]
    start = b"-"
    while pending := one(ask, "XPENDING", name, group, start, "+", _PAGE):
        for id_, owner, idle, deliveries in pending:
            history = "IDLE", idle, "RETRYCOUNT", deliveries
            yield "XCLAIM", name, group, owner, 0, id_, *history, "FORCE", "JUSTID"
        start = _after(id_)


def _after(id_: bytes) -> bytes:
    time, sequence = map(int, id_.split(b"-"))
    return b"%d-%d" % ((time + 1, 0) if sequence == _LAST_SEQUENCE else (time, sequence + 1))


def _fields(reply: Any) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
