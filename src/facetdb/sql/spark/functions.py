"""Python functions in Spark's SQL, each under a name that lasts for one piece of work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from facetdb.core.columns import INTEGER_BITS, ColumnType
from facetdb.errors import Unsupported
from facetdb.models.warehouse.definition import leaves
from facetdb.sql.spark import spelling, tasks
from facetdb.sql.spark.shipping import shipped
from facetdb.sql.spark.work import Work
from facetdb.sql.udfs import Udf

_WITHOUT_ZONE = "TIMESTAMP_NTZ"


class Functions:
    """Spelling a call needs no Spark. `register` comes after all of them."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._called: dict[str, tuple[Callable[..., Any], str, Sequence[Any]]] = {}

    def call(self, udf: Udf, arguments: Sequence[str]) -> str:
        for kind in (leaf for each in (*udf.parameters, udf.returns) for leaf in leaves(each)):
            if kind.name in ("UUID", "TIME", "TIMETZ", "INTERVAL"):
                raise Unsupported(f"{udf.name} cannot run on Spark, which has no {kind}")
        task = tasks.Call(udf.name, udf.function, udf.parameters, udf.returns, udf.takes_nulls)
        name = f"{self._work.tag}_f_{udf.name}"
        self._called[name] = task, _passed(udf.returns), [udf.function]
        given = (
            each if kind.name in INTEGER_BITS else f"CAST({each} AS {_passed(kind)})"
            for each, kind in zip(arguments, udf.parameters, strict=True)
        )
        return f"CAST({name}({', '.join(given)}) AS {spelling.type_name(udf.returns)})"

    def quotient(self, one: str, other: str) -> str:
        self._called[name := f"{self._work.tag}_quotient"] = tasks.quotient, "STRING", []
        return f"CAST({name}({one}, {other}) AS DECIMAL(38,{tasks.PLACES}))"

    def register(self) -> None:
        from pyspark.sql.types import DataType

        for name, (task, returns, own) in self._called.items():
            self._work.session.udf.register(name, shipped(task, own), DataType.fromDDL(returns))
            self._work.at_end(self._drop, name)

    def _drop(self, name: str) -> None:
        with suppress(Exception):
            self._work.session.sql(f"DROP TEMPORARY FUNCTION {name}")


def _passed(kind: ColumnType) -> str:
    return spelling.type_name(kind, naive=_WITHOUT_ZONE, zoned=_WITHOUT_ZONE)
