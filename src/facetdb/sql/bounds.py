"""How deep a query may be, and how large a value it may ask for outright.

DuckDB's limit of memory does not cover a value that one call builds, and such a call cannot be
interrupted. So a few zeros too many in `repeat` or `generate_series` are caught before it runs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sqlglot import exp
from sqlglot.parser import Parser

from facetdb.errors import QueryError

MAX_DEPTH = 100
MAX_BUILT_BYTES = 1 << 30
"""PostgreSQL's limit for a value."""
BUILDERS = exp.Repeat, exp.Pad, exp.GenerateSeries

_LEVELS_A_THREAD = 16
_ARITHMETIC: dict[type[exp.Expr], Callable[[float, float], Any]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Pow: operator.pow,
}


def too_deep(levels: int = MAX_DEPTH) -> QueryError:
    said = f"the statement is nested too deeply; the limit is about {levels} levels"
    return QueryError(said).coded("54001")


def relaying(base: Any) -> type[Parser]:
    """The parser, but able to go deeper than one thread's stack.

    sqlglot takes over 20 calls for a level, so Python's limit of recursion stops it at 40. That
    limit is the program's to set, but it counts for each thread by itself.
    """

    def relayed(method: Callable[..., Any]) -> Callable[..., Any]:
        def parse(self: Any, *arguments: Any, **options: Any) -> Any:
            self.levels += 1
            try:
                if self.levels > 2 * (MAX_DEPTH + 1):  # A subquery passes through both methods.
                    raise too_deep()
                if self.levels % _LEVELS_A_THREAD:
                    return method(self, *arguments, **options)
                with ThreadPoolExecutor(1, "facetdb-parser") as thread:
                    return thread.submit(method, self, *arguments, **options).result()
            finally:
                self.levels -= 1

        return parse

    methods = {name: relayed(getattr(base, name)) for name in ("_parse_unary", "_parse_select")}
    return type(base.__name__, (base,), {"levels": 0, **methods})


def refuse_huge(call: exp.Expr) -> None:
    """`call` is one of the `BUILDERS`. Only constants are judged."""
    parts, advice = call.args, ""
    if isinstance(call, exp.Repeat):
        text = call.this.unnest()
        size = (_number(parts.get("times")) or 0) * (len(text.name) if text.is_string else 1)
    elif isinstance(call, exp.Pad):
        size = _number(parts.get("expression")) or 0
    elif isinstance(call.parent, exp.Table | exp.Lateral):
        return
    else:
        start, end = _number(parts.get("start")), _number(parts.get("end"))
        step = _number(parts["step"]) if parts.get("step") else 1
        size = 8 * (end - start) / step if step and start is not None and end is not None else 0
        advice = ". A series in FROM has no limit"
    if size > MAX_BUILT_BYTES:
        raise QueryError(
            f"{call.sql('duckdb'):.80} would build a value of more than "
            f"{MAX_BUILT_BYTES >> 20:,} MB{advice}"
        ).coded("54000")


def _number(node: exp.Expr | None) -> float | None:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    try:
        if node is not None and (combine := _ARITHMETIC.get(type(node))):
            left, right = _number(node.this), _number(node.expression)
            return None if left is None or right is None else float(combine(left, right))
        return float(node.to_py()) if node is not None and node.is_number else None
    except (ArithmeticError, RecursionError, TypeError, ValueError):
        return None
