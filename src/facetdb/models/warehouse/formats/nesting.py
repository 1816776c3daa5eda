"""Putting arrays, maps and structs together from their parts, and taking them apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import ColumnType
from facetdb.models.warehouse.formats.blocks import Cells, gathered, merged


def offsets(lengths: Any) -> Any:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def elements(lists: pa.Array) -> tuple[Any, pa.Array]:
    """The offsets of lists, from 0, and what is in them. A map is a list of its entries."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
    return offsets(pc.list_value_length(lists).fill_null(0).to_numpy()), lists.flatten()


def element(lists: pa.Array, at: int) -> pa.Array:
    """NULL where a list is too short."""
    bounds, flat = elements(lists)
    return flat.take(pa.array(bounds[:-1] + at, mask=np.diff(bounds) <= at))


def as_list(bounds: Any, items: Cells, nulls: pa.Array) -> Cells:
    lists = pa.ListArray.from_arrays(pa.array(bounds), items.values, mask=nulls)
    return Cells(lists, gathered(items.faults, bounds))


def as_struct(kind: ColumnType, members: Sequence[Cells], nulls: pa.Array) -> Cells:
    arrays, fields = [each.values for each in members], list(arrow_type(kind))
    whole = pa.StructArray.from_arrays(arrays, fields=fields, mask=nulls)
    return Cells(whole, merged(*(each.faults for each in members)))


def as_map(bounds: Any, keys: Cells, items: Cells, nulls: pa.Array) -> Cells:
    """As in Hive, an entry is left out if its key is NULL, or repeats an earlier one."""
    owners = np.repeat(np.arange(len(nulls)), np.diff(bounds))
    entries = pa.table({"owner": owners, "key": keys.values, "at": np.arange(len(owners))})
    named = entries.filter(keys.values.is_valid()).group_by(["owner", "key"], use_threads=False)
    kept = np.sort(named.aggregate([("at", "min")])["at_min"].to_numpy())
    kept_bounds = pa.array(offsets(np.bincount(owners[kept], minlength=len(nulls))))
    parts = keys.values.take(kept), items.values.take(kept)
    maps = pa.MapArray.from_arrays(kept_bounds, *parts, mask=nulls)
    return Cells(maps, gathered(merged(keys.faults, items.faults), bounds))
