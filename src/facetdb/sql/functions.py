"""Rows that are stored nowhere: those of `cypher`, and which table functions a client may call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from facetdb.sql.dialect.respelling import CYPHER
from facetdb.sql.duck.workspace import View
from facetdb.sql.query import Query
from facetdb.sql.reading.mirror import Image
from facetdb.sql.reading.parts import KEY
from facetdb.sql.syntax.common import Parameters

_HARMLESS = {CYPHER, "range", "generate_series", "exploding_generate_series", "unnest", "explode"}
_HARMLESS |= {"json_tree", "generate_subscripts", *idioms.ROWS}
_HARMLESS |= {*json_scopes.ROWS, "pg_get_keywords"}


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


def cypher_tables(context: Context, query: Query) -> Iterator[tuple[str, View]]:
    """Each call's rows, under the name that respelling gave it."""
    from facetdb.sql import bridge

    for call in query.tree.find_all(exp.Anonymous):
        if call.name.lower() == CYPHER:
            match [_constant(argument, context.params) for argument in call.expressions]:
                case [str(name), str(text), *given] if len(given) < 2:
                    shape, table = bridge.match(context.txn, text, *given or [None]).typed()
                    numbered = [f"c{at}" for at in range(table.num_columns)]
                    image = Image(shape, pa.table(table.columns, names=numbered))
                    yield name, View(Computed(CYPHER), image, 0)
                case _:
                    raise QueryError("cypher() takes a query, and perhaps a map of its parameters")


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


def _constant(node: exp.Expr, params: Parameters) -> Any:
    match node:
        case exp.Placeholder():
            return params[parameter_key(node.name)]
        case (
            exp.Literal() | exp.Boolean() | exp.Null() | exp.Neg(this=exp.Literal(is_string=False))
        ):
            return node.to_py()
        case exp.Array():
            return [_constant(item, params) for item in node.expressions]
        case exp.Struct():
            return {pair.this.name: _constant(pair.expression, params) for pair in node.expressions}
    raise QueryError(
        f"the arguments of cypher() are parameters or plain literals, unlike {node.sql()}"
    )
