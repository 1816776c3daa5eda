r"""Bytes as SQL text, and back, without two values ever looking the same.

UTF-8 is itself. A byte that is not part of a character is written \xNN. So that this cannot be
mistaken, a backslash is written \x5c where it would otherwise begin such an escape, and only
there: JSON and the like keep theirs.
"""

import re

_ESCAPED = rb"x(5c|[89a-f][0-9a-f])"
_AMBIGUOUS_BACKSLASH = re.compile(rb"\\(?=%b)" % _ESCAPED)
_ESCAPE = re.compile(rb"\\%b" % _ESCAPED)
_BACKSLASH = ord("\\")


def render(raw: bytes) -> str:
    if _BACKSLASH in raw:
        raw = _AMBIGUOUS_BACKSLASH.sub(rb"\\x5c", raw)
    return raw.decode("utf-8", "backslashreplace")


def parse(text: str) -> bytes:
    """The only bytes that `render` could have turned into this text."""
    raw = text.encode("utf-8", "surrogatepass")
    return _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), raw)
