"""Writing records as CSV, TSV, JSON, JSON Lines and Extended JSON, always in UTF-8."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

from facetdb.core.batches import batched
from facetdb.core.columns import ColumnType, struct_of
from facetdb.core.jsoncells import holds_json, within_json
from facetdb.core.records import Record
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.transfer import extended, formulas
from facetdb.transfer.batches import DOCUMENTS, TABLE, Contents, Origin, batch_size
from facetdb.transfer.grid import NULL
from facetdb.transfer.spelling import KINDS
from facetdb.transfer.text import Json, plain_json, plain_text

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""

_SEPARATOR = re.compile('[",;|\t\r\n]')
_TYPED = "|".join(pattern for kind, pattern in KINDS.items() if kind != "dressed")
_MISREAD = re.compile(rf"(?:{NULL}|{_TYPED}|)\Z|[\ufeff\s]|{formulas.DANGEROUS.pattern}")
"""Text that would not come back as the same text from a cell without quotes."""


def write_rows(
    names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    format: str,
    stream: IO[bytes],
    types: Sequence[ColumnType] = (),
) -> None:
    """Write a query's rows as "csv" or "jsonl". A repeated name gets a suffix: a, a_1, a_2."""
    names = _distinct(names)
    pages = batched(rows, batch_size(len(names)))
    if format == "csv":
        _write_columns(names, (zip(*page, strict=True) for page in pages), stream, ",")
    elif format == "jsonl":
        spell = _speller(zip(names, types, strict=False))
        for page in pages:
            write_lines(stream, (spell(dict(zip(names, row, strict=True))) for row in page))
    else:
        raise Unsupported(f"rows are written as csv or jsonl, not {format!r}")


def write_csv(contents: Contents, stream: IO[bytes]) -> None:
    _write_delimited(contents, stream, ",")


def write_tsv(contents: Contents, stream: IO[bytes]) -> None:
    _write_delimited(contents, stream, "\t")


def write_json(contents: Contents, stream: IO[bytes]) -> None:
    before, spell = b"[\n", _speller(column[:2] for column in contents.source.columns)
    for records in contents.read("Writing"):
        stream.write(before + ",\n".join(map(spell, records)).encode())
        before = b",\n"
    stream.write(b"[]\n" if before == b"[\n" else b"\n]\n")


def write_jsonl(contents: Contents, stream: IO[bytes]) -> None:
    spell = _speller(column[:2] for column in contents.source.columns)
    for records in contents.read("Writing"):
        write_lines(stream, map(spell, records))


def write_ejson(contents: Contents, stream: IO[bytes]) -> None:
    """A record a line. The first also has the `Origin`, unless that only says documents."""
    origin = contents.origin
    dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
    extra = {} if origin == Origin(DOCUMENTS) else {extended.OWN: origin.dump()}
    for records in contents.read("Writing"):
        wrapped = [extended.wrap(record, origin.kind == TABLE) for record in records]
        wrapped[0], extra = wrapped[0] | extra, {}
        write_lines(stream, map(dump, wrapped))
    if extra:
        write_lines(stream, [dump(extra)])


def _speller(columns: Iterable[tuple[str, ColumnType]]) -> Callable[[Record], str]:
    """`plain_json`, for records that may have JSON columns."""
    kind = struct_of({name: each for name, each in columns if holds_json(each)})
    return (lambda row: plain_json(within_json(kind, row, Json))) if kind.members else plain_json


def _write_delimited(contents: Contents, stream: IO[bytes], delimiter: str) -> None:
    names = _names(contents)
    pages = (
        [[record.get(name) for record in records] for name in names]
        for records in contents.read("Writing")
    )
    _write_columns(names, pages, stream, delimiter)


def _write_columns(
    names: list[str], pages: Iterable[Iterable[Sequence[Any]]], stream: IO[bytes], delimiter: str
) -> None:
    write_lines(stream, [delimiter.join(map(_cell, names))])
    empty = delimiter * (len(names) - 1)
    for columns in pages:
        rows = map(delimiter.join, zip(*map(_cells, columns), strict=True))
        # An empty row would be passed over on import.
        write_lines(stream, (NULL + empty if row == empty else row for row in rows))


def _names(contents: Contents) -> list[str]:
    source = contents.source
    names = dict.fromkeys([column.name for column in source.columns] or source.identity)
    for records in contents.read("Reading") if source.schemaless else ():
        names.update(dict.fromkeys(chain.from_iterable(records)))
        if len(names) > MAX_COLUMNS:
            raise InvalidArgument(
                f"{source} has more than {MAX_COLUMNS:,} different fields, too many for columns; "
                "export it as JSON Lines"
            )
    return list(names)


def _distinct(names: Sequence[str]) -> list[str]:
    chosen: dict[str, None] = {}
    for name in names:
        free, suffix = name, 0
        while free in chosen or (suffix and free in names):
            suffix += 1
            free = f"{name}_{suffix}"
        chosen[free] = None
    return list(chosen)


def _cells(values: Sequence[Any]) -> Iterator[str]:
    return map(str if set(map(type, values)) == {int} else _cell, values)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if type(value) is not str:
        text = plain_text(value)
        return quoted(text) if _SEPARATOR.search(text) else text
    if _SEPARATOR.search(value) or _MISREAD.match(value) or value[-1].isspace():
        return quoted(formulas.guard(value))
    return value


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def write_lines(stream: IO[bytes], lines: Iterable[str]) -> None:
    stream.write("\n".join([*lines, ""]).encode())
