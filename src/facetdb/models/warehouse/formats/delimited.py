"""Hive's own text, that of `LazySimpleSerDe`: a line for each row, and no quotes.

Fields are parted by `field`, the elements of their values by `item`, and those elements' own by
`key`; deeper ones by further control characters. A map takes two levels. Missing fields are NULL,
and further ones are passed over. Scripts read and write the same text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.columns import Column, ColumnType
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import lines, nesting, scalars
from facetdb.models.warehouse.formats.blocks import ABSENT, Block, Cells, flags

_DEEPER = "\x04\x05\x06\x07\x08\x0b\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a"
_STAND_INS = [chr(code) for code in range(0xFDD0, 0xFDF0)]
"""For escaped separators, while a line is split. Unicode reserves them for such use."""
_LINE_ENDS = {"\n": "n", "\r": "r"}
_CACHED_BYTES = 1 << 18
"""Searching this much at a time keeps the work in the processor's cache."""


def check(format: Format, columns: Sequence[Column]) -> None:
    lines.check(format)
    depth = max(_depth(column.type) for column in columns)
    if depth >= len(_separators(format)):
        raise Unsupported(f"delimited text nests {len(_separators(format)) - 1} levels at most")
    used = [*_separators(format)[: depth + 1], *format.escape]
    if len(set(used)) < len(used) or not all(used) or set("".join(used)) & _LINE_ENDS.keys():
        raise InvalidArgument("delimiters must differ, and be neither empty nor a line end")
    if any(sign in format.null for sign in [*used[: depth + 1], *_LINE_ENDS]):
        raise InvalidArgument("the text for NULL cannot hold a delimiter or a line end")
    if len(format.escape) > 1 or format.escape in _LINE_ENDS.values():
        raise InvalidArgument("ESCAPED BY takes one character, and neither n nor r")


def ending(format: Format) -> str:
    return ".txt"


def pieces(
    stream: IO[bytes], name: str, format: Format, columns: Sequence[Column], wanted: Sequence[str]
) -> Iterator[Callable[[], Block]]:
    for block in lines.of_file(stream, name, format):
        yield partial(decode, block, format, columns, wanted)


def encoder(stream: IO[bytes], format: Format, columns: Sequence[Column]) -> lines.Writer:
    heading = format.field.join(column.name for column in columns)
    return lines.Writer(stream, format, heading, partial(encode, format=format, columns=columns))


def decode(block: bytes, format: Format, columns: Sequence[Column], wanted: Sequence[str]) -> Block:
    """`block` is one of `lines.blocks`."""
    reader = _Reader(format)
    block = reader.shielded(block)
    fields, is_ascii = _Fields(block, format.field.encode()), block.isascii()
    reader.has_nulls, found = format.null.encode()[:1] in block, {}
    for at, (name, kind, _) in enumerate(columns):
        if name in wanted:
            starts, ends, present = fields.bounds(
                at, format.last_takes_rest and at == len(columns) - 1
            )
            texts = lines.slices(block, starts, ends, present, is_ascii=is_ascii)
            absent = None if present is None else flags(~present, ABSENT)
            found[name] = reader.parse(texts.values, kind).flagged(texts.faults, absent)
    return Block(fields.rows, found)


def encode(rows: pa.Table, format: Format, columns: Sequence[Column]) -> bytes:
    spellers = (_Speller(format, name) for name, _, _ in columns)
    fields = [
        speller.spell(values.combine_chunks(), column.type)
        for speller, values, column in zip(spellers, rows.columns, columns, strict=True)
    ]
    whole = pc.binary_join_element_wise(
        pc.binary_join_element_wise(*fields, format.field), "", "\n"
    )
    size = pc.sum(pc.binary_length(whole)).as_py() or 0
    return bytes(whole.buffers()[2][:size]) if size else b""


class _Fields:
    """Where each field of a block begins and ends."""

    def __init__(self, block: bytes, delimiter: bytes) -> None:
        self._longer = len(delimiter) - 1
        if self._longer:  # Mark each by its last byte, with one that no block has.
            block, delimiter = block.replace(delimiter, b"." * self._longer + b"\r"), b"\r"
        marks, found, self.rows = np.frombuffer(block, np.uint8), [np.array([-1])], 0
        for start in range(0, len(marks), _CACHED_BYTES):
            part = marks[start : start + _CACHED_BYTES]
            is_end = part == 10
            self.rows += int(np.count_nonzero(is_end))
            is_end |= part == delimiter[0]
            found.append(is_end.nonzero()[0] + start)
        self._marks = np.concatenate(found, dtype=np.int32, casting="unsafe")
        """Field n lies between marks n and n + 1."""
        width, rest = divmod(len(self._marks) - 1, max(self.rows, 1))
        is_even = width and not rest and (marks[self._marks[width::width]] == 10).all()
        self._width = width if is_even and not self._longer else 0
        """How many fields each line has, if that is all there is to know."""
        self._lasts = None if self._width else np.flatnonzero(marks[self._marks[1:]] == 10)

    def bounds(self, at: int, takes_rest: bool) -> tuple[Any, Any, Any]:
        """Of each line's field in this place, and which lines have one, or None if all do."""
        marks, width = self._marks, self._width
        if at < width:
            return marks[at:-1:width] + 1, marks[width if takes_rest else at + 1 :: width], None
        lasts = np.arange(width - 1, len(marks) - 1, width) if self._lasts is None else self._lasts
        wanted = np.concatenate([[0], lasts[:-1] + 1]) + at
        first, present = np.minimum(wanted, lasts), wanted <= lasts
        last = lasts if takes_rest else first
        ends = marks[last + 1] - (last < lasts) * self._longer
        return marks[first] + 1, ends, None if present.all() else present


