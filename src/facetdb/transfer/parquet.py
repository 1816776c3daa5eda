"""Parquet: ordinary typed columns, and for our own files whatever else a round trip needs.

The metadata key "facetdb" holds the `Origin`, the names of the columns and, for schemaless
records, a recipe (see `recipes`). A record that the recipe does not give back exactly is also
stored whole in the column `_facetdb`: a document as BSON, a node or an edge as MessagePack.

A NUMERIC column is a DECIMAL that holds all of its values, or else text. Its table has a column
`_facetdb` too, with the number of places that each of a row's NUMERIC values has, a byte for each.
Intervals and times with a zone are text.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from facetdb.columnar.arrow import to_table
from facetdb.columnar.census import Census
from facetdb.columnar.shapes import record_shape, take_census
from facetdb.core import columns, values
from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import MAX_PRECISION, ColumnType
from facetdb.core.records import Record, Rows
from facetdb.errors import Corrupt
from facetdb.models.documents.values import codec
from facetdb.transfer import recipes
from facetdb.transfer.batches import (
    BATCH_CELLS,
    BATCH_RECORDS,
    DOCUMENTS,
    TABLE,
    Contents,
    Origin,
    Reader,
    Records,
)
from facetdb.transfer.convert import Converter, MisfitAt
from facetdb.transfer.files import InputFile, show
from facetdb.transfer.options import Reading

_METADATA, _WHOLE = b"facetdb", "_facetdb"
_GROUP_BYTES, _GROUP_ROWS = 32 << 20, 1 << 17
_BATCH_BYTES = 4 << 20
_SAMPLE = 300
_EXACTLY = Context(prec=MAX_PRECISION, traps=[Inexact, InvalidOperation])
_DAMAGE = (pa.ArrowException, OSError, ValueError, TypeError, LookupError, ArithmeticError)

_TYPES: list[tuple[Callable[[Any], bool], ColumnType]] = [
    (pa.types.is_boolean, columns.BOOLEAN),
    (pa.types.is_int8, columns.TINYINT),
    (lambda kind: kind in (pa.int16(), pa.uint8()), columns.SMALLINT),
    (lambda kind: kind in (pa.int32(), pa.uint16()), columns.INTEGER),
    (lambda kind: kind in (pa.int64(), pa.uint32()), columns.BIGINT),
    (pa.types.is_uint64, columns.decimal(20, 0)),
    (pa.types.is_duration, columns.BIGINT),
    (pa.types.is_float64, columns.DOUBLE),
    (pa.types.is_floating, columns.FLOAT),
    (pa.types.is_date, columns.DATE),
    (pa.types.is_time, columns.TIME),
    (lambda kind: pa.types.is_timestamp(kind) and bool(kind.tz), columns.TIMESTAMPTZ),
    (pa.types.is_timestamp, columns.TIMESTAMP),
    (lambda kind: "binary" in str(kind), columns.BLOB),
]
"""The first test that an Arrow type passes gives its column type. Any other is read as text."""


def write(contents: Contents, stream: IO[bytes]) -> None:
    source, origin = contents.source, contents.origin
    census, sample = Census(), list[Record]()
    if source.schemaless:
        for records in contents.read("Reading"):
            census.add([b""] * len(records), records)
            if len(sample) < _SAMPLE:
                sample += records
    free = _numerics(origin)
    for records in contents.read("Reading") if free else ():
        census.update(take_census(source, Rows([b""] * len(records), records)))
    shape = record_shape(source, census)
    schema = to_table(shape, []).schema
    described: dict[str, Any] = {"origin": origin.dump()}
    if source.schemaless or free:
        whole = _WHOLE
        while whole in map(str.casefold, schema.names):
            whole += "_"
        schema = schema.append(pa.field(whole, pa.binary()))
    if source.schemaless:
        described["recipe"] = recipes.learn(shape, sample)
        restore = recipes.restorer(described["recipe"])
        encode = codec.encode if origin.kind == DOCUMENTS else values.encode
    schema = schema.with_metadata({_METADATA: json.dumps(described | {"names": schema.names})})
    with pq.ParquetWriter(stream, schema, compression="zstd", write_page_checksum=True) as writer:
        group: list[pa.Table] = []
        size = rows = 0
        for records in contents.read("Writing"):
            table = to_table(shape, records)
            if source.schemaless:
                pairs = zip(records, map(restore, table.to_pylist()), strict=True)
                table = table.append_column(whole, _exceptions(pairs, encode))
            elif free:
                places = [bytes(_places(record[name]) for name in free) for record in records]
                table = table.append_column(whole, pa.array(places, pa.binary()))
            group.append(table)
            size, rows = size + table.nbytes, rows + len(table)
            if size >= _GROUP_BYTES or rows >= _GROUP_ROWS:
                writer.write_table(pa.concat_tables(group))
                group, size, rows = [], 0, 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _numerics(origin: Origin | None) -> list[str]:
    return [name for name, kind, _ in origin.columns if kind == columns.NUMERIC] if origin else []


def _places(number: Decimal | None) -> int:
    """One that has more than a DECIMAL holds is written as text, which keeps its own."""
    return 0 if number is None else min(max(-int(number.as_tuple().exponent), 0), MAX_PRECISION)


def _with_places(number: Decimal | str | None, places: int) -> Decimal | None:
    if isinstance(number, Decimal):
        return _EXACTLY.quantize(number, Decimal(f"1e-{places}"))
    return None if number is None else Decimal(number)


def _exceptions(pairs: Iterator[tuple[Record, Record]], encode: Callable[[Any], bytes]) -> pa.Array:
    """The encoding of each record that differs from its restored copy."""
    found = []
    for record, copy in pairs:
        stored = encode(record)
        found.append(None if record == copy and encode(copy) == stored else stored)
    return pa.array(found, pa.binary())


class ParquetFile(Reader):
    def __init__(self, file: InputFile, reading: Reading) -> None:
        super().__init__(file, reading)
        self._restore: recipes.Restore | None = None
        with self._opened() as parquet:
            schema = parquet.schema_arrow
            if len(set(schema.names)) < len(schema.names):
                repeated = next(name for name in schema.names if schema.names.count(name) > 1)
                raise file.fault(None, f"two columns are named {show(repeated)}")
            described = json.loads((schema.metadata or {}).get(_METADATA, b"{}"))
            if described.get("names") == schema.names:  # Another tool may have changed them.
                self.origin = Origin.load(described["origin"])
            if self.origin and self.origin.kind != TABLE:
                self._restore = recipes.restorer(described["recipe"])
                return
            self._free = _numerics(self.origin)
            fields = list(schema)[: -1 if self._free else None]
            self.names = [field.name for field in fields]
            self._stored = {field.name: self._type_of(parquet, field) for field in fields}
            self.declared = dict(self._stored)
            for name, kind, _ in self.origin.columns if self.origin else ():
                if name in self._free or _stored_as(kind) == _stored_as(self._stored[name]):
                    self.declared[name] = kind

    def batches(self, exact: bool) -> Iterator[Records]:
        with self._opened() as parquet:
            done = 0
            for batch in self._read(parquet, None):
                lines = range(done + 1, done + len(batch) + 1)
                done += len(batch)
                records = self._restored(batch) if self._restore else self._plain(batch)
                yield Records(self, records, lines, done / parquet.metadata.num_rows)

    def _plain(self, batch: pa.RecordBatch) -> list[Record]:
        lists = [self._column(batch, name) for name in self.names]
        return [dict(zip(self.names, row, strict=True)) for row in zip(*lists, strict=True)]

    def _column(self, batch: pa.RecordBatch, name: str) -> list[Any]:
        cells, kind = _cast(batch[name], self._stored[name]).to_pylist(), self.declared[name]
        if name in self._free:
            at, places = self._free.index(name), batch.columns[-1].to_pylist()
            return [_with_places(cell, row[at]) for cell, row in zip(cells, places, strict=True)]
        if kind != self._stored[name] and _is_recast(kind):
            return Converter(kind, Reading(), asked=True).values(cells)
        return list(cells)

    def _restored(self, batch: pa.RecordBatch) -> list[Record]:
        assert self.origin is not None
        assert self._restore is not None
        decode = codec.decode if self.origin.kind == DOCUMENTS else values.decode
        wholes = batch.columns[-1]
        rows = map(self._restore, batch.filter(wholes.is_null()).to_pylist())
        return [
            next(rows) if whole is None else dict(decode(whole)) for whole in wholes.to_pylist()
        ]

    def _type_of(self, parquet: pq.ParquetFile, field: pa.Field) -> ColumnType:
        kind, name = _column_type(field.type, False), show(field.name)
        if pa.types.is_duration(field.type):
            self.notes[field.name] = f"{name} holds durations, as a number of {field.type.unit}"
        if (as_text := _column_type(field.type, True)) != kind:
            try:
                for batch in self._read(parquet, [field.name]):
                    _cast(batch[field.name], kind)
            except pa.ArrowInvalid:
                self.notes[field.name] = f"{name} is text, as it is finer than a microsecond"
                return as_text
        return kind

    def _read(self, parquet: pq.ParquetFile, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            if group.num_rows:
                cells = sum(group.column(at).num_values for at in range(group.num_columns))
                parts = max(group.total_byte_size / _BATCH_BYTES, cells / BATCH_CELLS, 1)
                size = max(1, min(BATCH_RECORDS, int(group.num_rows / parts)))
                yield from parquet.iter_batches(size, [number], names, use_threads=False)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with self.file.explaining(), self.file.open() as stream:
            try:
                yield pq.ParquetFile(
                    stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                )
            except (*_DAMAGE, Corrupt, MisfitAt) as error:
                cause = " ".join(str(error).split())
                raise self.file.fault(None, f"it cannot be read as Parquet ({cause})") from None


def _column_type(kind: pa.DataType, nanoseconds_as_text: bool) -> ColumnType:
    if kind == pa.uuid():
        return columns.UUID
    if isinstance(kind, pa.BaseExtensionType):
        return _column_type(kind.storage_type, nanoseconds_as_text)
    if pa.types.is_dictionary(kind):
        return _column_type(kind.value_type, nanoseconds_as_text)
    if pa.types.is_struct(kind):
        return columns.struct_of({f.name: _column_type(f.type, nanoseconds_as_text) for f in kind})
    if pa.types.is_nested(kind):  # A list of any sort. A map is a list of keys and values.
        return columns.list_of(_column_type(kind.field(0).type, nanoseconds_as_text))
    if pa.types.is_decimal(kind) and kind.precision <= MAX_PRECISION:
        return columns.decimal(kind.precision, kind.scale)
    found = next((column for test, column in _TYPES if test(kind)), columns.VARCHAR)
    too_fine = nanoseconds_as_text and found.name.startswith("TIME") and kind.unit == "ns"
    return columns.VARCHAR if too_fine else found


def _stored_as(kind: ColumnType) -> ColumnType:
    return _column_type(arrow_type(kind), False)


def _is_recast(kind: ColumnType) -> bool:
    """Whether its values are others in Parquet, or must be checked to be of it."""
    own = kind.name in ("INTERVAL", "TIMETZ", "MAP", "JSON", "JSONB", "CHAR")
    return own or any(_is_recast(member) for _, member in kind.members)


def _cast(array: pa.Array, kind: ColumnType) -> pa.Array:
    """Raises rather than lose anything."""
    return array.cast(arrow_type(kind))
