"""Between redis-py's values and the commands': what its encoder and its parser do over a socket.

Replies take the shapes of RESP3, which redis-py speaks by default, and then pass through its own
callbacks. That is why a call returns the same here as against a server.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID

import redis

from facetdb.errors import AccessDenied, Error, InvalidArgument, Unsupported
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Digits, Reply, UnknownCommand


class ResponseError(redis.ResponseError, Error):
    """A command was refused, in Redis's words. It changed nothing."""


class UnsupportedError(ResponseError, Unsupported):
    """A command or a feature of redis-py that FacetDB does not have."""


class DataError(redis.DataError, InvalidArgument):
    """An argument cannot be turned into bytes. The command was not run."""


class DecodeError(UnicodeDecodeError, Error):
    """With `decode_responses`, a reply is not UTF-8. The command has run."""


class Disconnected(redis.ConnectionError, Error):
    """A subscriber's or a pipeline's connection has ended. It connects again when next used."""


class NoScriptError(ResponseError, redis.exceptions.NoScriptError):
    pass


class ExecAbortError(ResponseError, redis.exceptions.ExecAbortError):
    pass


class NoPermissionError(ResponseError, redis.exceptions.NoPermissionError, AccessDenied):
    pass


def refuse(feature: str) -> NoReturn:
    raise UnsupportedError(f"db.keys does not support {feature}. Nothing was done.")


def to_words(arguments: Sequence[Any]) -> list[bytes]:
    """A call's arguments as bytes. The first may hold two words, such as "CONFIG GET"."""
    try:
        words = [word.encode() if type(word) is str else _to_word(word) for word in arguments]
    except UnicodeEncodeError as error:
        raise DataError(f"an argument is not valid Unicode text: {error}") from None
    if _SPACE in words[0]:
        words[:1] = words[0].split() or words[:1]
    return words


def from_reply(reply: Reply, decode: bool) -> Any:
    """What redis-py's parser would return. An error is returned too."""
    if isinstance(reply, bytes):
        if type(reply) is Digits:
            return float(reply)
        return _decode(reply) if decode else bytes(reply)
    if isinstance(reply, list | tuple):
        return [from_reply(item, decode) for item in reply]
    if isinstance(reply, dict):
        return {from_reply(key, decode): from_reply(item, decode) for key, item in reply.items()}
    if isinstance(reply, CommandError):
        return _from_error(reply)
    return None if reply is NULL_ARRAY else reply


def _from_error(error: CommandError) -> ResponseError:
    if (kind := _BY_CODE.get(error.code)) is None:
        return ResponseError(str(error), status_code=error.code)
    kind = UnsupportedError if isinstance(error, UnknownCommand) else kind
    return kind(error.message, status_code=error.code)


_BY_CODE: dict[str, type[ResponseError]] = {
    "ERR": ResponseError,
    "EXECABORT": ExecAbortError,
    "NOAUTH": NoPermissionError,
    "NOPERM": NoPermissionError,
    "NOSCRIPT": NoScriptError,
}

_SPACE = ord(" ")

_ENCODERS: list[tuple[Any, Callable[[Any], bytes]]] = [
    (bytes | bytearray | memoryview, bytes),
    (int | float, lambda number: repr(number).encode()),
    (str, str.encode),
    (Decimal | UUID, lambda value: str(value).encode()),
]


def _to_word(value: Any) -> bytes:
    if not isinstance(value, bool):
        for kinds, encode in _ENCODERS:
            if isinstance(value, kinds):
                return encode(value)
    raise DataError(
        f"Invalid input of type: '{type(value).__name__}'. "
        "Convert to a bytes, string, int or float first."
    )


def _decode(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        raise DecodeError(*error.args) from None
