"""A JSON object on each line, as for `JsonSerDe`. Fields are found by name, ignoring case.

Every scalar is read from its text, so `"7"` and `7` are the same, and a decimal keeps its digits.
An object or an array in a STRING column is its JSON. Blank lines are passed over.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import INTEGER_BITS, Column, ColumnType
from facetdb.errors import BadFile, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import lines, nesting, scalars
from facetdb.models.warehouse.formats.blocks import UNPARSED, Block, Cells, flags

_BARE = (*INTEGER_BITS, "BOOLEAN", "DECIMAL")
_NATIVE = (*_BARE, "DOUBLE")
_NOT_LINES = {
    rb"\s*\[\s*[{\]]": "is one JSON array (`jq -c '.[]'` takes it apart)",
    rb'\s*\{[ \t]*\n\s*"': "has an object on several lines (`jq -c .` joins them)",
}
_DOUBTFUL = re.compile(rb"\\(?:u00[2-7]|u212[aA]|u[dD][89a-fA-F])")
"""Escapes that may spell a name, or half of a character."""
_EXPONENT = re.compile(rb"e(?<=\de)[-+]?\d+[ \t\r]*[,}]")
"""Arrow's decimals overflow with a large one, unnoticed."""
_NO_FIELDS: dict[str, Any] = {}


class _Number(str):
    """As it was written."""

    __slots__ = ()


_read = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).decode
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def check(format: Format, columns: Sequence[Column]) -> None:
    lines.check(format)
    for name, kind, _ in columns:
        if _has_nested_key(kind):
            raise Unsupported(f"JSON cannot hold {name}, as the keys of a map there are text")


def ending(format: Format) -> str:
    return ".json"


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    for at, block in enumerate(lines.of_file(stream, name, format)):
        for start, what in _NOT_LINES.items() if at == 0 else ():
            if re.match(start, block):
                raise BadFile(f"{name} {what}, and the table takes one whole object on each line")
        yield partial(decode, block, [each for each in columns if each.name in wanted])


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> lines.Writer:
    row = ColumnType("STRUCT", members=tuple((name, kind) for name, kind, _ in columns))

    def encode(rows: pa.Table) -> bytes:
        texts = _spell(rows.to_struct_array().combine_chunks(), row).to_pylist()
        return "\n".join([*texts, ""]).encode()

    return lines.Writer(stream, format, "", encode)


def _has_nested_key(kind: ColumnType) -> bool:
    is_one = kind.name == "MAP" and bool(kind.members[0][1].members)
    return is_one or any(_has_nested_key(member) for _, member in kind.members)


def decode(block: bytes, columns: Sequence[Column]) -> Block:
    return by_arrow(block, columns) or by_python(block, columns)


def by_arrow(block: bytes, columns: Sequence[Column]) -> Block | None:
    """Several times as fast, for flat rows that are all in order. None if there is any doubt."""
    if any(
        kind.members or not name.isascii() or not name.isidentifier() for name, kind, _ in columns
    ):
        return None
    rows = block.count(b"\n")
    if block.count(b"}\n{") + 1 != rows or block[:1] + block[-2:] != b"{}\n":
        return None
    if (b"\\" in block and _DOUBTFUL.search(block)) or "\N{KELVIN SIGN}".encode() in block:
        return None
    folded, keys = block.lower(), []
    if any(kind.name == "DECIMAL" for _, kind, _ in columns) and _EXPONENT.search(folded):
        return None
    for name, _, _ in columns:  # Each must be spelled in one way throughout.
        count, at = folded.count(key := f'"{name.lower()}"'.encode()), folded.find(key)
        spelled = block[at : at + len(key)] if count else key
        if block.count(spelled) != count:
            return None
        keys.append(spelled[1:-1].decode())
    types = [arrow_type(c.type) if c.type.name in _NATIVE else pa.string() for c in columns]
    wide = [pa.decimal256(76, t.scale) if pa.types.is_decimal(t) else t for t in types]
    try:
        block.isascii() or block.decode()
        table = arrow_json.read_json(
            pa.BufferReader(block),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block)),
            arrow_json.ParseOptions(pa.schema(zip(keys, wide, strict=True)), False, "ignore"),
        )
        table = table.cast(pa.schema(zip(keys, types, strict=True)))  # Too many digits fail here.
    except (pa.ArrowException, UnicodeError):
        return None
    found = {}
    for values, (name, kind, _) in zip(table.columns, columns, strict=True):
        whole = values.combine_chunks()
        found[name] = Cells(whole) if kind.name in _NATIVE else scalars.parse(whole, kind)
    return Block(rows, found) if len(table) == rows else None


