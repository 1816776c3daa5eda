"""The view of a source on another server, whose records are streamed as the query draws them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from facetdb.columnar.arrow import to_table
from facetdb.columnar.shapes import declared
from facetdb.core.records import Source, Stream
from facetdb.sql.context import Context
from facetdb.sql.duck import streams
from facetdb.sql.duck.views import View
from facetdb.sql.reading import pushdown
from facetdb.sql.reading.mentions import Mention


def planned(
    context: Context, source: Source, mentions: Sequence[Mention], *, empty: bool
) -> tuple[View, str, str]:
    """The view, and the path and the detail that EXPLAIN gives."""
    shape, stream = declared(source.columns), Stream("scan", "", list)
    if not empty:
        wanted = [pushdown.conditions(each.comparisons, shape, context.params) for each in mentions]
        stream = source.stream(context.txn, wanted)

    def read(places: Sequence[int]) -> Iterator[pa.Table]:
        return (to_table(shape, records).select(places) for records in stream.read())

    view = streams.view(source, source.columns, to_table(shape, []).schema.types, read)
    return view, stream.via, stream.detail
