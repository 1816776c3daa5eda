"""The languages: their names, what hides a semicolon in each, and what runs them."""

from __future__ import annotations

from typing import NamedTuple

from facetdb.errors import InvalidArgument

AUTO = "auto"
"""In place of a language: have each statement's told from its text."""

_SINGLE, _DOUBLE = r"'[^']*+'", r'"[^"]*+"'
_ESCAPING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_DASHES, _SLASHES, _BLOCK = r"--[^\n]*+", r"//[^\n]*+", r"/\*.*?\*/"


class Language(NamedTuple):
    name: str
    title: str
    function: str
    """In this package, from a `Request` to an `Answer`. It is imported when first used."""
    suffixes: tuple[str, ...]
    """Of the files that hold nothing else."""
    quoted: str
    comment: str
    """Patterns. A `/*` that neither takes opens a comment which may be nested, or is not closed."""
    by_line: bool = False
    """Whether a statement ends with its line, and not only at a semicolon."""


LANGUAGES = {
    each.name: each
    for each in [
        Language(
            "sql",
            "SQL",
            "relational.sql",
            (),
            rf"(?<![\w$])(?:[eE]'(?:[^'\\]++|\\.|'')*+'?"
            rf"|(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?:(?P=tag)|\Z))|{_SINGLE}|{_DOUBLE}",
            _DASHES,
        ),
        Language(
            "hive",
            "HiveQL",
            "relational.hive",
            (".hql",),
            rf"(?<!\w)[rR](?:{_SINGLE}|{_DOUBLE})|{_ESCAPING}|`[^`]*+`",
            _DASHES,
        ),
        Language(
            "cypher",
            "Cypher",
            "tabular.cypher",
            (".cypher",),
            rf"{_ESCAPING}|`[^`]*+`",
            f"{_SLASHES}|{_BLOCK}",
        ),
        Language(
            "cql",
            "CQL",
            "tabular.cql",
            (".cql",),
            rf"\$\$.*?(?:\$\$|\Z)|{_SINGLE}|{_DOUBLE}",
            f"{_DASHES}|{_SLASHES}|{_BLOCK}",
        ),
        Language(
            "sparql",
            "SPARQL",
            "tabular.sparql",
            (".rq", ".ru", ".sparql"),
            r"(?P<long>'''|\"{3})(?:\\.|[^\\])*?(?:(?P=long)|\Z)"
            rf"""|{_ESCAPING}|<[^<>"{{}}|^`\\\s]*+>|\\.""",
            r"#[^\n]*+",
        ),
        Language(
            "mongo",
            "MongoDB",
            "mongo.run",
            (".js",),
            rf"{_ESCAPING}|/(?![/*])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/",
            f"{_SLASHES}|{_BLOCK}",
            by_line=True,
        ),
        Language("redis", "Redis", "redis.run", (".redis",), _ESCAPING, "(?!)", by_line=True),
    ]
}


def named(name: str) -> Language:
    if name not in LANGUAGES:
        raise InvalidArgument(f"{name!r:.40} is not a language; they are {', '.join(LANGUAGES)}")
    return LANGUAGES[name]
