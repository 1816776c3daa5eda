"""The formats of a table's files. Each is a module that has what `Codec` lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import IO, TYPE_CHECKING, Protocol, cast

from facetdb.core.columns import Column
from facetdb.errors import Unsupported

if TYPE_CHECKING:
    import pyarrow as pa

    from facetdb.models.warehouse.definition import Format
    from facetdb.models.warehouse.formats.blocks import Block

_MODULES = {
    "text": "delimited",
    "csv": "quoted",
    "regex": "patterns",
    "json": "jsonlines",
    "parquet": "parquet",
    "orc": "orc",
}


class Encoder(Protocol):
    def write(self, rows: pa.Table) -> None:
        """They have the file's columns, with the types of `arrow_type`."""

    def close(self) -> None:
        """End the file, and leave its stream open."""


class Codec(Protocol):
    def check(self, format: Format, columns: Sequence[Column]) -> None:
        """Raise unless files of these columns can be read with these options."""

    def ending(self, format: Format) -> str:
        """Of the files that `encoder` writes."""

    def pieces(
        self,
        stream: IO[bytes],
        name: str,
        format: Format,
        columns: Sequence[Column],
        wanted: Sequence[str],
    ) -> Iterator[Callable[[], Block]]:
        """Read a file, and leave the decoding of each piece to any thread, at any later time.

        A file that cannot be read at all raises `BadFile`.
        """

    def encoder(self, stream: IO[bytes], format: Format, columns: Sequence[Column]) -> Encoder:
        """Writing a value that would be read back as another raises `InvalidArgument`."""


def of(format: Format) -> Codec:
    if format.name not in _MODULES:
        raise Unsupported(f"the format {format.name} is not supported")
    return cast("Codec", import_module(f"{__name__}.{_MODULES[format.name]}"))
