"""Where a statement ends without a semicolon, and where one goes on past it.

A line is a whole statement only if it lacks nothing, and the next begins with words that could not
continue it. In any doubt the two stay together, which gives a syntax error and writes nothing.
"""

from __future__ import annotations

import re

from facetdb.languages import guessing
from facetdb.languages.guessing import pattern

_ENDS = 1000
"""How much of each end of a long line is looked at, so that no pattern can take long."""

_BEGINS = pattern(
    r"""\\ | SELECT \b | INSERT \s+ (?:INTO|OR|OVERWRITE) \b | DELETE \s+ FROM \b
    | UPDATE \s+ \S+ \s+ (?:SET|USING) \b | WITH \s+ \w+ \s+ AS \s* \( \s* SELECT \b
    | (?:CREATE|ALTER|DROP) \s+ (?: \w+ [ ]+ ){0,2}? (?:TABLE|INDEX|VIEW|SCHEMA|USER|ROLE) [ ]+ \S
    | (?:TRUNCATE|GRANT|REVOKE|SHOW|DESCRIBE|EXPLAIN|SAVEPOINT|RELEASE|USE) [ ]+ \w
    | (?: BEGIN | START [ ]+ TRANSACTION | COMMIT | ROLLBACK ) \b"""
)
_CLAUSE = pattern(r"WITH \b | (?:SORT|CLUSTER) \s+ BY \b | (?:INSERT|DELETE) \s* \{")
"""What would begin a statement, but as often goes on with one."""

_LACKS = pattern(
    r"""(?: [,=<+\-/|.%&^~:] | \s > | (?<!SELECT\s) (?<!RETURN\s) \*
    | (?<![\w.?$:]) (?: ALL | AND | AS | AT | BETWEEN | BY | CALL | CASE | CREATE | DELETE | DETACH
      | DISTINCT | DO | DROP | ELSE | EXCEPT | EXISTS | EXPLAIN | FOR | FROM | HAVING | IF | IN
      | INDEX | INTERSECT | INTO | IS | JOIN | LIKE | LIMIT | MAP | MINUS | NOT | ON | OPTIONAL
      | OR | PROFILE | REMOVE | RETURN | RETURNING | SELECT | SET | SHOW | TABLE | THEN | TO | UNION
      | UNWIND | UPDATE | USING | VIEW | WHEN | WHERE | WITH | XOR | YIELD
      | (?:UNION|ALL) \s+ BY \s+ NAME | \A (?: AUDIT | LABEL | CREATE \s+ \w+ ) )
    ) \s* \Z"""
)
"""The end of a line after which more must follow."""

_OF_TABLES = pattern(
    r"""FROM \b | .* \b INSERT \b (?! .* \b (?:VALUES|SELECT|JSON|ON) \b )
    | .* \b UPDATE \b (?! .* \b (?:SET|ON) \b ) | (?:GRANT|REVOKE) \b (?! .* \b (?:TO|FROM) \b )
    | (?= .* \b WITH \b ) .* \b (?:AS|MATERIALIZED) \s* \(\) \s* \Z
    | EXPLAIN \b (?! .* \b (?:SELECT|VALUES|SET|FROM) \b )"""
)
"""Lines of SQL and CQL that still lack their main part."""

_ALTER = pattern(r"ALTER \b")
_ALTERATION = pattern(
    r"(?: SET | RENAME | RESET | TOUCH | TYPE | ROLE | (?:ALTER|DROP) (?! \s+ TABLE \b ) ) \b"
)
_RETURN = pattern(r"\b RETURN \b (?! .* \b UNION \b )")
_CYPHER_SET = pattern(r"""SET \b (?! [ ]+ [\w.]+ [ ]+ (?! IS \b ) [\w'"] )""")
_PROLOGUE = pattern(
    r"(?: \s++ | \#[^\n]*+ | (?: BASE | PREFIX \s*+ [^\s:]*+: ) \s*+ <[^<>\s]*+> )*+"
)
_QUERY = pattern(r"SELECT | ASK | CONSTRUCT | DESCRIBE")
_DECLARES = pattern(r"(?: (?: BASE | PREFIX \s* [^\s:]*: ) \s* '' \s* )+ \Z")


def begins(text: str, at: int) -> bool:
    """Whether a statement plainly begins there."""
    if _BEGINS.match(text, at):
        return True
    return bool(guessing.by_beginning(text, at)) and not _CLAUSE.match(text, at)


def is_whole(language: str, line: str, text: str, following: int) -> bool:
    """For a first line, without its strings and comments, and the place of the next in `text`."""
    if not begins(text, following) or (line := _outermost(line)) == "" or _LACKS.search(line):
        return False
    if language == "sparql":
        return not _DECLARES.match(line)
    if language == "cypher":
        is_clause = guessing.by_beginning(text, following) == "cypher"
        return bool(_RETURN.search(line)) or not (is_clause or _CYPHER_SET.match(text, following))
    if _ALTER.match(line):
        return not _ALTERATION.match(text, following)
    return not _OF_TABLES.match(line)


def _outermost(bare: str) -> str:
    """With its brackets emptied, or "" if one is still open."""
    depth, kept = 0, []
    for part in re.split(r"([()\[\]{}])", bare):
        depth -= part in (")", "]", "}")
        kept += [part] * (depth == 0)
        depth += part in ("(", "[", "{")
    line = "" if depth else "".join(kept)
    return line if len(line) <= 2 * _ENDS else f"{line[:_ENDS]} {line[-_ENDS:]}"


def is_update(text: str, at: int) -> bool:
    """Whether a part of a SPARQL update begins there. All its parts are one statement."""
    prologue = _PROLOGUE.match(text, at)
    assert prologue is not None
    at = prologue.end()
    return guessing.by_beginning(text, at) == "sparql" and not _QUERY.match(text, at)
