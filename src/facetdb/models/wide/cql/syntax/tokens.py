"""Cutting text into tokens. As in Cassandra, a minus sign before a digit belongs to the number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from facetdb.models.wide.cql.errors import BadSyntax
from facetdb.models.wide.cql.syntax.tree import Kind

RESERVED = frozenset(
    """ADD ALLOW ALTER AND APPLY ASC AUTHORIZE BATCH BEGIN BY COLUMNFAMILY CREATE DELETE DESC
    DESCRIBE DROP ENTRIES EXECUTE FROM FULL GRANT IF IN INDEX INFINITY INSERT INTO IS KEYSPACE LIMIT
    MATERIALIZED MODIFY NAN NORECURSIVE NOT NULL OF ON OR ORDER PRIMARY RENAME REVOKE SCHEMA SELECT
    SET TABLE TO TOKEN TRUNCATE UNLOGGED UPDATE USE USING VIEW WHERE WITH""".split()  # noqa: SIM905
)
END = "$END"

_UNITS = r"(?i:y|mo|w|d|h|ms|m|s|us|µs|ns)"
_ISO = r"P(?=[0-9T])(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?:\d+H)?(?:\d+M)?(?:\d+S)?)?"
_CONSTANTS: dict[Kind, str] = {
    "string": r"'(?:[^']++|'')*+'|\$\$(?s:.*?)\$\$",
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "blob": r"0[xX][0-9a-fA-F]*+",
    "duration": rf"-?(?:(?:\d++{_UNITS})++|P\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d|P\d+W|{_ISO})(?!\w)",
    "float": r"-?(?:\d++(?:\.(?!\.)\d*+(?:[eE][+-]?\d++)?|[eE][+-]?\d++)|(?i:nan|infinity)(?!\w))",
    "integer": r"-?\d++",
    "boolean": r"(?i:true|false)(?!\w)",
}
_SKIPPED = r"(?:\s++|(?:--|//)[^\r\n]*+|/\*(?s:.*?)\*/)"
_WORD, _QUOTED = r"[a-zA-Z]\w*+", r'"(?:[^"]++|"")*+"'
_SIGN = r"\.\.|[<>!+-]=|/(?!\*)|[-+*%<>=()\[\]{},;:.?]"
_ANY_CONSTANT = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _CONSTANTS.items())
_TOKEN = re.compile(
    rf"{_SKIPPED}*+(?:{_ANY_CONSTANT}|(?P<WORD>{_WORD})|(?P<QUOTED>{_QUOTED})|(?P<SIGN>{_SIGN})"
    r"|(?P<last>\Z)|(?P<other>(?s:.)))",
    re.ASCII,
)
_PLAIN_WORD = r"(?![a-fA-F][0-9a-fA-F]{7}-|P[0-9T]|(?i:true|false|nan|infinity)(?!\w))" + _WORD
_UP_TO_CONSTANT = re.compile(
    rf"((?:[ ,()=]++|{_PLAIN_WORD}|{_SKIPPED}|{_QUOTED}|(?!-[0-9PnNiI])(?:{_SIGN}))*+)"
    rf"(?:{_ANY_CONSTANT}|(?P<other>{_WORD}|(?s:/\*.*|.)|\Z))",
    re.ASCII,
)
_UNCLOSED = {"'": "string", '"': "name", "/": "comment", "$": "string"}


class Token:
    __slots__ = ("key", "start", "text", "type", "value")

    def __init__(self, type: str, text: str, start: int, value: Any = None) -> None:
        self.type, self.text, self.start = type, text, start
        self.key = text.upper() if type in ("WORD", "SIGN") else ""
        """What it would be as a keyword or a sign."""
        self.value = value
        """What it stands for in the tree."""

    @property
    def is_name(self) -> bool:
        return self.text[:1] == '"' or (self.key[:1].isalpha() and self.key not in RESERVED)

    @property
    def name(self) -> str:
        return self.text[1:-1].replace('""', '"') if self.text[0] == '"' else self.text.lower()


def tokenize(text: str) -> Iterator[Token]:
    """The type of a constant is its kind, and its value is its contents."""
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup or ""
        written, start = found[kind], found.start(kind)
        if kind == "last":
            return
        if kind == "other":
            opened = _UNCLOSED.get(written)
            cause = f"this {opened} is not closed" if opened else f"unexpected {written!r}"
            raise syntax_error(text, start, cause)
        yield Token(kind, written, start, _contents(kind, written) if kind in _CONSTANTS else None)


def lift(text: str) -> tuple[tuple[str | None, ...], list[str]]:
    """The text apart from its constants, and their contents. Much quicker than `tokenize`."""
    shape: list[str | None] = []
    literals = []
    for found in _UP_TO_CONSTANT.finditer(text):
        kind = found.lastgroup or ""
        if kind == "other":
            shape += found[0], None
        else:
            shape += found[1], kind
            literals.append(_contents(kind, found[kind]))
    return tuple(shape), literals


def statements(script: str) -> Iterator[str]:
    return (script[span] for span in spans(script))


def spans(script: str) -> Iterator[slice]:
    """Divide a script at its semicolons, other than those within a batch."""
    first: Token | None = None
    applied = False
    for token in tokenize(script):
        if token.key != ";":
            first, applied = first or token, applied or token.key == "APPLY"
        elif first is not None and (applied or first.key != "BEGIN"):
            yield slice(first.start, token.start)
            first, applied = None, False
    if first is not None:
        yield slice(first.start, len(script))


def quote(name: str) -> str:
    """A name as it must be written."""
    plain = re.fullmatch(r"[a-z][a-z0-9_]*", name) and name not in ("true", "false")
    return name if plain and name.upper() not in RESERVED else '"' + name.replace('"', '""') + '"'


def syntax_error(text: str, start: int, cause: str) -> BadSyntax:
    line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
    return BadSyntax(f"syntax error at line {line}, column {column}: {cause}")


def _contents(kind: str, written: str) -> str:
    if kind == "string":
        return written[2:-2] if written[0] == "$" else written[1:-1].replace("''", "'")
    return written.lower() if kind == "boolean" else written
