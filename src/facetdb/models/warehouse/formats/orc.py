"""ORC files. Those of Hive's own transactional tables, with their deltas, are not read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa
from pyarrow import orc

from facetdb.core.columns import Column
from facetdb.errors import BadFile, InvalidArgument, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import Encoder, typed
from facetdb.models.warehouse.formats.blocks import Block

_COMPRESSIONS = {"": "snappy", "none": "uncompressed"}
_COMPRESSIONS |= {name: name for name in ("snappy", "zlib", "zstd")}
_STRIPE_BYTES = 8 << 20
"""Each open file holds one in memory."""
_OF_DELTAS = {"operation", "originalTransaction", "rowId", "row"}


def check(format: Format, columns: Sequence[Column]) -> None:
    if format.compression not in _COMPRESSIONS:
        raise Unsupported(f"ORC is written with SNAPPY, ZLIB or ZSTD, not {format.compression}")


def ending(format: Format) -> str:
    return ".orc"


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    try:
        file = orc.ORCFile(stream)
    except (OSError, pa.ArrowInvalid) as error:
        raise BadFile(f"{name} is not an ORC file: {error}") from None
    if set(file.schema.names) >= _OF_DELTAS:
        raise Unsupported(f"{name} belongs to a transactional table of Hive's; export that first")
    names = typed.matched(file.schema.names, columns)
    columns = [column for column in columns if column.name in wanted]
    held = [names[column.name] for column in columns if column.name in names]
    for stripe in range(file.nstripes):
        batch = file.read_stripe(stripe, held or file.schema.names[:1])
        yield partial(typed.block, batch, name, names, columns)


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> Encoder:
    return _Writer(stream, format, columns)


class _Writer:
    def __init__(self, stream: IO[bytes], format: Format, columns: Sequence[Column]) -> None:
        self._sink, self._columns = _Sink(stream), columns
        self._file = orc.ORCWriter(
            self._sink, stripe_size=_STRIPE_BYTES, compression=_COMPRESSIONS[format.compression]
        )

    def write(self, rows: pa.Table) -> None:
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            try:  # Arrow reads ORC's timestamps as nanoseconds.
                values.cast(_in_nanoseconds(values.type))
            except pa.ArrowInvalid:
                said = f"{name} has a timestamp outside the years 1678 to 2261"
                raise InvalidArgument(f"{said}; store it AS PARQUET").coded("22008") from None
        # Arrow shifts the values of a struct's fields, unless they are NULL wherever it is.
        pairs = zip(rows.columns, self._columns, strict=True)
        arrays = [typed.conformed(values.combine_chunks(), c.type) for values, c in pairs]
        self._file.write(pa.table(arrays, names=rows.column_names))
        self._sink.confirm()

    def close(self) -> None:
        self._file.close()
        self._sink.confirm()


class _Sink:
    """A stream that Arrow can neither close nor see fail. A failure would abort the process."""

    closed = False

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._size = stream, 0
        self._failure: BaseException | None = None

    def write(self, data: bytes) -> None:
        self._size += len(data)
        try:
            if self._failure is None:
                self._stream.write(data)
        except BaseException as error:
            self._failure = error

    def confirm(self) -> None:
        if self._failure is not None:
            raise self._failure

    def tell(self) -> int:
        return self._size

    def close(self) -> None:
        pass

    flush = close


def _in_nanoseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _in_nanoseconds(each.type)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(_in_nanoseconds(kind.key_type), _in_nanoseconds(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_in_nanoseconds(kind.value_type))
    return pa.timestamp("ns") if pa.types.is_timestamp(kind) else kind
