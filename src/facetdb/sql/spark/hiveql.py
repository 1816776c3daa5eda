"""HiveQL as Spark is given it: the user's own words, with our views in the places of the tables.

The text is put together again from its tokens, so that Spark cannot read a string or a comment
otherwise than we did when we checked the query.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from facetdb.core.access import SELECT
from facetdb.core.catalog import MAIN
from facetdb.core.columns import backticked, fold
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import views
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.language.lexer import (
    CLOSERS,
    NAME,
    OPENERS,
    PARAMETER,
    STRING,
    WORD,
    Token,
    parameter_key,
)
from facetdb.sql import evaluation, names, udfs
from facetdb.sql import query as queries
from facetdb.sql.context import SCRIPTS, Context
from facetdb.sql.duck.answers import Answer
from facetdb.sql.hive import lexer
from facetdb.sql.hive import queries as hive
from facetdb.sql.reading import mentions
from facetdb.sql.spark import relations, spelling
from facetdb.sql.spark.functions import Functions
from facetdb.sql.spark.relations import Need
from facetdb.sql.spark.scripts import Scripts
from facetdb.sql.spark.work import Work
from facetdb.sql.warehouse import guards

_HINT = re.compile(r"\s*/\*\+[\w\s(),]*\*/\s*", re.ASCII)
_NOT_ALIASES = frozenset(
    """ANTI CLUSTER CROSS DISTRIBUTE EXCEPT FULL GROUP HAVING INNER INTERSECT JOIN LATERAL LEFT
    LIMIT MAP MINUS NATURAL OFFSET ON ORDER PIVOT QUALIFY REDUCE RIGHT SELECT SEMI SORT UNION
    UNPIVOT USING WHERE WINDOW""".split()  # noqa: SIM905
)
_BEFORE_STARS = ("SELECT", "DISTINCT", "ALL", "MAP", "REDUCE", ",", ".", "(")
_OF_ALL_COLUMNS = ("NATURAL", "TABLE")
_OF_THE_STATEMENT: dict[str, Callable[[Context], object]] = {
    **dict.fromkeys(("CURRENT_TIMESTAMP", "NOW"), lambda context: context.now),
    **dict.fromkeys(("CURRENT_DATE", "CURDATE"), lambda context: context.now.date()),
    "UNIX_TIMESTAMP": lambda context: int(context.now.timestamp()),
    **dict.fromkeys(("CURRENT_USER", "LOGGED_IN_USER"), lambda context: context.user),
    **dict.fromkeys(("CURRENT_DATABASE", "CURRENT_SCHEMA"), lambda context: _database(context)),
}
"""Without arguments, these would tell of Spark's session and clock, and not of ours."""
_BARE = ("CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_USER")


def prepared(
    work: Work, context: Context, functions: Functions, text: str
) -> tuple[str, Mapping[str, Need], Answer]:
    """Spark's text, what each of its views must hold, and the query's local description."""
    lowered = hive.compiled(context, text, empty=True)
    local = evaluation.heading(context, lowered)
    speller = _Speller(work, context, functions)
    sql, needs = speller.spelled(text), {}
    query = mentions.resolved(context, queries.of(lowered))
    for name, view in speller.views.items():
        # The lowered query lacks whatever only a script reads.
        named = [] if work.scripts else relations.mentions_of(context, query, name)
        needs[view] = Need(name, None if speller.takes_all else speller.words, named)
    return sql, needs, local


