"""HiveQL's queries, compiled to FacetDB's own SQL with the meaning that Spark gives them.

| Stage | Modules |
|---|---|
| text to `nodes` | `parsing`, `phrases`, `literals` |
| names and types | `selects`, `sources`, `expressions`, `scopes` |
| meaning | `casts`, `library`, `sampling`, and the macros of `values` |
| programs | `scripts` |

Nothing passes through as it was written: what has no node and no function is refused by name.
Importing this package loads none of its modules, so that `library` can be loaded alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from facetdb.core.columns import ColumnType, fold, quote
from facetdb.errors import QueryError
from facetdb.models.tables.language.cursor import Name
from facetdb.sql.dialect import COMPILED

if TYPE_CHECKING:
    from facetdb.sql.context import Context
    from facetdb.sql.hive.queries.parsing import Parser

_LEVELS = 80
"""About as deep as Python's stack lets the parser go."""


def compiled(
    context: Context, text: str, *, empty: bool = False, replaced: Mapping[str, str] = {}
) -> str:
    """Scripts run now, unless it may be `empty`. The parameters' values are in the result.

    `replaced` has, for a table's name, a name or a query in brackets that stands for it.
    """
    from facetdb.sql.hive.queries.scopes import Scope
    from facetdb.sql.hive.queries.selects import Compiler

    with _parser(text) as parser:
        query = parser.whole()
        if parser.has_scripts and not empty:  # A mistake must be found before anything runs.
            compiled(context, text, empty=True, replaced=replaced)
        compiler = Compiler(context, empty, replaced)
        sql = compiler.complete(compiler.query(query, Scope(), is_last=True).sql)
        return f"{COMPILED} {sql}" if sql.startswith("(") else sql.replace(" ", f" {COMPILED} ", 1)


def assigned(context: Context, sql: str, types: Sequence[ColumnType]) -> str:
    """A lowered query with its columns in these types. A value that does not fit is an error."""
    from facetdb.sql import evaluation
    from facetdb.sql.hive.queries import casts
    from facetdb.sql.hive.queries.expressions import outside
    from facetdb.sql.hive.queries.values import VOID

    described = evaluation.describe(context, sql, evaluation.types_of(context, sql))
    if len(columns := described.columns()) != len(types):
        said = f"the query has {len(columns)} column(s), and {len(types)} are to be written"
        raise QueryError(said).coded("42601")
    labels, items = [f"c{at}" for at in range(len(types))], []
    for label, column, own, kind in zip(labels, columns, described.types, types, strict=True):
        value = outside(f"assigned.{label}", VOID if "null" in own.id else column.type)
        items.append(f"{casts.checked(value, kind)} AS {label}")
    source = f"({sql}\n) AS assigned({', '.join(labels)})"
    return f"SELECT {COMPILED} {', '.join(items)} FROM {source}"


def expression(
    context: Context, text: str, table: Name, alias: str, kind: ColumnType | None = None
) -> str:
    """Of the columns of a table that has this alias. With `kind`, it is assigned to that type."""
    from facetdb.sql import names
    from facetdb.sql.hive.queries import casts
    from facetdb.sql.hive.queries.scopes import Scope
    from facetdb.sql.hive.queries.selects import Compiler
    from facetdb.sql.hive.queries.sources import own_name

    with _parser(text) as parser:
        node = parser.phrases.expression()
        parser.cursor.finish()
        compiler, alias = Compiler(context, False, {}), alias or table[1]
        fields = compiler.sources.fields(names.spelled(own_name(table)), alias, (fold(alias),))
        value = compiler.expressions.value(node, Scope(fields))
        sql = value.sql if kind is None else casts.checked(value, kind)
        whole = compiler.complete(f"SELECT {sql} AS {quote(alias)}")
        return f"({whole})" if whole.startswith("WITH") else sql


def scripts_in(text: str) -> bool:
    with _parser(text) as parser:
        parser.whole()
        return parser.has_scripts


def tables_in(text: str) -> list[tuple[Name, int, int]]:
    """Each place where a table or a view is named, in order. `default` is given as `main`."""
    from facetdb.sql.hive.queries.sources import own_name

    with _parser(text) as parser:
        parser.whole()
        return [(own_name(name), start, end) for name, start, end in parser.tables]


def functions() -> list[str]:
    """The names of those that are built in."""
    from facetdb.sql.hive.queries import library

    return library.names()


@contextmanager
def _parser(text: str) -> Iterator[Parser]:
    from facetdb.sql.bounds import too_deep
    from facetdb.sql.hive.queries.parsing import Parser

    try:
        yield Parser(text)
    except RecursionError:
        raise too_deep(_LEVELS) from None
