"""A table's partitions, each a folder of rows that have the same values in some columns.

    (table, 0) | the values' texts  -> the folder: within the table's if it begins with "./"

A folder is named `column=value`, with whatever could lead elsewhere escaped as Hive does it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from facetdb.core.arrow_types import arrow_type
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack, prefix_end, unpack
from facetdb.errors import InvalidArgument
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import places
from facetdb.models.warehouse.formats import scalars

NULL = "__HIVE_DEFAULT_PARTITION__"
"""Stands for NULL, and as in Hive for empty text."""
MAX_NAME_BYTES = 255

Texts = tuple[str, ...]
"""The one spelling of each of a partition's values."""

_UNSAFE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_ESCAPED = re.compile(r"%([0-9A-Fa-f]{2})")


class Partition(NamedTuple):
    texts: Texts
    folder: str
    """A location."""


def every(txn: Transaction, table: Container) -> list[Partition]:
    """Whoever may see their rows. A table that is not partitioned is one partition."""
    if not definitions.of(table).partitioned:
        return [Partition((), definitions.of(table).location)]
    prefix = table.space(0)
    with txn.as_system():
        pairs = list(txn.scan(prefix, prefix_end(prefix)))
    return [Partition(unpack(key, len(prefix)), _folder(table, held)) for key, held in pairs]


def find(txn: Transaction, table: Container, texts: Texts) -> Partition | None:
    if not texts:
        return Partition((), definitions.of(table).location)
    with txn.as_system():
        held = txn.get(table.space(0) + pack(*texts))
    return None if held is None else Partition(texts, _folder(table, held))


def add(txn: Transaction, table: Container, texts: Texts, folder: str | None = None) -> Partition:
    """List a partition, or move one that is listed. Its folder is by default that of its name."""
    definition = definitions.of(table)
    folder = folder or f"{definition.location}/{name(definition.partitioned, texts)}"
    is_inside = folder.startswith(definition.location + "/")
    held = "." + folder.removeprefix(definition.location) if is_inside else folder
    with txn.as_system():
        txn.put(table.space(0) + pack(*texts), os.fsencode(held))
    return Partition(texts, folder)


def remove(txn: Transaction, table: Container, partition: Partition) -> None:
    with txn.as_system():
        txn.delete(table.space(0) + pack(*partition.texts))


def root(table: Container, partition: Partition) -> str:
    """Where its files' asides lie."""
    location = definitions.of(table).location
    return location if places.is_within(partition.folder, location) else partition.folder


def name(columns: Sequence[Column], texts: Texts) -> str:
    """Such as `day=2024-01-31/country=DE`."""
    steps = [f"{_escaped(c.name)}={_escaped(text)}" for c, text in zip(columns, texts, strict=True)]
    steps = [re.sub(r"^\.", "%2E", step) for step in steps]  # Or the folder would be hidden.
    for column, step in zip(columns, steps, strict=True):
        if len(step.encode()) > MAX_NAME_BYTES:
            said = f"a value of {column.name} is too long for the name of a folder"
            raise InvalidArgument(f"{said}, which has {MAX_NAME_BYTES} bytes").coded("22001")
    return "/".join(steps)


def parse_name(columns: Sequence[Column], steps: Sequence[str]) -> Texts | None:
    """None unless these are the names of a partition's folders."""
    pairs = [[_unescaped(half) for half in step.split("=", 1)] for step in steps]
    if [pair[0].casefold() for pair in pairs if pair[1:]] != [c.name.casefold() for c in columns]:
        return None
    return tuple(text_of(column, pair[1]) for column, pair in zip(columns, pairs, strict=True))


def text_of(column: Column, written: str | None) -> str:
    """The one spelling of a value that is given in any."""
    if not written or written == NULL:
        return NULL
    value = scalars.read(written, column.type)
    is_cut = type(value) is int and "." in written
    if value is None or is_cut or (type(value) is str and 0 < column.type.size < len(value)):
        said = f"the partition column {column.name} is a {column.type}, and {written!r:.80} is not"
        raise InvalidArgument(said).coded("22P02")
    return next(spelled(column, pa.array([value], arrow_type(column.type))))


def spelled(column: Column, values: pa.Array) -> Iterator[str]:
    return (text or NULL for text in scalars.spell(values, column.type).to_pylist())


def values(columns: Sequence[Column], texts: Texts) -> dict[str, Any]:
    pairs = zip(columns, texts, strict=True)
    return {c.name: None if text == NULL else scalars.read(text, c.type) for c, text in pairs}


def _folder(table: Container, held: bytes) -> str:
    folder = os.fsdecode(held)
    return definitions.of(table).location + folder[1:] if folder.startswith("./") else folder


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)
