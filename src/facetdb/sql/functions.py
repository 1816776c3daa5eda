"""Rows that are stored nowhere: those of other languages; and the table functions for clients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import pyarrow as pa
from sqlglot import exp

from facetdb.columnar.arrow import to_table
from facetdb.columnar.shapes import record_shape, take_census
from facetdb.core.columns import Column
from facetdb.core.records import Record, Rows, Source
from facetdb.errors import AccessDenied, QueryError
from facetdb.models.tables.language.lexer import parameter_key
from facetdb.sql.context import Context
from facetdb.sql.dialect import idioms, json_scopes
from facetdb.sql.dialect.respelling import CYPHER, SPARQL
from facetdb.sql.duck.views import View
from facetdb.sql.query import Query
from facetdb.sql.reading.mirror import Image
from facetdb.sql.reading.parts import KEY
from facetdb.sql.syntax.common import Parameters

_LANGUAGES = {
    CYPHER: ("facetdb.sql.bridge", "a map of its parameters", "parameters"),
    SPARQL: ("facetdb.sql.sparql", "a map of its parameters and infer", "parameters", "infer"),
}
"""The module with each one's `match`, and its optional arguments: in words, and by name."""
_HARMLESS = {"range", "generate_series", "exploding_generate_series", "unnest", "explode"}
_HARMLESS |= {"json_tree", "generate_subscripts", *idioms.ROWS}
_HARMLESS |= {*_LANGUAGES, *json_scopes.ROWS, "pg_get_keywords"}


class Computed(Source):
    def __init__(self, name: str, columns: Sequence[Column] = ()) -> None:
        self.name, self.columns = name, tuple(columns)

    def __str__(self) -> str:
        return self.name


def computed(
    name: str, columns: Sequence[Column], records: list[Record], *, keyed: bool = False
) -> View:
    """If it is `keyed`, its key counts the records."""
    source = Computed(name, columns)
    shape = record_shape(source, take_census(source, Rows([b""] * len(records), records)))
    arrays = [pa.array(range(len(records)), pa.int64()), *to_table(shape, records).columns]
    table = pa.table(arrays, names=[KEY, *(f"c{at}" for at in range(len(columns)))])
    return View(source, Image(shape, table), 0, keyed)


def other_languages(context: Context, query: Query) -> Iterator[tuple[str, View]]:
    """The rows of each call of `cypher` or `sparql`, under the name that respelling gave it."""
    for call in query.tree.find_all(exp.Anonymous):
        if (language := call.name.lower()) in _LANGUAGES:
            module, usage, *optional = _LANGUAGES[language]
            keywords = iter(["name", "text", *optional])
            given = {}
            for argument in call.expressions:
                if isinstance(argument, exp.PropertyEQ | exp.Kwarg):
                    keyword, argument = argument.this.name.lower(), argument.expression
                else:
                    keyword = next(keywords, "")
                given[keyword] = _constant(argument, context.params, language)
            name, text = given.pop("name", None), given.pop("text", None)
            if not (
                isinstance(name, str) and isinstance(text, str) and given.keys() <= {*optional}
            ):
                raise QueryError(f"{language}() takes a query, and perhaps {usage}")
            found = import_module(module).match(context.txn, text, *map(given.get, optional))
            shape, table = found.typed()
            numbered = [f"c{at}" for at in range(table.num_columns)]
            image = Image(shape, pa.table(table.columns, names=numbered))
            yield name, View(Computed(language), image, 0)


def refuse_outside(query: Query) -> None:
    """Refuse a query that names a file, or a table function that might read one."""
    for table in query.tree.find_all(exp.Table, exp.Lateral):
        called = table.this.expression if isinstance(table.this, exp.Dot) else table.this
        if isinstance(called, exp.Func):
            name = (called.name if isinstance(called, exp.Anonymous) else called.sql_name()).lower()
            if name not in _HARMLESS:
                raise AccessDenied(f"the table function {name} is not allowed here")
        elif isinstance(table, exp.Table) and called and query.is_file(table):
            raise AccessDenied("files cannot be read here; import them first")


def _constant(node: exp.Expr, params: Parameters, language: str) -> Any:
    match node:
        case exp.Placeholder():
            return params[parameter_key(node.name)]
        case (
            exp.Literal() | exp.Boolean() | exp.Null() | exp.Neg(this=exp.Literal(is_string=False))
        ):
            return node.to_py()
        case exp.Array():
            return [_constant(item, params, language) for item in node.expressions]
        case exp.Struct():
            return {
                pair.this.name: _constant(pair.expression, params, language)
                for pair in node.expressions
            }
    raise QueryError(
        f"the arguments of {language}() are parameters or plain literals, unlike {node.sql()}"
    )
