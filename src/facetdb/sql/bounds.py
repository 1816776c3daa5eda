"""How deep a query may be."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sqlglot.parser import Parser

from facetdb.errors import QueryError

MAX_DEPTH = 100

_LEVELS_A_THREAD = 16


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
