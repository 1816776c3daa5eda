"""How DuckDB calls a user's function: through a macro, and with a column of arguments at a time."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC
from inspect import Parameter, Signature
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from facetdb.columnar.arrow import to_array
from facetdb.columnar.shapes import Shape
from facetdb.core.columns import BOOLEAN, INTEGER_BITS, VARCHAR, ColumnType, literal, quote
from facetdb.errors import Error, FunctionFailed
from facetdb.models.tables import casts
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.duck.answers import Answer
from facetdb.sql.udfs import Udf


def macro(udf: Udf, inner: str) -> str:
    """`inner` names the `vectorized` function. Its first argument only tells the number of rows."""
    names = [f"facetdb_{at}" for at in range(len(udf.parameters))]
    arguments = [_converted(udf, *each) for each in zip(names, udf.parameters, strict=True)]
    call = f"CAST({inner}({', '.join(['true', *arguments])}) AS {duck_type(udf.returns)})"
    return f"CREATE OR REPLACE MACRO {quote(udf.name)}({', '.join(names)}) AS {call}"


def signature(udf: Udf) -> tuple[list[DuckDBPyType], DuckDBPyType]:
    """Of the `vectorized` function."""
    kinds = BOOLEAN, *udf.parameters, _as_arrow_has_it(udf.returns)
    *parameters, returns = (duckdb.sqltype(duck_type(kind)) for kind in kinds)
    return parameters, returns


def vectorized(udf: Udf) -> Callable[..., pa.Array]:
    function, fit, (types, _) = udf.function, casts.assigner(udf.returns), signature(udf)
    names = [f"argument_{at}" for at in range(len(types))]

    def one(arguments: tuple[Any, ...]) -> Any:
        try:
            result = function(*arguments)
        except (Exception, SystemExit) as error:
            raise FunctionFailed(f"{_spelled(udf, arguments)} raised {error!r:.400}") from error
        try:
            return None if result is None else fit(result, UTC)
        except Error as error:
            said = f"{_spelled(udf, arguments)} returned {result!r:.80}"
            raise FunctionFailed(f"{said}, which is no {udf.returns}: {error}") from None

    def call(*columns: pa.ChunkedArray) -> pa.Array:
        rows = Answer(pa.table(columns, names=names), names, types).rows()
        results = [one(row[1:]) if udf.takes_nulls or None not in row else None for row in rows]
        return to_array(Shape("declared", udf.returns), results)

    # DuckDB counts the parameters.
    call.__signature__ = Signature([Parameter(n, Parameter.POSITIONAL_ONLY) for n in names])  # type: ignore[attr-defined]
    return call


def _as_arrow_has_it(kind: ColumnType) -> ColumnType:
    if kind.name in ("JSON", "JSONB", "TIMETZ", "INTERVAL"):
        return VARCHAR
    return kind._replace(members=tuple((n, _as_arrow_has_it(each)) for n, each in kind.members))


def _converted(udf: Udf, name: str, kind: ColumnType) -> str:
    """As by CAST, except that a fraction is never rounded to an integer unasked."""
    cast = f"CAST({name} AS {duck_type(kind)})"
    if kind.name not in INTEGER_BITS:
        return cast
    refusal = literal(f"{udf.name} takes an integer, and was given a fraction's type; CAST it")
    is_fraction = f"regexp_matches(typeof({name}), '^(FLOAT|DOUBLE|DECIMAL.*,[1-9])')"
    return f"CASE WHEN {is_fraction} THEN error({refusal}) ELSE {cast} END"


def _spelled(udf: Udf, arguments: tuple[Any, ...]) -> str:
    return f"{udf.name}({', '.join(f'{each!r:.80}' for each in arguments)})"
