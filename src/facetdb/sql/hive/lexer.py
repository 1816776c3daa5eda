"""HiveQL text as tokens, of the same kinds as FacetDB's own SQL has, so that `Cursor` reads both.

Both kinds of quote make a string, in which a backslash escapes; backticks make a name. A number's
value keeps its suffix, as in `1L` and `1.5BD`.
"""

import re

from facetdb.errors import QueryError
from facetdb.models.tables.language.lexer import Token, scan

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""(?:[\s\xa0\ufeff]++|--[^\n\r]*+)*+(?:
      (?P<escaped>[rR](?:'[^']*+'|"[^"]*+") | '(?:[^'\\]++|\\.|'')*+' | "(?:[^"\\]++|\\.|"")*+")
    | (?P<number>(?>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
                 (?i:BD|[LSYDF])?(?![{_LETTER}0-9]))
    | (?P<word>[{_LETTER}0-9]++)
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
    return scan(text, _TOKEN, _unescaped)


def literal(value: str) -> str:
    """Spell any text as a HiveQL string."""
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _unescaped(raw: str) -> str:
    def meaning(match: re.Match[str]) -> str:
        octal, short, long, other = match.groups()
        if octal or short or long:
            return chr(int(octal, 8) if octal else int(short or long, 16))
        return _MEANINGS.get(other, other) if other else raw[0]

    if raw[0] in "rR":
        return raw[2:-1]
    try:
        halves = _ESCAPES[raw[0]].sub(meaning, raw[1:-1])
        return halves.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        raise QueryError("the escapes of a string are not valid Unicode").coded("22021") from None
