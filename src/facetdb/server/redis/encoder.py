"""From a reply to its bytes in RESP2 or RESP3. `models.keys.replies` has the correspondence."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from facetdb.models.keys.replies import (
    MAX_REPLY_BYTES,
    CommandError,
    Digits,
    Keyed,
    Members,
    NullArray,
    Pairs,
    Push,
    Refused,
    Reply,
    Status,
    Text,
    UnknownCommand,
    spell_double,
    too_large,
)

Writer = Callable[[Any, list[bytes]], None]

_COPIED_BYTES = 256
"""A longer string is not copied until the whole reply is known to be within its limit."""


def encode(reply: Reply, protocol: int) -> bytes:
    pieces: list[bytes] = []
    _WRITERS[protocol][type(reply)](reply, pieces)
    if len(pieces) > 1 and sum(map(len, pieces)) > MAX_REPLY_BYTES:
        raise too_large()
    return b"".join(pieces)


def _bulk(value: bytes, pieces: list[bytes]) -> None:
    if len(value) <= _COPIED_BYTES:
        pieces.append(b"$%d\r\n%b\r\n" % (len(value), value))
    else:
        pieces += b"$%d\r\n" % len(value), value, b"\r\n"


def _simple(spell: Callable[[Any], bytes]) -> Writer:
    return lambda value, pieces: pieces.append(spell(value))


def _line(mark: bytes, text: bytes) -> bytes:
    return b"%b%b\r\n" % (mark, text.replace(b"\r", b" ").replace(b"\n", b" "))


def _writers(resp3: bool) -> dict[type, Writer]:
    def items(header: bytes, values: Collection[Reply], pieces: list[bytes]) -> None:
        pieces.append(header % len(values))
        for value in values:
            table[type(value)](value, pieces)

    def halves(header: bytes, pairs: Collection[tuple[Reply, Reply]], pieces: list[bytes]) -> None:
        pieces.append(header)
        for first, second in pairs:
            table[type(first)](first, pieces)
            table[type(second)](second, pieces)

    def array(values: Collection[Reply], pieces: list[bytes]) -> None:
        items(b"*%d\r\n", values, pieces)

    def flat(pairs: Collection[tuple[Reply, Reply]], pieces: list[bytes]) -> None:
        halves(b"*%d\r\n" % (2 * len(pairs)), pairs, pieces)

    def map_(entries: Mapping[bytes, Reply], pieces: list[bytes]) -> None:
        halves(b"%%%d\r\n" % len(entries), entries.items(), pieces)

    error = _simple(lambda value: _line(b"-", str(value).encode(errors="replace")))
    table: dict[type, Writer] = {
        bytes: _bulk,
        int: _simple(lambda value: b":%d\r\n" % value),
        Status: _simple(lambda value: _line(b"+", value)),
        CommandError: error,
        Refused: error,
        UnknownCommand: error,
        list: array,
        tuple: array,
    }
    if resp3:
        null = _simple(lambda _: b"_\r\n")
        table |= {
            type(None): null,
            NullArray: null,
            bool: _simple(lambda value: b"#t\r\n" if value else b"#f\r\n"),
            float: _simple(lambda value: b",%b\r\n" % spell_double(value)),
            Digits: _simple(lambda value: b",%b\r\n" % value),
            Text: _simple(lambda value: b"=%d\r\ntxt:%b\r\n" % (len(value) + 4, value)),
            Members: lambda values, pieces: items(b"~%d\r\n", values, pieces),
            Push: lambda values, pieces: items(b">%d\r\n", values, pieces),
            dict: map_,
            Keyed: map_,
            Pairs: array,
        }
        return table
    table |= {
        type(None): _simple(lambda _: b"$-1\r\n"),
        NullArray: _simple(lambda _: b"*-1\r\n"),
        bool: table[int],
        float: lambda value, pieces: _bulk(spell_double(value), pieces),
        Digits: _bulk,
        Text: _bulk,
        Members: array,
        Push: array,
        dict: lambda entries, pieces: flat(entries.items(), pieces),
        Keyed: lambda entries, pieces: array(entries.items(), pieces),
        Pairs: flat,
    }
    return table


_WRITERS = {2: _writers(resp3=False), 3: _writers(resp3=True)}