class _Speller:
    def __init__(self, work: Work, context: Context, functions: Functions) -> None:
        self._work, self._context, self._functions = work, context, functions
        self._scripts = Scripts(work, context.client.files)
        self._udfs = udfs.registered(context.txn.store)
        self.views: dict[Name, str] = {}
        self.words: set[str] = set()
        self.takes_all = False
        """Whether it may depend on a column that it does not name."""

    def spelled(self, text: str) -> str:
        tokens = lexer.tokens(text)
        self.words |= {fold(each.value) for each in tokens if each.kind in (WORD, NAME)}
        self.takes_all |= _takes_all(tokens)
        pieces = [self._piece(tokens, at) for at in range(len(tokens))]
        starts = {token.start: at for at, token in enumerate(tokens)}
        ends = {token.end: at for at, token in enumerate(tokens[:-1])}
        tables = [(name, starts[start], ends[end]) for name, start, end in hive.tables_in(text)]
        for at in _qualifiers(tokens, tables):
            pieces[at : at + 2] = "", ""
        for name, first, last in tables:
            pieces[first : last + 1] = [self._source(name), *[""] * (last - first)]
            self._name_it(tokens, pieces, name, last)
        for at in reversed(range(len(tokens) - 1)):
            self._call(tokens, pieces, at)
        before = (text[one.end : other.start] for one, other in pairwise(tokens))
        gaps = (gap if _HINT.fullmatch(gap) else " " * bool(gap) for gap in before)
        return "".join(piece + gap for piece, gap in zip(pieces, gaps, strict=False))

    def _piece(self, tokens: Sequence[Token], at: int) -> str:
        token = tokens[at]
        if token.kind == STRING and tokens[at - 1].word == "USING":
            guards.require(self._context, SCRIPTS)
            if tokens[at + 1].kind == STRING:
                raise Unsupported("on Spark, a script's command is one string")
            return f" {spelling.text(self._scripts.wrapped(token.value))} "
        if token.kind == STRING:
            is_typed = tokens[at - 1].word == "X" and tokens[at - 1].end == token.start
            return f"{' ' * (not is_typed)}{spelling.text(token.value)} "
        if token.kind == PARAMETER:
            return f" {spelling.literal(self._context.params[parameter_key(token.value[1:])])} "
        is_name = token.kind == NAME or (token.kind == WORD and not token.value.isascii())
        return backticked(token.value) if is_name else token.value

    def _source(self, name: Name) -> str:
        container = names.find(self._context, name, SELECT)
        if container is not None and container.model == views.MODEL:
            view = views.of(container)
            if view.hive and self._is_as_made(view, view.hive):
                listed = ", ".join(backticked(each) for each, _ in view.columns)
                return f"(SELECT * FROM ({self.spelled(view.hive)}) AS facetdb_view({listed}))"
        name = (container.namespace, container.name) if container else name
        return self.views.get(name) or self.views.setdefault(name, self._work.new_name())

    def _is_as_made(self, view: views.View, text: str) -> bool:
        """Since then, its tables may have been given more columns, or other names."""
        named, read = ([name for name, _, _ in hive.tables_in(text)], view.reads)
        if {(fold(a), fold(b)) for a, b in named} != {(fold(a), fold(b)) for a, b in read}:
            return False
        try:
            lowered = hive.compiled(self._context, text, empty=True)
            columns = evaluation.names_of(self._context, lowered)
        except (NotFound, QueryError):
            return False
        return columns == [inner for _, inner in view.columns]

    def _name_it(self, tokens: Sequence[Token], pieces: list[str], name: Name, last: int) -> None:
        """A table without an alias gets its own name for one."""
        after = tokens[last + 1]
        if after.kind != NAME and (after.kind != WORD or after.word in _NOT_ALIASES):
            pieces[last] += f" AS {backticked(name[1])} "
        elif tokens[last + 2 + (after.word == "AS")].word == "(":  # It names columns by place.
            self.takes_all = True

    def _call(self, tokens: Sequence[Token], pieces: list[str], at: int) -> None:
        """Any calls in its arguments have been spelled."""
        token, is_called = tokens[at], tokens[at + 1].word == "("
        if tokens[at - 1].word in (".", "AS") or token.kind not in (WORD, NAME):
            return
        if token.word in _OF_THE_STATEMENT and (
            tokens[at + 2].word == ")" if is_called else token.word in _BARE
        ):
            value = spelling.literal(_OF_THE_STATEMENT[token.word](self._context))
            value = f"bigint({value})" if token.word == "UNIX_TIMESTAMP" else value
            pieces[at : at + 1 + 2 * is_called] = [f" {value} ", *[""] * 2 * is_called]
        elif is_called and (udf := self._udfs.get(token.value.lower())) is not None:
            marks = [at + 1, *_closing(tokens, at + 1)]
            spans = pairwise(marks)
            arguments = [" ".join(pieces[a + 1 : b]) for a, b in spans if b > a + 1]
            if len(arguments) == len(udf.parameters):
                call = self._functions.call(udf, arguments)
                pieces[at : marks[-1] + 1] = [call, *[""] * (marks[-1] - at)]


def _database(context: Context) -> str:
    namespace = names.place(context, ("", ""))[0]
    return "default" if namespace == MAIN else namespace


def _closing(tokens: Sequence[Token], opener: int) -> list[int]:
    """The places of the commas directly within a bracket, and of its end."""
    found, depth = [], 0
    for at in range(opener, len(tokens)):
        depth += (tokens[at].word in OPENERS) - (tokens[at].word in CLOSERS)
        if not depth or (depth == 1 and tokens[at].word == ","):
            found.append(at)
        if not depth:
            break
    return found


def _qualifiers(tokens: Sequence[Token], tables: Sequence[tuple[Name, int, int]]) -> Iterator[int]:
    """Where a column is written with its table's database, which Spark does not know."""
    known = {(fold(name[0]), fold(name[1])) for name, _, _ in tables}
    known |= {("default", name) for namespace, name in known if namespace in ("", MAIN)}
    for at, (first, dot, second, other) in enumerate(
        zip(*(tokens[n:] for n in range(4)), strict=False)
    ):
        is_dotted = dot.word == other.word == "." and tokens[at - 1].word != "."
        if is_dotted and (fold(first.value), fold(second.value)) in known:
            yield at


def _takes_all(tokens: Sequence[Token]) -> bool:
    words = [token.word for token in tokens]
    for at, word in enumerate(words):
        is_counted = words[at - 2 : at] == ["COUNT", "("]
        if word == "*" and words[at - 1] in _BEFORE_STARS and not is_counted:
            return True
    return any(word in words for word in _OF_ALL_COLUMNS)
