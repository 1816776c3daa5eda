"""How much of a request's text may be shown: never a password, and in a log no value at all.

Labels hide values from the very people who read logs. So an *outline* keeps only what is surely a
keyword, a name or punctuation, and has `?` for the rest. It is made without a parser, since the
text may be wrong: a quote that is not closed hides all that follows it.
"""

import re

from facetdb.core.jobs import Said
from facetdb.languages.secrets import has_secret

MAX_CHARACTERS = 2000

_COMMENT = r"/\*.*"  # Some languages nest them and some do not, so nothing after one is trusted.
_DOUBLED, _DOLLARS = r"'[^']*(?:''[^']*)*'?", r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)"
_SINGLE, _DOUBLE = r"'(?:[^'\\]|\\.)*'?", r'"(?:[^"\\]|\\.)*"?'
_NUMBER = r"(?i:\b[\da-f]{8}-[\da-f-]{27}|\b(?:true|false)\b)|(?<![\w$])\d[\w.]*"
_QUOTED, _TICKED = r'"[^"]*"', r"`[^`]*`"
_ESCAPED = (
    r"(?<![\w$])[eE]'(?:[^'\\]|\\.|'(?:\s|--[^\n\r]*+)*+')*'?"  # It may go on in a next line.
)
_RAW, _IRI_OR_LESS = r"\b[rR]['\"].*", r"<[^\s<>\"']*'.*"  # Where either ends is in doubt.
_LEXICONS = {
    "sql": (_QUOTED, [r"--[^\n\r]*", _ESCAPED, _DOUBLED, _DOLLARS]),
    "hive": (_TICKED, [r"--[^\n\r]*", _RAW, _SINGLE, _DOUBLE, r"\A\s*(?i:set)\b.*"]),
    "cypher": (_TICKED, [r"//[^\n\r]*", _SINGLE, _DOUBLE]),
    "cql": (_QUOTED, [r"(?:--|//)[^\n\r]*", _DOUBLED, _DOLLARS, r"\bP(?=\d|T\d)[\w:-]*"]),
    "mongo": (r'"(?:[^"\\]|\\.)*"(?=:\s)', [_SINGLE, _DOUBLE, r"[/`].*"]),
    "sparql": (
        r"[?$]\w+",
        [
            *(rf"{q}(?:[^\\]|\\.)*?(?:{q}|\Z)" for q in ("'''", '"""')),
            _IRI_OR_LESS,
            *(_SINGLE, _DOUBLE, r"#[^\n\r]*", r"<[^\s<>\"]*(?:>|\Z)", r":(?:[\w.:%-]|\\.)+"),
        ],
    ),
}
"""By language: what is kept although it may look like a value, and what is a value."""


def shown(said: Said) -> str:
    """For its own user, and for superusers. Of one that may hold a password, only the verb."""
    text = said[1]
    if has_secret(text[: 2 * MAX_CHARACTERS]):
        return "".join(re.findall(r"\A\s*([a-zA-Z]+ )", text[:40])) + "..."
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]} ..."


def outline(said: Said) -> str:
    language, text = said[0], shown(said)
    if language not in _LEXICONS:  # In Redis, a key's name is a value too.
        name, *rest = text.split(maxsplit=1) or [""]
        return name + " ?" * len(rest) if language == "redis" else "?"
    kept, values = _LEXICONS[language]
    tokens = "|".join([f"(?P<kept>{kept})", _COMMENT, *values, _NUMBER])
    return re.sub(tokens, lambda token: token["kept"] or "?", text, flags=re.DOTALL)
