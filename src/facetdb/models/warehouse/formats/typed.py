"""Columns that have types of their own, as in Parquet and ORC, read as a table declares them.

They are found by name, ignoring case, and so are the fields of structs. One that a file lacks is
NULL. A type that differs is converted if no value changes by more than rounding.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import Column, ColumnType
from facetdb.errors import BadFile
from facetdb.models.warehouse.formats import nesting
from facetdb.models.warehouse.formats.blocks import Block, Cells

BLOCK_ROWS = 1 << 16


def matched(held: Sequence[str], columns: Sequence[Column]) -> dict[str, str]:
    """The file's name for each column that it has. Old Hive numbered those of ORC files."""
    if held and list(held) == [f"_col{at}" for at in range(len(held))]:
        return {column.name: name for column, name in zip(columns, held, strict=False)}
    folded = {name.casefold(): name for name in held}
    names = (column.name for column in columns if column.name.casefold() in folded)
    return {name: name if name in held else folded[name.casefold()] for name in names}


def block(
    batch: pa.RecordBatch, file: str, names: dict[str, str], columns: Sequence[Column]
) -> Block:
    found = {}
    for name, kind, _ in columns:
        values = batch.column(names[name]) if name in names else pa.nulls(len(batch))
        try:
            found[name] = Cells(conformed(values, kind))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            said = f"{file}: its {name} is {values.type}, and cannot be read as {kind}"
            raise BadFile(said) from None
    return Block(len(batch), found)


def conformed(values: pa.Array, kind: ColumnType) -> pa.Array:
    wanted, held = arrow_type(kind), values.type
    if kind.name == "CHAR":
        return pc.utf8_rtrim(values.cast(wanted), " ")
    if pa.types.is_null(held):
        return pa.nulls(len(values), wanted)
    if not kind.members:
        is_moment = kind.name == "TIMESTAMP" and pa.types.is_timestamp(held)
        cast = values.cast(options=pc.CastOptions(wanted, allow_time_truncate=is_moment))
        if kind.name in ("DATE", "TIMESTAMP", "BOOLEAN") and pa.types.is_primitive(held):
            if pa.types.is_temporal(held) != pa.types.is_temporal(wanted):  # Of an unknown unit.
                raise pa.ArrowTypeError
            if not is_moment and not cast.cast(held).equals(values):
                raise pa.ArrowInvalid
        return cast
    nulls = values.is_null()
    if kind.name == "STRUCT" and pa.types.is_struct(held):
        fields = dict(zip((each.name.casefold() for each in held), values.flatten(), strict=True))
        lacking = pa.nulls(len(values))
        members = [conformed(fields.get(name.casefold(), lacking), t) for name, t in kind.members]
        return nesting.as_struct(kind, list(map(Cells, members)), nulls).values
    if kind.name == "LIST" and (pa.types.is_list(held) or pa.types.is_large_list(held)):
        bounds, flat = nesting.elements(values)
        return nesting.as_list(bounds, Cells(conformed(flat, kind.element)), nulls).values
    if kind.name == "MAP" and pa.types.is_map(held):
        bounds, flat = nesting.elements(values)
        parts = (
            conformed(each, t) for each, (_, t) in zip(flat.flatten(), kind.members, strict=True)
        )
        return pa.MapArray.from_arrays(pa.array(bounds), *parts, mask=nulls)
    raise pa.ArrowTypeError
