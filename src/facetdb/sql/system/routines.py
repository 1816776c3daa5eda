"""The functions that FacetDB adds to DuckDB's, or puts in their place.

A macro is SQL. A hosted function is Python, and is given the statement's `Context`; its arguments
and its result pass as text. A workspace defines each one when a query first names it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from facetdb.errors import Error, InvalidArgument

Host = Callable[..., object]
F = TypeVar("F", bound=Host)


class Hosted(NamedTuple):
    run: Host
    returns: str
    volatile: bool
    """Whether it must be called for each row, and not once for constant arguments."""
    reads: bool
    """Whether it uses the transaction, which must then last until the last row is made."""
    subject: Callable[[Any], object] | None
    """Makes, once for a statement, what it is given in the place of the `Context`."""
    batched: bool
    """Whether each argument is a column of many rows, and it gives a result for each."""

    def macro(self, name: str, workspace: int) -> str:
        parameters = list(inspect.signature(self.run).parameters.values())[1:]
        least = sum(each.default is each.empty for each in parameters)
        call = "facetdb_volatile" if self.volatile else "facetdb_stable"
        call = "facetdb_batched" if self.batched else call
        forms = []
        for count in range(least, len(parameters) + 1):
            names = [f"facetdb_{at}" for at in range(count)]
            texts = ", ".join(f"CAST({each} AS VARCHAR)" for each in names)
            made = f"{call}({workspace}, '{name}', CAST([{texts}] AS VARCHAR[]))"
            forms.append(f"({', '.join(names)}) AS CAST({made} AS {self.returns})")
        return ", ".join(forms)


HOSTED: dict[str, Hosted] = {}
MACROS: dict[str, str] = {
    # An overload for VARCHAR would be chosen for any aggregate.
    "facetdb_whole": r"""(x) AS CASE WHEN typeof(x) = 'VARCHAR'
        AND NOT regexp_full_match(CAST(x AS VARCHAR), '\s*[-+]?[0-9]+\s*')
        THEN error(printf('Could not convert string "%s" to an integer', CAST(x AS VARCHAR)))
        ELSE x END""",
}
"""For each name, what follows it in CREATE MACRO."""


def hosted(
    *names: str,
    returns: str = "VARCHAR",
    volatile: bool = False,
    reads: bool = False,
    subject: Callable[[Any], object] | None = None,
    batched: bool = False,
) -> Callable[[F], F]:
    """The function gives NULL, without being called, if any argument is NULL."""

    def register(run: F) -> F:
        for name in names:
            HOSTED[name] = Hosted(_refusing(name, run), returns, volatile, reads, subject, batched)
        return run

    return register


def _refusing(name: str, run: Host) -> Host:
    """Any text may be an argument, so what Python cannot convert is the caller's mistake."""

    @wraps(run)
    def call(*arguments: Any) -> object:
        try:
            return run(*arguments)
        except Error:
            raise
        except (ArithmeticError, RecursionError, ValueError) as error:
            raise InvalidArgument(
                f"an argument of {name.removeprefix('facetdb_')} is malformed, too large or "
                "nested too deeply"
            ) from error

    return call
