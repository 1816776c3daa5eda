r"""Cutting a text into statements, each in its own language.

A statement ends at a semicolon. One of MongoDB or Redis also ends with its line, and so do BEGIN,
COMMIT, ROLLBACK and USE; `endings` has the other exceptions. `\cql` before a statement names its
language; alone on a line, it names that of all the rest. Any other line that begins with a
backslash is a command for the shell.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from facetdb.errors import Error, QueryError
from facetdb.languages import endings, guessing
from facetdb.languages.table import AUTO, LANGUAGES, named
from facetdb.models.tables.language.lexer import after_comment

COMMAND = "command"
"""In place of a language, for a line that begins with a backslash."""

_BETWEEN = re.compile(r"(?:[\s;\ufeff]++|(?:--|//|#)[^\n]*+)*+")
_BACKSLASH = re.compile(r"\\(\w*+)[^\S\n]*+(;?[^\S\n]*+(?:\n|\Z|--|//|#))?")
_WHOLE_LINE = re.compile(
    r"""(?:(?:BEGIN|START|COMMIT|ROLLBACK)(?:[ \t]++(?:TRANSACTION|WORK))?|USE[ \t]++[\w"-]++)
    (?=[ \t\r]*+(?:\n|\Z|--|//|\#))
    (?!(?:\s++|(?:--|//|\#)[^\n]*+|/\*(?s:.*?)\*/)*+
    (?:AND|BATCH|COUNTER|ISOLATION|READ|TO|TRANSACTION|UNLOGGED|WORK)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_SEMICOLON = re.compile(r"(?:\s++|(?:--|//|#)[^\n]*+)*+;")
_PLACE = re.compile(r"\A((?:syntax error at )?line |.*\(line )(\d+)(, column )(\d+)")
_APPLY = re.compile(r"\bAPPLY\s++BATCH\s*+\Z", re.IGNORECASE)
_CHAINED = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+\.", re.DOTALL)


class Statement(NamedTuple):
    language: str
    text: str
    """Without its semicolon."""
    line: int
    column: int
    start: int
    is_ended: bool
    """If not, it is the last, and whoever is typing it has more to type."""
    is_assumed: bool = False
    """Whether it is SQL only because nothing says otherwise. See `doubts`."""

    def placed(self, error: Error) -> str:
        """Its message, with the line and the column counted in the whole text."""

        def moved(place: re.Match[str]) -> str:
            line, column = int(place[2]), int(place[4])
            column += (self.column - 1) * (line == 1)
            return f"{place[1]}{line + self.line - 1}{place[3]}{column}"

        return _PLACE.sub(moved, str(error))


def statements(text: str, language: str = AUTO, *, is_typed: bool = False) -> Iterator[Statement]:
    """What `is_typed` at a prompt may have been abandoned, so no next line ends a statement."""
    at, line, counted = 0, 1, 0
    while (at := _next_start(text, at)) < len(text):
        said = language
        if backslash := _BACKSLASH.match(text, at):
            if backslash[1] not in (*LANGUAGES, AUTO):
                said = COMMAND
            elif backslash[2] is not None:
                said, language = COMMAND, backslash[1]
            else:
                said, at = backslash[1], backslash.end()
        line, counted = line + text.count("\n", counted, at), at
        is_mixed = language == AUTO
        own, end, is_ended, is_assumed = _one(text, at, said, is_mixed and not is_typed)
        whole = text[at:end].rstrip(" \t\r\n")
        if own == "redis" and is_mixed:
            whole = whole.removesuffix(";")
        yield Statement(own, whole, line, _column(text, at), at, is_ended, is_assumed)
        at = end


def _next_start(text: str, at: int) -> int:
    while True:
        between = _BETWEEN.match(text, at)
        assert between is not None
        at = between.end()
        if not text.startswith("/*", at) or (end := _comment_end(text, at)) is None:
            return at
        at = end


def _one(text: str, at: int, said: str, by_lines: bool) -> tuple[str, int, bool, bool]:
    if said != COMMAND and guessing.steers(text, at):
        language = "sql" if said in (AUTO, "redis") else said
        if whole := _WHOLE_LINE.match(text, at):
            return language, whole.end(), True, False
        return language, *_scan(text, at, language, by_lines)[:2], False
    language = guessing.by_beginning(text, at) if said == AUTO else said
    if language in (COMMAND, "redis"):
        end = text.find("\n", at)
        return language, len(text) if end < 0 else end, True, False
    if not language and (doubtful := guessing.BARE_SET.match(text, at)):
        following = _next_start(text, doubtful.end())
        if following == len(text) or endings.begins(text, following):
            return "sql", doubtful.end(), True, True
    end, is_ended, bare = _scan(text, at, language or "sql", by_lines)
    if not language and guessing.is_cql(bare):
        language = "cql"
        end, is_ended, _ = _scan(text, at, language, by_lines)
    if language == "sparql" and endings.is_update(text, at):
        while text.startswith(";", end) and endings.is_update(text, end + 1):
            end, is_ended, _ = _scan(text, _next_start(text, end), language, by_lines)
    return language or "sql", end, is_ended, not language


def _scan(text: str, at: int, language: str, by_lines: bool) -> tuple[int, bool, str]:
    """Where a statement ends, whether it has, and its text without what is quoted or a comment."""
    marks, by_line = _marks(language), named(language).by_line
    nests, in_batch = language in ("sparql", "mongo"), guessing.BATCH.match(text, at)
    depth, bare, since = 0, list[str](), 0
    start, may_be_a_line = at, by_lines and not (by_line or in_batch)
    while mark := marks.search(text, at):
        bare.append(text[at : mark.start()])
        at, sign = mark.end(), mark["sign"]
        if not sign:
            bare.append(" " if mark["comment"] else "''")
        elif sign == "/*" and language in ("sql", "hive"):
            if (end := _comment_end(text, mark.start())) is None:
                return len(text), False, ""
            at = end
            bare.append(" ")
        elif sign in ("'", '"', "/*") or (sign == "`" and language in ("hive", "cypher")):
            return len(text), False, ""
        elif sign == ";" and in_batch and not _APPLY.search("".join(bare[since:])):
            since = len(bare)
        elif depth <= 0 and (sign == ";" or (sign == "\n" and by_line)):
            if sign == "\n" and (chained := _CHAINED.match(text, at)):
                at = chained.end()
            elif sign == ";" or not _trails("".join(bare[-2:])):
                return mark.start(), True, "".join(bare)
        else:
            if sign == "\n" and may_be_a_line:
                may_be_a_line, line, following = False, "".join(bare), _next_start(text, at)
                is_level = _column(text, following) <= _column(text, start)
                if (
                    is_level
                    and not _SEMICOLON.match(text, at)
                    and endings.is_whole(language, line, text, following)
                ):
                    return mark.start(), True, line
            bare.append(sign)
            depth += nests * ((sign in "([{") - (sign in ")]}"))
    rest = "".join([*bare, text[at:]])
    return len(text), by_line and depth <= 0 and not _trails(rest), rest


def _column(text: str, at: int) -> int:
    return at - text.rfind("\n", 0, at)


def _trails(bare: str) -> bool:
    return bare.rstrip().endswith(".")


@cache
def _marks(language: str) -> re.Pattern[str]:
    each = named(language)
    signs = r"""/\*|[;'"`()\[\]{}\n]"""
    return re.compile(f"(?P<comment>{each.comment})|{each.quoted}|(?P<sign>{signs})", re.DOTALL)


def _comment_end(text: str, start: int) -> int | None:
    try:
        return after_comment(text, start)
    except QueryError:
        return None
