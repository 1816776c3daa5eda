"""What a version holds, and the limits on keys and values.

    content = MessagePack [value], or [value, notes] if a merge wrote it

A merge's notes lie beside the value, so that readers see only what was put.
"""

from __future__ import annotations

from typing import Any

from facetdb.core import values
from facetdb.errors import InvalidArgument

MAX_KEY_BYTES, MAX_VALUE_BYTES, MAX_DEPTH = 1024, 1 << 20, 100

_MAX_CONTENT = MAX_VALUE_BYTES + 6
"""Which is what the most bytes are wrapped in."""


class TooLarge(InvalidArgument):
    """A value is past its limit."""


def check_key(key: str) -> None:
    try:
        if type(key) is str and 0 < len(key.encode()) <= MAX_KEY_BYTES:
            return
    except UnicodeEncodeError:
        pass
    raise InvalidArgument(f"a key is text of 1 to {MAX_KEY_BYTES:,} bytes, not {key!r:.80}")


def encode(value: Any, notes: Any = None) -> bytes:
    if value is None:
        raise InvalidArgument("None is not a value; to remove a key, delete it with its context")
    _check(value, 0)
    content = values.encode([value] if notes is None else [value, notes])
    if len(content) > _MAX_CONTENT:
        raise TooLarge(
            f"a bucket's value may have {MAX_VALUE_BYTES:,} bytes at most"
            + ", with the notes of its merge" * (notes is not None)
        )
    return content


def verify(content: bytes) -> None:
    """Raise, in any way, unless `encode` could have made it."""
    parts = values.decode_sent(content)
    is_sound = type(parts) is list and len(parts) <= 2 and len(content) <= _MAX_CONTENT
    if not is_sound or parts[0] is None:
        raise InvalidArgument("it is not the content of a version")
    _check(parts[0], 0)


def decode(content: bytes) -> tuple[Any, Any]:
    """The value, and its notes or None."""
    value, *notes = values.decode(content)
    return value, notes[0] if notes else None


def _check(value: Any, depth: int) -> None:
    if isinstance(value, dict):
        for name in value:
            if type(name) is not str:
                raise InvalidArgument(
                    f"the fields of a document are named by text, not {name!r:.80}"
                )
        value = value.values()
    elif not isinstance(value, list | tuple):
        return
    if depth >= MAX_DEPTH:
        raise InvalidArgument(f"a document may be nested {MAX_DEPTH} deep at most")
    for each in value:
        if type(each) not in (str, int, float):
            _check(each, depth + 1)
