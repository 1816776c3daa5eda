"""CSV, as for `OpenCSVSerde`. Unlike there, columns have their types, and quotes may span lines."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.columns import Column
from facetdb.errors import BadFile, InvalidArgument, Unsupported
from facetdb.models.warehouse.definition import TEXTS, Format
from facetdb.models.warehouse.formats import lines, scalars
from facetdb.models.warehouse.formats.blocks import ABSENT, Block, Cells, flags

_BLOCK_ROWS = 20_000


def check(format: Format, columns: Sequence[Column]) -> None:
    lines.check(format)
    signs = [format.field, format.quote, *filter(None, [format.escape])]
    if any(len(sign) != 1 or sign in "\r\n" for sign in signs) or format.field in signs[1:]:
        raise InvalidArgument("separatorChar, quoteChar and escapeChar are each one character")
    for name, kind, _ in columns:
        if kind.members:
            raise Unsupported(f"CSV cannot hold {name}, which is a {kind.name}")


def ending(format: Format) -> str:
    return ".csv"


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    texts = (
        block.decode(errors="surrogateescape") for block in lines.of_file(stream, name, format)
    )
    each_line = (line for text in texts for line in io.StringIO(text, newline="\n"))
    csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_BYTES))
    reader = csv.reader(each_line, strict=True, **_dialect(format))
    try:
        while rows := list(islice(filter(None, reader), _BLOCK_ROWS)):
            yield partial(_decode, rows, format, columns, wanted)
    except csv.Error as error:
        line = reader.line_num + format.header
        raise BadFile(f"{name}, line {line}: {error}; are its quotes in order?") from None


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> lines.Writer:
    heading = format.field.join(column.name for column in columns)
    return lines.Writer(stream, format, heading, partial(_encode, format=format, columns=columns))


def _dialect(format: Format) -> dict[str, Any]:
    escape = None if format.escape in ("", format.quote) else format.escape
    return {"delimiter": format.field, "quotechar": format.quote, "escapechar": escape}


def _decode(
    rows: list[list[str]], format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Block:
    found = {}
    for at, (name, kind, _) in enumerate(columns):
        if name in wanted:
            texts, garbled = _texts([row[at] if at < len(row) else None for row in rows])
            faults = flags(texts.is_null(), ABSENT), garbled
            texts = pc.if_else(pc.equal(texts, format.null), None, texts)
            if kind.name not in (*TEXTS, "BLOB"):
                texts = pc.ascii_trim(texts, " ")
            found[name] = scalars.parse(texts, kind).flagged(*faults)
    return Block(len(rows), found)


def _texts(fields: list[str | None]) -> Cells:
    try:
        return Cells(pa.array(fields, pa.string()))
    except UnicodeError:
        return lines.mended(
            [None if each is None else each.encode(errors="surrogateescape") for each in fields]
        )


def _encode(rows: pa.Table, format: Format, columns: Sequence[Column]) -> bytes:
    fields = []
    for values, (name, kind, _) in zip(rows.columns, columns, strict=True):
        texts = scalars.spell(values.combine_chunks(), kind)
        is_lost = pc.match_substring(texts, "\r")
        is_lost = pc.or_(is_lost, pc.equal(texts, format.null)) if format.null else is_lost
        if pc.any(is_lost).as_py():
            raise InvalidArgument(
                f"a value of {name} is {format.null!r} or holds a carriage return, and would not "
                "be read back from CSV; store it AS PARQUET"
            )
        fields.append(texts.fill_null(format.null).to_pylist())
    written = io.StringIO()
    csv.writer(written, lineterminator="\n", **_dialect(format)).writerows(
        zip(*fields, strict=True)
    )
    return written.getvalue().encode()
