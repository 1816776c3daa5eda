"""Parquet files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import Column
from facetdb.errors import BadFile, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import Encoder, typed
from facetdb.models.warehouse.formats.blocks import Block

_COMPRESSIONS = {"": "snappy", "uncompressed": "none"}
_COMPRESSIONS |= {name: name for name in ("snappy", "gzip", "zstd", "none")}
_GROUP_ROWS = 500_000


def check(format: Format, columns: Sequence[Column]) -> None:
    if format.compression not in _COMPRESSIONS:
        raise Unsupported(f"Parquet is written with SNAPPY, GZIP or ZSTD, not {format.compression}")


def ending(format: Format) -> str:
    return ".parquet"


def opened(stream: IO[bytes], name: str) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            stream, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False
        )
    except pa.ArrowInvalid as error:
        raise BadFile(f"{name} is not a Parquet file: {error}") from None


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    file = opened(stream, name)
    names = typed.matched(file.schema_arrow.names, columns)
    columns = [column for column in columns if column.name in wanted]
    held = [names[column.name] for column in columns if column.name in names]
    for batch in file.iter_batches(typed.BLOCK_ROWS, columns=held, use_threads=False):
        yield partial(typed.block, batch, name, names, columns)


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> Encoder:
    return _Writer(stream, format, columns)


class _Writer:
    def __init__(self, stream: IO[bytes], format: Format, columns: Sequence[Column]) -> None:
        self._file = pq.ParquetWriter(
            stream,
            pa.schema([(name, arrow_type(kind)) for name, kind, _ in columns]),
            compression=_COMPRESSIONS[format.compression],
            store_decimal_as_integer=True,
            store_schema=False,
        )

    def write(self, rows: pa.Table) -> None:
        self._file.write_table(rows, row_group_size=_GROUP_ROWS)

    def close(self) -> None:
        self._file.close()
