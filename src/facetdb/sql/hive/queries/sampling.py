"""TABLESAMPLE (BUCKET x OUT OF y ON ...): the rows whose hash falls in one of y buckets.

The hash is that of `warehouse.names.buckets`, so with a table's own columns and number of buckets
the sample is just what one bucket's files hold.
"""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core.access import SELECT
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse import definition as definitions
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.hive.queries.library.buckets import HASHES, bucket
from facetdb.sql.hive.queries.nodes import Sample
from facetdb.sql.hive.queries.values import Value, shown


def condition(sample: Sample, keys: Sequence[Value]) -> str:
    if [key.sql for key in keys] == ["random()"]:
        return f"floor(random() * {sample.buckets}) = {sample.bucket - 1}"
    for key in (key for key in keys if key.type.name not in HASHES):
        raise Unsupported(f"buckets cannot be chosen by {key.name}, which is a {shown(key.type)}")
    return f"{bucket(keys, sample.buckets)} = {sample.bucket - 1}"


def bucket_columns(context: Context, table: Name | None) -> Sequence[str]:
    """What a sample without ON goes by."""
    found = table and names.find(context, table, SELECT)
    if found and found.model == definitions.MODEL and (buckets := definitions.of(found).buckets):
        return buckets.columns
    raise QueryError(
        "TABLESAMPLE needs ON with some columns, or ON rand(), unless it is of a table that is "
        "CLUSTERED BY them"
    )
