"""The first pass over a file: what each column holds, from its first row to its last."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import time
from decimal import Decimal
from itertools import chain, repeat
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.columnar.kinds import kind_of, sole_kind
from facetdb.transfer import spelling
from facetdb.transfer.batches import Cells, Reader
from facetdb.transfer.files import show
from facetdb.transfer.options import Reading
from facetdb.transfer.spelling import MONEY_PLACES, matches
from facetdb.transfer.text import plain_text

MAX_MEMBERS, MAX_DEPTH = 200, 16
"""Objects with more names than this, or nested deeper, go into a table as JSON text."""

NUMBERS = {"integer", "fixed", "float", "nonfinite"}
MOMENTS = {"date", "timestamp", "timestamptz"}

_RENAMED = {"decimal": "fixed", "objectid": "text", "other": "text"}
_FINER_THAN_MONEY = rf"\.\d{{{MONEY_PLACES}}}0*[1-9]"
_FINER_THAN_MILLISECONDS = r"\.\d\d\d0*[1-9]"


class Sighting(NamedTuple):
    reader: Reader
    line: int
    value: Any

    def __str__(self) -> str:
        return f"{self.reader.file.place(self.line)} has {show(self.value)}"


Locate = Callable[[pa.BooleanArray], Sighting]
"""Finds the first cell that a mask selects."""


class Profile:
    """What was seen in one column, or in one place within nested values."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """The values of each kind; see `spelling.KINDS`. Nulls are not counted."""
        self.first: dict[str, Sighting] = {}
        """The first value of each kind, and the first to show each of these traits:

        "huge" (an integer beyond 64 bits), "long" (a double would lose digits), "fine" (a time
        finer than milliseconds), "measured" (more decimal places than money has), "thousands"
        (like 1.234 in a file with semicolons), and "point" (any other number with a point in such
        a file).
        """
        self.whole_digits = self.scale = 0
        self.bare = False
        """Whether some cell has no quotes."""
        self.quoted = True
        """Whether every cell has quotes that it could have done without."""
        self.members: dict[str, Profile] = {}
        """The fields of objects; and the elements of lists, under the empty name."""

    def add_cells(self, batch: Cells, position: int, reading: Reading, amounts: bool) -> None:
        """Say `amounts` if the user has asked for numbers; see `spelling.undressed`."""
        cells, quoted, lines = batch.columns[position], batch.quoted[position], batch.lines
        filled = pc.not_equal(cells, "")
        if filled.true_count < len(cells):
            cells, quoted, lines = (each.filter(filled) for each in (cells, quoted, lines))
        if not len(cells):
            return
        self.bare |= quoted.false_count > 0
        self.quoted = self.quoted and not self.bare and not _with(cells, ",").true_count

        def locate(mask: pa.BooleanArray) -> Sighting:
            at = pc.index(mask, True).as_py()
            return Sighting(batch.reader, lines[at].as_py(), cells[at].as_py())

        bare = spelling.undressed(cells) if amounts else cells
        standard = spelling.standard_numbers(bare, reading.decimal)
        found = dict(spelling.classify(standard))
        unread = ["local date"]
        if reading.date_format and not self.counts["text"]:
            unread += ["text", "dressed"]
        if masks := [found[kind] for kind in unread if kind in found]:
            for mask in masks:
                dates = spelling.standard_dates(standard.filter(mask), reading.date_format)
                standard = pc.replace_with_mask(standard, mask, dates)
            found = dict(spelling.classify(standard))
        for kind, mask in found.items():
            self._add_kind(kind, standard, mask, locate)
        if batch.reader.delimiter == ";" and reading.decimal is None and "fixed" in found:
            doubtful = matches(cells, spelling.THOUSANDS_OR_FRACTION)
            self._mark("thousands", doubtful, locate)
            self._mark("point", pc.and_not(found["fixed"], doubtful), locate)

    def add_values(
        self, reader: Reader, values: Sequence[Any], lines: Sequence[int], depth: int = 0
    ) -> None:
        self.quoted = False
        groups: dict[str, tuple[Any, Any]] = {}
        if sole := sole_kind(values):
            groups[sole] = values, lines
        else:
            for value, line in zip(values, lines, strict=True):
                group = groups.setdefault(kind_of(value), ([], []))
                group[0].append(value)
                group[1].append(line)
        groups.pop("null", None)
        for kind, (found, at) in groups.items():
            if kind in ("object", "list") and depth >= MAX_DEPTH:
                kind = "text"
            if kind in ("integer", "decimal", "float"):
                self._add_numbers(reader, kind, found, at)
                continue
            kind = _RENAMED.get(kind, kind)
            self.counts[kind] += len(found)
            self.first.setdefault(kind, Sighting(reader, at[0], found[0]))
            if kind.startswith("timestamp") and "fine" not in self.first:
                for value, line in zip(found, at, strict=True):
                    if value.microsecond % 1000:
                        self.first.setdefault("fine", Sighting(reader, line, value))
            if kind == "list":
                owners = list(chain.from_iterable(map(repeat, at, map(len, found))))
                element = self.members.setdefault("", Profile())
                element.add_values(reader, list(chain.from_iterable(found)), owners, depth + 1)
            elif kind == "object":
                self._add_fields(reader, found, at, depth + 1)

    def _add_fields(
        self, reader: Reader, objects: Sequence[Any], lines: Sequence[int], depth: int
    ) -> None:
        for name in dict.fromkeys(chain.from_iterable(objects)):
            if len(self.members) > MAX_MEMBERS:
                return
            values = [fields.get(name) for fields in objects]
            self.members.setdefault(plain_text(name), Profile()).add_values(
                reader, values, lines, depth
            )

    def _add_numbers(
        self, reader: Reader, kind: str, numbers: Sequence[Any], lines: Sequence[int]
    ) -> None:
        def locate(mask: pa.BooleanArray) -> Sighting:
            at = pc.index(mask, True).as_py()
            return Sighting(reader, lines[at], numbers[at])

        spell = int.__repr__ if kind == "integer" else str
        cells = pa.array(list(map(spell, numbers)))
        finite = matches(cells, spelling.NUMBER)
        self._add_kind(_RENAMED.get(kind, kind), cells, finite, locate)
        self._add_kind("nonfinite", cells, pc.invert(finite), locate)

    def _add_kind(self, kind: str, cells: pa.Array, mask: pa.BooleanArray, locate: Locate) -> None:
        if not mask.true_count:
            return
        chosen = cells.filter(mask)

        def among(test: Callable[[str], bool], suspects: pa.Array) -> pa.BooleanArray:
            guilty = [text for text in pc.unique(suspects).to_pylist() if test(text)]
            return pc.is_in(cells, pa.array(guilty, pa.string()))

        if kind in (*MOMENTS, "time"):
            impossible = among(_bad_time if kind == "time" else _bad_moment, chosen)
            self._add_kind("text", cells, impossible, locate)
            mask = pc.and_not(mask, impossible)
            if kind != "date":
                fine = pc.match_substring_regex(cells, _FINER_THAN_MILLISECONDS)
                self._mark("fine", pc.and_(mask, fine), locate)
        elif kind in ("integer", "fixed", "float"):
            long = self._measure(chosen)
            if len(long) and kind == "integer" and "huge" not in self.first:
                self._mark("huge", among(_beyond_64_bits, long), locate)
            if len(long) and "long" not in self.first:
                self._mark("long", among(lambda n: not spelling.double_keeps(n), long), locate)
            if self.scale > MONEY_PLACES and "measured" not in self.first:
                measured = pc.match_substring_regex(cells, _FINER_THAN_MONEY)
                self._mark("measured", pc.and_(mask, measured), locate)
        if mask.true_count:
            self.counts[kind] += mask.true_count
            self._mark(kind, mask, locate)

    def _measure(self, numbers: pa.Array) -> pa.Array:
        """Note the numbers' digits, and return those that a double might not keep."""
        scientific = pc.or_(_with(numbers, "e"), _with(numbers, "E"))
        for number in map(Decimal, pc.unique(numbers.filter(scientific)).to_pylist()):
            self.whole_digits = max(self.whole_digits, number.adjusted() + 1 if number else 0)
            self.scale = max(self.scale, -int(number.as_tuple().exponent))
        plain = pc.utf8_ltrim(numbers.filter(pc.invert(scientific)), "+-0")
        if len(plain):
            length, point = pc.binary_length(plain), pc.find_substring(plain, ".")
            whole = pc.if_else(pc.less(point, 0), length, point)
            self.whole_digits = max(self.whole_digits, pc.max(whole).as_py())
            self.scale = max(self.scale, pc.max(pc.subtract(length, whole)).as_py() - 1)
        long = pc.greater(pc.binary_length(numbers), spelling.SAFE_DIGITS)
        return numbers.filter(pc.or_(long, scientific))

    def _mark(self, trait: str, mask: pa.BooleanArray, locate: Locate) -> None:
        if trait not in self.first and mask.true_count:
            self.first[trait] = locate(mask)


def _with(cells: pa.Array, text: str) -> pa.BooleanArray:
    return pc.match_substring(cells, text)


def _beyond_64_bits(text: str) -> bool:
    return len(text) > 20 or not -(1 << 63) <= int(text) < 1 << 63


def _bad_moment(text: str) -> bool:
    try:
        spelling.moment_of(text)
    except ValueError:
        return True
    return False


def _bad_time(text: str) -> bool:
    try:
        spelling.check_fraction(text)
        time.fromisoformat(text)
    except ValueError:
        return True
    return False
