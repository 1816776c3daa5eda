"""The names of the files that FacetDB writes, and the buckets that they tell.

    part-ORDER-RANDOM.ending                 or     BUCKET_0-ORDER-RANDOM-RULE.ending

ORDER grows with time, and outlasts a rewriting, so that rows keep their places. RULE is a digest of
the table's bucketing. A file is passed over for its bucket only if it has the table's own, since
other programs choose buckets by other hashes.
"""

from __future__ import annotations

import os
import re
import time
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.models.warehouse import formats
from facetdb.models.warehouse.definition import Definition

_OURS = re.compile(r"(part|(\d{6})_0)-([0-9a-f]{16}-\d{5})-[0-9a-f]{12}(?:-([0-9a-f]{8}))?\.\w+")
_INVERSE_OF_31 = pow(31, -1, 1 << 32)


def new(definition: Definition, number: int, bucket: int | None = None) -> str:
    """For a statement's file of this `number`."""
    return _name(definition, _order(number), bucket)


def renewed(definition: Definition, location: str) -> str:
    """For a file that takes the place of another."""
    found = _OURS.fullmatch(location.rpartition("/")[2])
    return _name(definition, found[3] if found else _order(0), bucket_of(definition, location))


def loaded(number: int, original: str) -> str:
    """For a copy of a user's file, whose ending may tell its compression."""
    return f"part-{_order(number)}-{os.urandom(6).hex()}_{original[-60:]}"


def bucket_of(definition: Definition, location: str) -> int | None:
    """None if the file may have rows of any."""
    found = _OURS.fullmatch(location.rpartition("/")[2])
    is_known = found and found[2] and definition.buckets and found[4] == _rule(definition)
    return int(found[2]) if found and is_known else None


def buckets(columns: Sequence[pa.Array], count: int) -> Any:
    """Each row's, by Java's `hashCode`, as in version 1 of Hive's bucketing."""
    hashes = np.zeros(len(columns[0]), np.uint32)
    for values in columns:
        hashes = hashes * np.uint32(31) + _hashes(values)
    return (hashes & np.uint32(0x7FFFFFFF)) % np.uint32(count)


def _hashes(values: pa.Array) -> Any:
    if pa.types.is_string(values.type):
        return _text_hashes(values.fill_null(""))
    is_long = pa.types.is_int64(values.type)
    numbers = values.cast(pa.int64() if is_long else pa.int32()).fill_null(0).to_numpy()
    return (numbers ^ (numbers >> 32) if is_long else numbers).astype(np.uint32)


def _text_hashes(texts: pa.Array) -> Any:
    """The sum of byte * 31 ** (bytes after it). Modulo 2 ** 32, one running sum serves all."""
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")[0].as_buffer()
    signed = np.frombuffer(joined, np.int8).astype(np.uint32)
    lengths = pc.binary_length(texts).to_numpy()
    ends = np.cumsum(lengths)

    def powers(base: int) -> Any:
        return np.cumprod(np.r_[1, np.full(len(signed), base)].astype(np.uint32), dtype=np.uint32)

    terms = np.r_[np.uint32(0), signed * powers(_INVERSE_OF_31)[1:]]
    sums = np.cumsum(terms, dtype=np.uint32)
    return (sums[ends] - sums[ends - lengths]) * powers(31)[ends]


def _name(definition: Definition, order: str, bucket: int | None) -> str:
    middle, ending = (
        f"{order}-{os.urandom(6).hex()}",
        formats.of(definition.format).ending(definition.format),
    )
    if bucket is None:
        return f"part-{middle}{ending}"
    return f"{bucket:06}_0-{middle}-{_rule(definition)}{ending}"


def _order(number: int) -> str:
    return f"{time.time_ns():016x}-{number % 100_000:05}"


def _rule(definition: Definition) -> str:
    assert definition.buckets is not None
    kinds = {column.name: str(column.type) for column in definition.stored}
    rule = [(name, kinds[name]) for name in definition.buckets.columns], definition.buckets.number
    return f"{zlib.crc32(repr(rule).encode()):08x}"
