"""HiveQL text as tokens, of the same kinds as FacetDB's own SQL has, so that `Cursor` reads both.

Both kinds of quote make a string, in which a backslash escapes; backticks make a name. A number's
value keeps its suffix, as in `1L` and `1.5BD`.
"""

import re

from facetdb.errors import QueryError
from facetdb.models.tables.language.lexer import (
    END,
    NAME,
    STRING,
    SYMBOL,
    WORD,
    Token,
    after_comment,
    syntax_error,
)

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""(?:[\s\xa0\ufeff]++|--[^\n\r]*+)*+(?:
      (?P<raw>[rR](?:'[^']*+'|"[^"]*+"))
    | (?P<number>(?>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
                 (?i:BD|[LSYDF])?(?![{_LETTER}0-9]))
    | (?P<word>[{_LETTER}0-9]++)
    | (?P<string>'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+")
    | (?P<name>`(?:[^`]++|``)*+`)
    | (?P<parameter>\$[{_LETTER}0-9]++|\?)
    | (?P<comment>/\*)
    | (?P<symbol><=>|<>|<=|>=|!=|==|\|\||->|::|.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_ESCAPES = {
    quote: re.compile(
        rf"{quote}{quote}|\\(?:([01][0-7]{{2}})|u([0-9a-fA-F]{{4}})|U([0-9a-fA-F]{{8}})|(.))",
        re.DOTALL,
    )
    for quote in "'\""
}
_MEANINGS = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_MEANINGS |= {"%": r"\%", "_": r"\_"}  # These stay escaped, for LIKE.


def tokens(text: str) -> list[Token]:
    """The last one is of the kind `END`. Hints are comments."""
    found: list[Token] = []
    at = 0
    while True:
        match = _TOKEN.match(text, at)
        assert match is not None
        kind = match.lastgroup or END
        start, at = match.span(kind)
        raw = match[kind]
        if kind == WORD:
            found.append(Token(WORD, raw, raw.upper() if raw.isascii() else raw, start, at))
        elif kind == SYMBOL:
            if raw in "'\"`":
                raise syntax_error(text, start, f"the quote {raw} is never closed")
            found.append(Token(SYMBOL, raw, raw, start, at))
        elif kind == STRING:
            found.append(Token(STRING, _unescaped(raw), "", start, at))
        elif kind == "raw":
            found.append(Token(STRING, raw[2:-1], "", start, at))
        elif kind == NAME:
            found.append(Token(NAME, raw[1:-1].replace("``", "`"), "", start, at))
        elif kind == "comment":
            at = after_comment(text, start)
        else:
            found.append(Token(kind, raw, "", start, at))
            if kind == END:
                return found


def literal(value: str) -> str:
    """Spell any text as a HiveQL string."""
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def quote(name: str) -> str:
    """Spell any name as a HiveQL identifier."""
    return "`" + name.replace("`", "``") + "`"


def _unescaped(raw: str) -> str:
    def meaning(match: re.Match[str]) -> str:
        octal, short, long, other = match.groups()
        if octal or short or long:
            return chr(int(octal, 8) if octal else int(short or long, 16))
        return _MEANINGS.get(other, other) if other else raw[0]

    try:
        halves = _ESCAPES[raw[0]].sub(meaning, raw[1:-1])
        return halves.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        raise QueryError("the escapes of a string are not valid Unicode").coded("22021") from None
