"""A command on one line, with redis-cli's quoting."""

import re

_WORD = re.compile(
    rb"""\s*+([^\s"']*+)(?:"((?:\\.|[^"\\])*+)"|'((?:\\'|[^'])*+)')?(?=\s|\Z)""", re.DOTALL
)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


def split(line: bytes) -> list[tuple[bytes, bool]] | None:
    """Each word, and whether it had quotes. None if they are unbalanced."""
    line, place, words = line.strip(), 0, []
    while place < len(line):
        if (match := _WORD.match(line, place)) is None:
            return None
        bare, double, single = match.groups(b"")
        word = bare + _ESCAPE.sub(_unescape, double) + single.replace(b"\\'", b"'")
        words.append((word, match.lastindex != 1))
        place = match.end()
    return words


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if escape[1] else _ESCAPED.get(escape[2], escape[2])