def by_python(block: bytes, columns: Sequence[Column]) -> Block:
    """The rule."""
    every = lines.split(block)
    texts = every.values.to_pylist()
    filled = [at for at, line in enumerate(texts) if line.strip()]
    rows = [_object(texts[at]) for at in filled]
    faults = [flags([row is None for row in rows], UNPARSED)]
    faults += [] if every.faults is None else [every.faults[filled]]
    fields = _folded(rows)
    found = {name: _field(fields, name, kind).flagged(*faults) for name, kind, _ in columns}
    return Block(len(rows), found)


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = _read(line)
        if "\\ud" in line or "\\uD" in line:
            _quoted(value).encode()  # Half of a surrogate pair is no text.
    except (ValueError, RecursionError):
        return None
    return value if type(value) is dict else None


def _folded(objects: Sequence[dict[str, Any] | None]) -> list[dict[str, Any]]:
    filled = [each or _NO_FIELDS for each in objects]
    if all(name == name.lower() for name in set(chain.from_iterable(filled))):
        return filled
    return [{name.lower(): value for name, value in each.items()} for each in filled]


def _field(objects: Sequence[dict[str, Any]], name: str, kind: ColumnType) -> Cells:
    name = name.lower()
    return _parse([each.get(name) for each in objects], kind)


def _parse(values: Sequence[Any], kind: ColumnType) -> Cells:
    if not kind.members:
        texts = [each if each is None or isinstance(each, str) else _text(each) for each in values]
        return scalars.parse(pa.array(texts, pa.string()), kind)
    wanted = list if kind.name == "LIST" else dict
    kept: list[Any] = [each if type(each) is wanted else None for each in values]
    unfit = flags([new is not old for new, old in zip(kept, values, strict=True)], UNPARSED)
    nulls = pa.array([each is None for each in kept], pa.bool_())
    if kind.name == "STRUCT":
        fields = _folded(kept)
        members = [_field(fields, *member) for member in kind.members]
        return nesting.as_struct(kind, members, nulls).flagged(unfit)
    filled: list[Any] = [each or wanted() for each in kept]
    bounds = nesting.offsets(list(map(len, filled)))
    firsts = _parse(list(chain.from_iterable(filled)), kind.members[0][1])
    if kind.name == "LIST":
        return nesting.as_list(bounds, firsts, nulls).flagged(unfit)
    items = _parse([item for each in filled for item in each.values()], kind.members[1][1])
    return nesting.as_map(bounds, firsts, items, nulls).flagged(unfit)


def _text(value: Any) -> str:
    if type(value) is dict:
        return f"{{{','.join(f'{_quoted(name)}:{_text(each)}' for name, each in value.items())}}}"
    if type(value) is list:
        return f"[{','.join(map(_text, value))}]"
    return value if type(value) is _Number else _quoted(value)


def _spell(values: pa.Array, kind: ColumnType) -> pa.Array:
    join = pc.binary_join_element_wise
    if kind.name == "STRUCT":
        members = zip(values.flatten(), kind.members, strict=True)
        fields = [
            join(_quoted(name), _spell(each, member), ":") for each, (name, member) in members
        ]
        texts = pc.if_else(values.is_valid(), join("{", join(*fields, ","), "}", ""), None)
    elif kind.members:
        bounds, flat = nesting.elements(values)
        if kind.name == "LIST":
            inner, brackets = _spell(flat, kind.element), "[]"
        else:
            (keys, items), ((_, key), (_, item)) = flat.flatten(), kind.members
            inner, brackets = (
                join(_strings(scalars.spell(keys, key)), _spell(items, item), ":"),
                "{}",
            )
        lists = pa.ListArray.from_arrays(pa.array(bounds), inner, mask=values.is_null())
        texts = join(brackets[0], pc.binary_join(lists, ","), brackets[1], "")
    elif kind.name in ("FLOAT", "DOUBLE"):
        texts = scalars.spell(values, kind)
        texts = pc.if_else(pc.is_finite(values), texts, join('"', texts, '"', ""))
    else:
        texts = scalars.spell(values, kind)
        texts = texts if kind.name in _BARE else _strings(texts)
    return texts.fill_null("null")


def _strings(texts: pa.Array) -> pa.Array:
    return pa.array(
        [None if each is None else _quoted(each) for each in texts.to_pylist()], pa.string()
    )