class _Reader:
    def __init__(self, format: Format) -> None:
        self._format, self._separators = format, _separators(format)
        self.has_nulls = True
        escapable = dict.fromkeys([format.escape, *self._separators])
        self._stand_ins = dict(zip(escapable, _STAND_INS, strict=False))

    def shielded(self, block: bytes) -> bytes:
        """With a stand-in for each escaped separator, and for each escaped escape."""
        escape = self._format.escape
        if not escape or escape.encode() not in block:
            return block
        table = {(escape + old).encode(): new.encode() for old, new in self._stand_ins.items()}
        return re.sub(b"|".join(map(re.escape, table)), lambda found: table[found[0]], block)

    def parse(self, texts: pa.Array, kind: ColumnType, level: int = 1) -> Cells:
        if self.has_nulls and pc.any(is_null := pc.equal(texts, self._format.null)).as_py():
            texts = pc.if_else(is_null, None, texts)
        if not kind.members:
            return scalars.parse(self._unescaped(texts) if self._format.escape else texts, kind)
        members, nulls = [member for _, member in kind.members], texts.is_null()
        if kind.name == "STRUCT":
            parts = pc.split_pattern(texts, self._separators[level])
            found = (nesting.element(parts, at) for at in range(len(members)))
            cells = [self.parse(*each, level + 1) for each in zip(found, members, strict=True)]
            return nesting.as_struct(kind, cells, nulls)
        filled = pc.if_else(pc.equal(texts, ""), None, texts)
        bounds, flat = nesting.elements(pc.split_pattern(filled, self._separators[level]))
        if kind.name == "LIST":
            return nesting.as_list(bounds, self.parse(flat, members[0], level + 1), nulls)
        pairs = pc.split_pattern(flat, self._separators[level + 1], max_splits=1)
        keys, items = (
            self.parse(nesting.element(pairs, at), members[at], level + 2) for at in (0, 1)
        )
        return nesting.as_map(bounds, keys, items, nulls)

    def _unescaped(self, texts: pa.Array) -> pa.Array:
        escape = self._format.escape
        changes = {escape + letter: end for end, letter in _LINE_ENDS.items()} | {escape: ""}
        changes |= {new: old for old, new in self._stand_ins.items()}
        held = (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        for old, new in changes.items():
            texts = pc.replace_substring(texts, old, new) if old.encode() in held else texts
        return texts


class _Speller:
    def __init__(self, format: Format, column: str) -> None:
        self._format, self._separators, self._column = format, _separators(format), column

    def spell(self, values: pa.Array, kind: ColumnType, level: int = 1) -> pa.Array:
        members = [member for _, member in kind.members]
        if not members:
            texts = self._escaped(scalars.spell(values, kind), level)
        elif kind.name == "STRUCT":
            texts = pc.if_else(values.is_valid(), self._joined(values, members, level), None)
        else:
            bounds, flat = nesting.elements(values)
            if kind.name == "LIST":
                inner = self.spell(flat, members[0], level + 1)
            else:
                inner = self._joined(flat, members, level + 1)
            lists = pa.ListArray.from_arrays(pa.array(bounds), inner, mask=values.is_null())
            texts = pc.binary_join(lists, self._separators[level])
            if pc.any(pc.and_(pc.equal(texts, ""), pa.array(np.diff(bounds) > 0))).as_py():
                raise self._refusal("is an array of one empty element", "")
        if self._format.null and pc.any(pc.equal(texts, self._format.null)).as_py():
            raise self._refusal(f"is spelled {self._format.null!r}, which stands for NULL", "")
        return texts.fill_null(self._format.null)

    def _joined(self, structs: pa.Array, members: Sequence[ColumnType], level: int) -> pa.Array:
        parts = zip(structs.flatten(), members, strict=True)
        texts = [self.spell(*each, level + 1) for each in parts]
        return pc.binary_join_element_wise(*texts, self._separators[level])

    def _escaped(self, texts: pa.Array, level: int) -> pa.Array:
        escape, held = self._format.escape, (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        for sign in self._separators[:level]:
            for start in (sign[:n] for n in range(1, len(sign))):
                if (start + sign).startswith(sign) and pc.any(pc.ends_with(texts, start)).as_py():
                    raise self._refusal(f"ends in {start!r}, as the delimiter begins", "")
        reserved = f"[{_STAND_INS[0]}-{_STAND_INS[-1]}]"
        if (
            escape
            and b"\xef\xb7" in held
            and pc.any(pc.match_substring_regex(texts, reserved)).as_py()
        ):
            raise self._refusal("holds one of Unicode's noncharacters", "")
        for sign in [*escape, *self._separators[:level], *_LINE_ENDS]:
            if sign.encode() in held and pc.any(pc.match_substring(texts, sign)).as_py():
                if not escape:
                    raise self._refusal(f"holds {sign!r}", "give it ESCAPED BY '\\\\', or ")
                texts = pc.replace_substring(texts, sign, escape + _LINE_ENDS.get(sign, sign))
        return texts

    def _refusal(self, what: str, remedy: str) -> InvalidArgument:
        said = f"a value of {self._column} {what}, and would not be read back from delimited text"
        return InvalidArgument(f"{said}; {remedy}store it AS PARQUET")


def _separators(format: Format) -> list[str]:
    return [format.field, format.item, format.key, *_DEEPER]


def _depth(kind: ColumnType) -> int:
    deepest = max((_depth(member) for _, member in kind.members), default=-1)
    return deepest + 1 + (kind.name == "MAP")
