"""Terms and selectors, compiled to closures.

compiler    the walk over the tree, and what it makes
overloads   which type an expression has, and which function a call means
selectors   what only a SELECT may say: columns, their parts and stamps, aggregates
selections  the whole list of a SELECT
names       what a column of a result is called
functions   the table of functions, which arithmetic, calendars, conversions and aggregates fill
"""

from facetdb.models.wide.cql.expressions import aggregates, arithmetic, calendars, conversions
from facetdb.models.wide.cql.expressions.compiler import compile_term
from facetdb.models.wide.cql.expressions.selections import (
    Selection,
    compile_selection,
    compile_selector,
)

__all__ = [
    "Selection",
    "aggregates",
    "arithmetic",
    "calendars",
    "compile_selection",
    "compile_selector",
    "compile_term",
    "conversions",
]
