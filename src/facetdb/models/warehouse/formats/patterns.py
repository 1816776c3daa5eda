"""Lines that a regular expression takes apart, as for `RegexSerDe`: a group for each column.

The pattern must match a whole line, or else the line is a row of NULLs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any, NoReturn

import pyarrow as pa

from facetdb.core import patterns
from facetdb.core.columns import Column
from facetdb.errors import BadFile, InvalidArgument, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import lines, scalars
from facetdb.models.warehouse.formats.blocks import UNPARSED, Block, flags

LINE_SECONDS = 5


def check(format: Format, columns: Sequence[Column]) -> None:
    lines.check(format)
    if (groups := _compiled(format).groups) != len(columns):
        raise InvalidArgument(f"input.regex has {groups} groups for {len(columns)} columns")
    for name, kind, _ in columns:
        if kind.members:
            raise Unsupported(f"a regular expression cannot give {name}, which is a {kind.name}")


def ending(format: Format) -> str:
    return ".txt"


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    for block in lines.of_file(stream, name, format):
        yield partial(_decode, block, name, format, columns, wanted)


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> NoReturn:
    raise Unsupported("a table that is read by a regular expression takes files, by LOAD DATA")


def _compiled(format: Format) -> Any:
    try:
        return patterns.plain(format.pattern, "(?a)")  # As in Java.
    except InvalidArgument as error:
        raise InvalidArgument(f"input.regex is refused: {error}") from None


def _decode(
    block: bytes, file: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Block:
    texts, match = lines.split(block), _compiled(format).fullmatch
    try:
        matches = [match(line, timeout=LINE_SECONDS) for line in texts.values.to_pylist()]
    except TimeoutError:
        raise BadFile(f"input.regex takes over {LINE_SECONDS} s on a line of {file}") from None
    unmatched, found = flags([each is None for each in matches], UNPARSED), {}
    for group, (name, kind, _) in enumerate(columns, start=1):
        if name in wanted:
            values = pa.array([each and each[group] for each in matches], pa.string())
            found[name] = scalars.parse(values, kind).flagged(unmatched, texts.faults)
    return Block(len(matches), found)
