"""The records that an UPDATE or DELETE means, as DuckDB finds them, in a source of any model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from facetdb.core.columns import quote
from facetdb.core.records import Source
from facetdb.errors import QueryError
from facetdb.models.tables.language import lexer
from facetdb.sql.context import Context
from facetdb.sql.names import ROW_KEY, internal
from facetdb.sql.result import Row
from facetdb.sql.syntax.changes import Delete, Update
from facetdb.sql.syntax.common import Expression
from facetdb.sql.system.routines import MACROS

TARGET = "target"

_SELDOM_BOOLEAN = ("column", "negative", "+", "-", "*", "/", "%")

MACROS["facetdb_condition"] = "(x BOOLEAN) AS x"


def query(statement: Update | Delete, values: Sequence[str], table: str = "") -> str:
    """Each record's key and `values`; or, from a `table` that has no such column, only those."""
    alias, where = quote(statement.alias), statement.where
    listed = ["1" if table else f"{alias}.{ROW_KEY}", *(f"({value}\n)" for value in values)]
    sources = [f"{table or internal(TARGET)} AS {alias}", *filter(None, [statement.others])]
    condition = f"\nWHERE {_condition(where)}" if where else ""
    return f"{statement.prefix}SELECT {', '.join(listed)}\nFROM {', '.join(sources)}{condition}"


def matches(
    context: Context, source: Source, statement: Update | Delete, values: Sequence[str] = ()
) -> Iterator[dict[bytes, Row]]:
    """Batches of stored keys, each with its `values`. All are worked out before the first is given.

    A record that joins several rows of another table comes once, with any one of them.
    """
    context.take_time()
    from facetdb.sql import evaluation
    from facetdb.sql.reading.parts import stored_key

    for value in values:
        refuse_sets(value)
    answer = evaluation.answer(context, query(statement, values), {TARGET: source})
    seen: set[object] = set()
    for batch in answer.batches():
        context.spend(len(batch))
        if statement.others:
            batch = list({row[0]: row for row in batch if row[0] not in seen}.values())
            seen.update(row[0] for row in batch)
        yield {stored_key(source, row[0]): row[1:] for row in batch}


def _condition(where: Expression) -> str:
    """DuckDB takes any number but 0 for true, so that `WHERE id` would mean every row."""
    node = where.node
    is_number = node is not None and node.kind == "constant" and type(node.value) is int
    if is_number or (node is not None and node.kind in _SELDOM_BOOLEAN):
        return f"facetdb_condition({where.text}\n)"
    return where.text


def refuse_sets(text: str) -> None:
    words = {token.word for token in lexer.tokens(text)}
    if "SELECT" not in words and words & {"OVER", "UNNEST"}:
        said = "SET cannot use a window function or unnest outside a subquery"
        raise QueryError(said).coded("42P20")
