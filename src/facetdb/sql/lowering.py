"""From a user's query, in either dialect and for either engine, to the SQL that DuckDB is given.

Whatever takes a query's rows, such as INSERT, then needs to know of neither.
"""

from __future__ import annotations

from facetdb.sql.context import SPARK, Context
from facetdb.sql.syntax.common import HIVE


def lowered(context: Context, text: str, dialect: str, *, empty: bool = False) -> str:
    """What has to run first, a script or a Spark job, runs now, and is kept with `Context.keep`.

    If it may be `empty`, nothing runs, and the query has only the right columns.
    """
    if context.client.engine == SPARK and not empty:
        context.take_time()
        from facetdb.sql.spark import queries as spark

        return spark.computed(context, text, dialect)
    if dialect == HIVE:
        context.take_time()
        from facetdb.sql.hive import queries as hive

        return hive.compiled(context, text, empty=empty)
    return text
