"""What a command answers, with enough type for either version of RESP.

| Reply | RESP2 | RESP3 |
|---|---|---|
| None | null string | null |
| NULL_ARRAY | null array | null |
| int | integer | number |
| bool, from scripts only | 1 or 0 | boolean |
| float | bulk string | double |
| Digits | bulk string | double |
| bytes | bulk string | blob string |
| Text | bulk string | verbatim string |
| Status | simple string | simple string |
| list, tuple | array | array |
| Members | array | set |
| Push | array | push |
| dict | array of keys and values in turn | map |
| Keyed | array of two-element arrays | map |
| Pairs | array of first and second halves in turn | array of two-element arrays |
| CommandError | error | error |

A command fails by raising `CommandError`. One that is returned undoes nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from facetdb.errors import AccessDenied, Error, Unsupported

T = TypeVar("T")

_WEIGHED_AT_ONCE = 64
MAX_REPLY_BYTES = 1 << 30


class Status(bytes):
    """A short word of the server's own, as opposed to the user's data."""


class Text(bytes):
    """Lines for people to read."""


class Digits(bytes):
    """A double that Redis spells in another way than `spell_double`."""


class NullArray(Enum):
    NULL = None


NULL_ARRAY = NullArray.NULL
OK = Status(b"OK")


class CommandError(Error):
    """A command was refused and changed nothing. The text is Redis's, which clients match on."""

    def __init__(self, message: str, code: str = "ERR") -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return f"{self.code} {self.message}" if self.message else self.code


class UnknownCommand(CommandError, Unsupported):
    """The command, or an option of it, is not one that FacetDB implements."""


class Refused(CommandError):
    """The security policy does not allow the command."""


Reply: TypeAlias = (
    float | bytes | Sequence["Reply"] | Mapping[bytes, "Reply"] | CommandError | NullArray | None
)


class Members(list[Reply]):
    """Items without an order or repeats."""


class Push(list[Reply]):
    """What a subscriber is told, outside the order of requests and replies."""


class Keyed(dict[bytes, Reply]):
    """A map whose entries stay apart in RESP2."""


class Pairs(list[tuple[Reply, Reply]]):
    """Pairs whose first halves may repeat, so that they cannot be a map."""


def refused(error: AccessDenied) -> Refused:
    if error.sqlstate == "28P01":
        return Refused("invalid username-password pair or user is disabled.", "WRONGPASS")
    if error.sqlstate == "28000":
        return Refused("Authentication required.", "NOAUTH")
    return Refused(str(error), "NOPERM")


def syntax_error() -> CommandError:
    return CommandError("syntax error")


def wrong_type() -> CommandError:
    return CommandError("Operation against a key holding the wrong kind of value", "WRONGTYPE")


def wrong_arity(command: str) -> CommandError:
    return CommandError(f"wrong number of arguments for '{command.lower()}' command")


def too_large() -> CommandError:
    return CommandError(f"a reply may have {MAX_REPLY_BYTES:,} bytes at most; ask for it in parts")


def gathered(items: Iterable[T], name: Callable[[Any], bytes] = bytes) -> list[T]:
    """As a list, which is refused as soon as their names are more than a reply may hold."""
    found: list[T] = []
    weight, rest = 0, iter(items)
    while batch := list(islice(rest, _WEIGHED_AT_ONCE)):
        found += batch
        if (weight := weight + sum(map(len, map(name, batch)))) > MAX_REPLY_BYTES:
            raise too_large()
    return found


def excerpt(word: bytes, limit: int = 128) -> str:
    """A client's word as an error may quote it: short, and unable to end the line."""
    line = word[:limit].partition(b"\x00")[0].replace(b"\r", b" ").replace(b"\n", b" ")
    return line.decode(errors="replace")


def spell_double(value: float) -> bytes:
    return b"%.17g" % value


def weigh(reply: Reply) -> int:
    """The bytes of the strings in a reply."""
    if isinstance(reply, bytes):
        return len(reply)
    if isinstance(reply, dict):
        return sum(map(weigh, reply.items()))
    return sum(map(weigh, reply)) if isinstance(reply, list | tuple) else 0
