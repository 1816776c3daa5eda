"""Telling a statement's language from its text.

A text is given to another language only for words that SQL could not have there. So whatever is
SQL runs as SQL, and a mistake here gives a syntax error, never another write.
"""

from __future__ import annotations

import re
from functools import cache

from facetdb.sql.settings import SETTINGS


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE | re.VERBOSE | re.DOTALL)


FIRST_WORDS = frozenset(
    """ALTER ASK BEGIN CALL COMMIT CONSTRUCT CREATE DELETE DESCRIBE DROP EXPLAIN GRANT INSERT LABEL
    MATCH MERGE PREFIX PROFILE RETURN REVOKE ROLLBACK SAVEPOINT SELECT SHOW TRUNCATE UNWIND UPDATE
    USE WITH""".split()  # noqa: SIM905
)
"""The usual ones, other than Redis's commands."""

BATCH = pattern(r"BEGIN \s+ (?: (?:UNLOGGED|COUNTER) \s+ )? BATCH \b")
BARE_SET = pattern(
    r"""SET [ \t]+ [\w.]+ [ \t]+ (?: [^\s='";]+ | '[^'\n]*' | "[^"\n]*" )
    (?= [ \t\r]* (?:\n|\Z) )"""
)
"""Redis's SET, and also SQL's without its `=`."""

_STEERS = pattern(
    r"(?: BEGIN | START \s+ TRANSACTION | COMMIT | END | ROLLBACK | ABORT | SAVEPOINT | RELEASE"
    r" | USE ) \b"
)
_GRAPH = r"(?: DEFAULT | (?:GRAPH \s*)? <[^\s<>]*> | (?:GRAPH \s+)? [\w-]*:[\w.-]* )"
_BEGINNINGS = {
    "mongo": pattern(r"(?-i: db \b | show [ ]+ (?:dbs|databases|collections) \b )"),
    "cql": pattern(
        rf"""{BATCH.pattern}
        | (?:CREATE|ALTER|DROP) \s+ (?: KEYSPACE | COLUMNFAMILY | CUSTOM \s+ INDEX ) \b
        | DESC(?:RIBE)? \s+ (?: KEYSPACES \b | (?:KEYSPACE|TYPE) \s+ [\w"] )"""
    ),
    "sparql": pattern(
        rf"""(?: PREFIX | BASE | ASK | CONSTRUCT | CLEAR ) \b
        | SELECT \s* (?: (?:DISTINCT|REDUCED) \s* )?
          (?: \?\w | \( [^;]{{0,500}}? \b AS \s+ \?\w
            | \* \s* (?: (?:WHERE \s*)? \{{ | FROM \s* (?:NAMED \s*)? < ) )
        | (?: DESCRIBE | WITH | LOAD (?: \s+ SILENT )? ) (?: \s* [<?] | \s+ [\w-]*:\w )
        | (?:INSERT|DELETE) \s*+ \w*+ \s*+ \{{
        | (?:CREATE|DROP) \s+ (?: SILENT | GRAPH ) \b | DROP \s+ (?: ALL | DEFAULT | NAMED ) \b
        | (?:ADD|COPY|MOVE) \s+ (?: SILENT \s+ )? {_GRAPH} \s+ TO \s+ {_GRAPH}"""
    ),
    "cypher": pattern(
        r"""(?: EXPLAIN \s+ )? (?:
          (?: MATCH | OPTIONAL | UNWIND | RETURN | CALL | FOREACH | PROFILE | LOAD \s+ CSV ) \b
        | (?:CREATE|MERGE) \s* (?: \w+ \s* = \s* )? \(
        | WITH \b (?! \s* (?: RECURSIVE \b | (?:\w+|"[^"]*") \s* (?: \( [^()]* \) \s* )?
                             (?: AS \s* (?: \( | NOT \b | MATERIALIZED \b | \Z ) | \Z ) | \Z ) )
          (?= [^;]*? \b (?: RETURN | MATCH | CREATE | MERGE | UNWIND | CALL ) \b )
        | (?:CREATE|DROP) \s+ CONSTRAINT \b
        | CREATE \s+ (?: \w+ \s+ )? INDEX \s+ (?: (?:\w+|`[^`]*`) \s+ ){0,4}? FOR \s* \(
        | SHOW \s+ (?: \w+ \s+ )? (?: INDEX(?:ES)? | CONSTRAINTS? | PROCEDURES? | FUNCTIONS? ) \b )
        """
    ),
}
_NOT_REDIS = pattern(
    rf"""SELECT \b | (?:DISCARD|RESET) [ \t]+ \w
    | COPY \s* (?: \( | \S+ \s* (?: \( | (?:FROM|TO) \b ) )
    | SET \s+ (?: (?:LOCAL|SESSION) \s+ )? (?: [\w."]+ \s* (?: = | TO \s ) |
      (?: {"|".join(SETTINGS)} | TIME \s+ ZONE | TRANSACTION | CONSTRAINTS | SCHEMA | NAMES | ROLE
        | CHARACTERISTICS | AUTHORIZATION | sparql\.infer ) (?: \s | \Z ) )"""
)
_FIRST_WORD = re.compile(r"\w+(?=[\s;]|\Z)", re.ASCII)
_CQL = pattern(
    r"""(?: SELECT \b .* \b (?: ALLOW \s+ FILTERING \s* \Z | PER \s+ PARTITION \s+ LIMIT \s )
    | (?:INSERT|UPDATE|DELETE) \b .* \b
      (?: USING \s+ (?:TTL|TIMESTAMP) \s+ \d | IF \s+ (?: NOT \s+ )? EXISTS \s* \Z
        | IF \s+ \w+ \s* [=<>!] )
    | INSERT \s+ INTO \s+ \S+ \s+ JSON \s* '
    | (?:CREATE|ALTER) \s+ (?:TABLE|TYPE) \b (?! .* \b AS \b ) .*
      (?: \w \s+ (?: (?:FROZEN|LIST|SET|MAP|TUPLE) \s* < \s* \w+ \s* [<>,]
                  | (?:COUNTER|TIMEUUID|STATIC) \s* [,)] )
        | PRIMARY \s+ KEY \s* \( \s* \( | \) \s* WITH \s+ (?: CLUSTERING \b | \w+ \s* = ) ) )"""
)


def steers(text: str, at: int = 0) -> bool:
    """Whether it is about the transaction or the namespace, which all languages share."""
    return bool(_STEERS.match(text, at)) and not BATCH.match(text, at)


def by_beginning(text: str, at: int) -> str:
    """The language of the statement that begins there, or "" if it may be SQL."""
    for language, beginning in _BEGINNINGS.items():
        if beginning.match(text, at):
            return language
    word = _FIRST_WORD.match(text, at)
    is_redis = word and word[0].upper() in redis_commands() and not _NOT_REDIS.match(text, at)
    return "redis" if is_redis else ""


def is_cql(bare: str) -> bool:
    """For a statement that begins as SQL does, without its strings and comments."""
    return bool(_CQL.match(bare))


@cache
def redis_commands() -> frozenset[str]:
    from facetdb.models.keys import commands
    from facetdb.models.keys.commands.table import COMMANDS

    commands.load()
    return frozenset(name.decode() for name in COMMANDS)
