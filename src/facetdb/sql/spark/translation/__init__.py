"""FacetDB's own SQL as Spark's, with the meaning that it has here.

sqlglot parses it. Every name is then resolved and every expression typed, since what `/` or a cast
becomes depends on the types. Only what has a rule is translated, and each rule is compared with
the local engine in the tests; anything else is refused by name.

    scopes        typed expressions, and what names stand for
    selects       queries and their clauses
    expressions   operators, conditions and casts
    calls         functions, aggregates and windows
"""

from __future__ import annotations

from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.parsers.duckdb import DuckDBParser

from facetdb.sql.query import parser_like
from facetdb.sql.spark.translation import calls as calls
from facetdb.sql.spark.translation import selects
from facetdb.sql.spark.translation.scopes import Scope, Selected, Surroundings, refusal


class _Parser(DuckDBParser):
    TYPE_CONVERTERS: ClassVar[dict[Any, Any]] = {}
    """These would give NUMERIC a scale, and take away VARCHAR's length."""


def translated(text: str, surroundings: Surroundings) -> Selected:
    """`text` is respelled, has no views, and is known to be a valid query."""
    dialect: Any = sqlglot.Dialect.get_or_raise("duckdb")
    dialect.NULL_ORDERING, dialect.INDEX_OFFSET = "nulls_are_large", 0
    try:
        [tree] = parser_like(_Parser)(dialect=dialect).parse(dialect.tokenize(text), text)
    except sqlglot.errors.SqlglotError:
        raise refusal("this query") from None
    assert isinstance(tree, exp.Expr)
    return selects.query(tree, Scope(surroundings, selects.query))
