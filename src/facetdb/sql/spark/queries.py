"""A query of either dialect on Spark.

It is first described locally, with no rows. That refuses whatever the local engine would, checks
the user's rights, and gives the result its names and types.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from facetdb.core.columns import INTEGER_BITS, Column, fold
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import evaluation, names, udfs
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.duck.answers import Answer, stored_type
from facetdb.sql.reading import mentions
from facetdb.sql.spark import relations, results, scripts, translation
from facetdb.sql.spark.faults import Unreadable
from facetdb.sql.spark.functions import Functions
from facetdb.sql.spark.relations import Need
from facetdb.sql.spark.translation.scopes import NULL, refusal
from facetdb.sql.spark.work import Work, begun
from facetdb.sql.syntax.common import HIVE


def computed(context: Context, text: str, dialect: str) -> str:
    """Run it, and give a query of FacetDB's own SQL that stands for its rows."""
    try:
        return _computed(context, text, dialect, directly=True)
    except Unreadable:  # A commit has renamed a file, which our own readers can follow.
        return _computed(context, text, dialect, directly=False)


def _computed(context: Context, text: str, dialect: str, *, directly: bool) -> str:
    with begun(context.txn.store, dialect) as work:
        functions = Functions(work)
        if dialect == HIVE:
            from facetdb.sql.spark import hiveql

            sql, needs, local = hiveql.prepared(work, context, functions, text)
        else:
            sql, needs, local = _prepared(work, context, functions, text)
        for view, need in needs.items():
            relation = relations.of(work, context, need, directly=directly)
            work.show(view, work.run(partial(relation.frame, work)))
        functions.register()
        frame = work.run(lambda: work.session.sql(sql))
        if work.scripts:
            scripts.check_rows(frame)
        return results.kept(work, context, frame, local)


def _prepared(
    work: Work, context: Context, functions: Functions, text: str
) -> tuple[str, Mapping[str, Need], Answer]:
    local = evaluation.heading(context, text)
    query = mentions.resolved(context, queries.of(text))
    if any(map(query.is_file, query.tables)):
        raise refusal("a file in the place of a table")
    if context.client.settings["timezone"] != "UTC":
        raise refusal("a time zone other than UTC")
    tables = _Tables(work, context, functions)
    rows = translation.translated(query.text, tables)
    if len(rows.columns) != len(local.types):
        raise refusal("this select list")
    for name, theirs, (_, ours) in zip(local.names(), local.types, rows.columns, strict=True):
        kinds = {stored_type(theirs, lenient=True).name, ours.kind.name}
        exact = {*INTEGER_BITS, "DECIMAL"} if theirs.id == "hugeint" else {*INTEGER_BITS}
        is_alike = (
            len(kinds) == 1 or kinds <= exact or kinds <= {"VARCHAR", "CHAR", "JSON", "JSONB"}
        )
        if not is_alike and ours.kind != NULL:
            raise refusal(f"{name}, as a {theirs},")
    needs = {
        view: Need(name, used, relations.mentions_of(context, query, name))
        for name, (view, _, used) in tables.known.items()
    }
    return rows.sql, needs, local


class _Tables:
    """A translation's `Surroundings`. It notes which columns of which tables are used."""

    def __init__(self, work: Work, context: Context, functions: Functions) -> None:
        self._work, self._context = work, context
        self.udfs = udfs.registered(context.txn.store)
        self.call, self.quotient = functions.call, functions.quotient
        self.known: dict[Name, tuple[str, Sequence[Column], set[str]]] = {}

    def table(self, name: Name) -> tuple[str, Sequence[Column]]:
        if name not in self.known:
            select = f"SELECT * FROM {names.spelled(name)}"
            described = evaluation.describe(self._context, select, {})
            headed = evaluation.columns_of(self._context, select, {})
            columns = [
                c if c.type.name == "CHAR" else Column(c.name, stored_type(held, lenient=True))
                for c, held in zip(headed, described.types, strict=True)
            ]
            self.known[name] = self._work.new_name(), columns, set()
        return self.known[name][:2]

    def use(self, table: Name, column: str) -> None:
        self.known[table][2].add(fold(column))

    def parameter(self, name: str) -> Any:
        return self._context.params[lexer.parameter_key(name)]
