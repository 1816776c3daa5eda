"""Our functions within DuckDB: defining them when they are first named, and being called back."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import duckdb

from facetdb.core.columns import MAX_PRECISION, quote
from facetdb.errors import Error
from facetdb.models.tables.language import lexer
from facetdb.sql import system, udfs
from facetdb.sql.duck import calling
from facetdb.sql.system.routines import HOSTED, MACROS

if TYPE_CHECKING:
    from facetdb.sql.context import Context

_MARK = "facetdb fault "
_KEPT_FAULTS = 64


def calls(sql: str) -> frozenset[str]:
    """The names of the functions that a text calls, and of those that our macros call in turn."""
    found = lexer.tokens(sql)
    pairs = itertools.pairwise(found)
    named = {token.value.lower() for token, after in pairs if after.word == "("}
    if any(token.value.lower() == "user" for token in found):  # A call, unless a column has it.
        named.add("user")
    if any(name.startswith("hive_") for name in named):  # As a view made in HiveQL does.
        from facetdb.sql.hive.queries import library

        library.load()
    return frozenset(named.union(*map(_called_by, named & _macros().keys())))


def reads(names: frozenset[str]) -> bool:
    return any(HOSTED[name].reads for name in names & HOSTED.keys())


@cache
def _called_by(name: str) -> frozenset[str]:
    return calls(MACROS[name])


@cache
def _macros() -> dict[str, str]:
    system.load_functions()
    return MACROS


class Host:
    """One workspace's side of it."""

    def __init__(self, routines: Routines, number: int) -> None:
        self._routines, self.number = routines, number
        self._defined: set[str] = set()
        self._bound: dict[str, udfs.Udf] = {}
        """The users' functions that its macros call."""
        self._context: Context | None = None
        self._subjects: dict[object, object] = {}
        self.lock = threading.Lock()
        """DuckDB calls from many threads, and a transaction is for one at a time."""

    @property
    def context(self) -> Context | None:
        return self._context

    @context.setter
    def context(self, context: Context | None) -> None:
        self._context, self._subjects = context, {}

    @property
    def functions(self) -> Mapping[str, udfs.Udf]:
        return udfs.registered(self._context.txn.store) if self._context else {}

    @property
    def signatures(self) -> tuple[object, ...]:
        """Of the users' functions. What was worked out from a query's types depends on them."""
        return tuple((udf.name, udf.parameters, udf.returns) for udf in self.functions.values())

    def call(self, name: str, arguments: Iterable[object]) -> Any:
        function = HOSTED[name]
        with self.lock:
            if (make := function.subject) and make not in self._subjects:
                self._subjects[make] = make(self._context)
            return function.run(self._subjects.get(make, self._context), *arguments)

    def definitions(self, names: frozenset[str]) -> Iterator[str]:
        """The statements that make the workspace know these functions, those called first."""
        for name, udf in self.functions.items():
            if name in names and self._bound.get(name) is not udf:
                self._bound[name] = udf
                yield self._routines.macro_for(udf)
        for name in sorted(names - self._defined):
            if name in self._defined:
                continue
            self._defined.add(name)
            if name in HOSTED:
                self._routines.register(_batches if HOSTED[name].batched else _callbacks)
                yield f"CREATE MACRO {quote(name)}{HOSTED[name].macro(name, self.number)}"
            elif name in MACROS:
                yield from self.definitions(_called_by(name))
                yield f"CREATE MACRO {quote(name)}{MACROS[name]}"
            elif name.startswith("facetdb_"):
                self._routines.register(_arithmetic)
            else:
                self._defined.remove(name)


class Routines:
    """The Python functions of one DuckDB instance, which all of its connections share."""

    def __init__(self, instance: duckdb.DuckDBPyConnection) -> None:
        self._instance = instance
        self.lock = threading.Lock()
        self.hosts: weakref.WeakValueDictionary[int, Host] = weakref.WeakValueDictionary()
        self._registered: set[object] = set()
        self._faults: dict[int, BaseException] = {}
        self._users: dict[int, udfs.Udf] = {}
        """By id. One that was replaced stays, since a running query may still call it."""

    def host(self, number: int) -> Host:
        self.hosts[number] = host = Host(self, number)
        return host

    def register(self, group: Callable[[Routines], None]) -> None:
        with self.lock:
            if group not in self._registered:
                group(self)
                self._registered.add(group)

    def macro_for(self, udf: udfs.Udf) -> str:
        """The statement that lets a workspace call a user's function."""
        inner = f"facetdb_function_{id(udf)}"
        with self.lock:
            if id(udf) not in self._users:
                options = {"side_effects": not udf.deterministic, "null_handling": "special"}
                call, types = calling.vectorized(udf), calling.signature(udf)
                self.add(inner, call, *types, type="arrow", **options)
                self._users[id(udf)] = udf
        return calling.macro(udf, inner)

    def add(self, name: str, function: Callable[..., Any], *types: Any, **options: Any) -> None:
        """DuckDB keeps only the text of what a function raises, so that text says where it is."""

        @wraps(function)
        def reporting(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                if len(self._faults) > _KEPT_FAULTS:
                    self._faults.pop(next(iter(self._faults)), None)
                self._faults[id(error)] = error
                raise Error(f"{_MARK}{id(error)} ") from None

        self._instance.create_function(name, reporting, *types, **options)

    def failure(self, error: duckdb.Error) -> BaseException | None:
        """What one of the functions raised, if that is what DuckDB reports."""
        number = str(error).partition(_MARK)[2].partition(" ")[0]
        return self._faults.pop(int(number), None) if number.isdecimal() else None


def _callbacks(routines: Routines) -> None:
    def call(number: int, name: str, arguments: list[str | None]) -> str | None:
        result = None if None in arguments else routines.hosts[number].call(name, arguments)
        return None if result is None else str(result)

    types = [duckdb.sqltype(name) for name in ("INTEGER", "VARCHAR", "VARCHAR[]")]
    for name, volatile in (("facetdb_stable", False), ("facetdb_volatile", True)):
        routines.add(name, call, types, types[1], side_effects=volatile, null_handling="special")


def _batches(routines: Routines) -> None:
    import pyarrow as pa

    def call(numbers: Any, names: Any, arguments: Any) -> Any:
        rows, results = arguments.to_pylist(), iter(())
        if whole := [row for row in rows if None not in row]:
            host = routines.hosts[numbers[0].as_py()]
            results = iter(host.call(names[0].as_py(), zip(*whole, strict=True)))
        return pa.array([None if None in row else next(results) for row in rows], pa.large_string())

    types = [duckdb.sqltype(name) for name in ("INTEGER", "VARCHAR", "VARCHAR[]")]
    options = {"type": "arrow", "side_effects": True, "null_handling": "special"}
    routines.add("facetdb_batched", call, types, types[1], **options)


def _arithmetic(routines: Routines) -> None:
    from facetdb.sql.dialect import quotients

    for name, function, scale in quotients.functions():
        routines.add(name, function, None, duckdb.decimal_type(MAX_PRECISION, scale), type="arrow")
