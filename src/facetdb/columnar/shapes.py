"""From a census to column types.

- Values of one kind give that kind's type. Objects become STRUCTs and lists LISTs.
- Mixed numbers widen to a type that holds them all: DOUBLE, or else DECIMAL.
- Any other mixture is a STRUCT with a member for each kind (`v.number`, `v.text`), so that using
  it as one kind is an error and not a guess.
- Fields beyond the commonest 200 of an object, and names that repeat a commoner one but for case,
  are JSON text in a field named `_rest`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from facetdb.columnar.census import MAX_FIELDS, Census
from facetdb.columnar.kinds import NUMBERS
from facetdb.core import columns
from facetdb.core.columns import MAX_PRECISION, Column, ColumnType, fold
from facetdb.core.records import Rows, Source

REST = "_rest"
MAX_COLUMNS = 2000
"""About the most columns, nested ones included, that one source is given."""

_NARROW_DECIMAL = 18
_SCALARS = {
    "boolean": columns.BOOLEAN,
    "integer": columns.BIGINT,
    "float": columns.DOUBLE,
    "text": columns.VARCHAR,
    "objectid": columns.VARCHAR,
    "binary": columns.BLOB,
    "timestamp": columns.TIMESTAMP,
    "timestamptz": columns.TIMESTAMPTZ,
    "date": columns.DATE,
    "time": columns.TIME,
    "uuid": columns.UUID,
    "other": columns.VARCHAR,
}
_ORDER = [*NUMBERS, *(kind for kind in _SCALARS if kind not in NUMBERS), "object", "list"]


class Shape(NamedTuple):
    """A column's type, and how values become it."""

    kind: str
    """A kind of value; or "declared", "mixed", "rest", or "spelled" for decimals kept as text.

    A NUMERIC column is "decimal", or "overflow" if no DECIMAL holds all of its values.
    """
    type: ColumnType
    parts: tuple[tuple[str, Shape], ...] = ()
    """The fields of an object, the members of a mixture, or the unnamed element of a list."""

    def find(self, path: Sequence[str]) -> tuple[tuple[str, ...], Shape] | None:
        """The nested field that SQL means by these names, and the names as they are stored."""
        shape, stored = self, []
        for step in path:
            matches = [part for part in shape.parts if fold(part[0]) == fold(step)]
            if shape.kind != "object" or not matches:
                return None
            stored.append(matches[0][0])
            shape = matches[0][1]
        return tuple(stored), shape

    @classmethod
    def load(cls, stored: Any) -> Shape:
        kind, column_type, parts = stored
        return cls(kind, ColumnType.load(column_type), tuple((n, cls.load(p)) for n, p in parts))


_NULL = Shape("null", columns.VARCHAR)
_REST = Shape("rest", columns.VARCHAR)


def declared(declarations: Sequence[Column]) -> Shape:
    return _compound("object", {c.name: Shape("declared", c.type) for c in declarations})


def has_inferred_types(source: Source) -> bool:
    return source.schemaless or any(each.type == columns.NUMERIC for each in source.columns)


def take_census(source: Source, rows: Rows) -> Census:
    """Of the fields whose types depend on their values."""
    census = Census()
    if source.schemaless:
        census.add(*rows)
    elif free := [each.name for each in source.columns if each.type == columns.NUMERIC]:
        census.add(rows.keys, [{name: record[name] for name in free} for record in rows.records])
    return census


def record_shape(source: Source, census: Census) -> Shape:
    """The columns of a source, as the parts of an object."""
    fixed = dict(declared(source.columns).parts)
    for name in [name for name, part in fixed.items() if part.type == columns.NUMERIC]:
        widest = _common_number(census.fields.get(name, Census()), ["decimal"])
        fixed[name] = widest or Shape("overflow", columns.decimal(MAX_PRECISION, 0))
    if not source.schemaless:
        return _compound("object", fixed)
    inferred = _fields(census, MAX_COLUMNS, fixed)
    identity = {name: _NULL for name in source.identity if name not in fixed}
    return reduce(_with_blank, source.blanks, _compound("object", fixed | identity | inferred))


def of_columns(columns: Mapping[str, Sequence[Any]]) -> Shape:
    """The types of whole columns of values, in their order."""
    parts = {}
    for name, values in columns.items():
        census = Census()
        census.add([b""] * len(values), values, depth=1)
        parts[name] = _infer(census, MAX_COLUMNS // len(columns))
    return _compound("object", parts)


def spellings_settled(certain: Census, possible: Census) -> bool:
    """Whether bounds on the counts suffice to tell the commonest of names that differ in case."""
    rivals = defaultdict(list)
    for name in possible.commonest(possible.fields, len(possible.fields)):
        if possible.fields[name].facts:
            rivals[fold(name)].append(name)
    least = {name: certain.fields.get(name, Census()) for name in possible.fields}
    for winner, *losers in rivals.values():
        exact = all(least[n].count == possible.fields[n].count for n in (winner, *losers))
        if losers and not exact and least[winner].count <= possible.fields[losers[0]].count:
            return False
    nested = [(least[name], field) for name, field in possible.fields.items()]
    nested += [(certain.element or Census(), possible.element)] if possible.element else []
    return all(spellings_settled(*pair) for pair in nested if pair[1].fields or pair[1].element)


def castable(old: Shape, new: Shape) -> bool:
    """Whether SQL's CAST turns columns built as `old` into what `new` would have built."""
    if old == new or old.kind == "null":
        return True
    if old.kind == "integer":
        return new.kind in ("float", "decimal")
    if old.kind != new.kind:
        return False
    if old.kind == "decimal":
        return new.type.scale >= old.type.scale and _whole_digits(new) >= _whole_digits(old)
    before, after = dict(old.parts), dict(new.parts)
    if not before or (_REST in before.values() and before.keys() != after.keys()):
        return False
    return all(name in after and castable(part, after[name]) for name, part in before.items())


def _with_blank(shape: Shape, path: Sequence[str]) -> Shape:
    """With a column of NULL at a path, in each object that lies there."""
    parts = dict(shape.parts)
    if shape.kind == "list":
        element = _with_blank(parts[""], path)
        return Shape("list", columns.list_of(element.type), (("", element),))
    if shape.kind == "mixed":
        return _compound("mixed", {name: _with_blank(part, path) for name, part in parts.items()})
    if shape.kind != "object":
        return shape
    name = next((each for each in parts if each.casefold() == path[0]), path[0])
    if len(path) == 1:
        parts.setdefault(name, _NULL)
    elif name in parts:
        parts[name] = _with_blank(parts[name], path[1:])
    return _compound("object", parts)


def _infer(census: Census, room: int) -> Shape:
    kinds = [kind for kind in _ORDER if (kind, 0) in census.facts]
    numbers = [kind for kind in kinds if kind in NUMBERS]
    members: dict[str, Shape] = {}
    if numbers and (common := _common_number(census, numbers)) is not None:
        members["number"] = common
        kinds = kinds[len(numbers) :]
    for kind in kinds:
        if kind == "object":
            members[kind] = _compound(kind, _fields(census, room, {}) or {REST: _REST})
        elif kind == "list":
            element = _infer(census.element or Census(), room)
            members[kind] = Shape(kind, columns.list_of(element.type), (("", element),))
        elif kind == "decimal":
            members[kind] = Shape("spelled", columns.VARCHAR)
        else:
            members[kind] = Shape(kind, _SCALARS[kind])
    if len(members) > 1 or "decimal" in members:
        return _compound("mixed", members)
    return next(iter(members.values()), _NULL)


def _common_number(census: Census, kinds: list[str]) -> Shape | None:
    if kinds == ["integer"]:
        return Shape("integer", columns.BIGINT)
    if "decimal" not in kinds and ("beyond float", 0) not in census.facts:
        return Shape("float", columns.DOUBLE)
    scale = census.largest("scale")
    precision = census.largest("digits") + scale
    if precision > MAX_PRECISION or ("beyond decimal", 0) in census.facts:
        return None
    # DuckDB is much quicker with 18 digits, but its products overflow when those are nearly full.
    size = _NARROW_DECIMAL if precision <= _NARROW_DECIMAL // 2 else MAX_PRECISION
    return Shape("decimal", columns.decimal(size, scale))


def _fields(census: Census, room: int, fixed: dict[str, Shape]) -> dict[str, Shape]:
    present = [name for name, field in census.fields.items() if field.facts and name not in fixed]
    taken = {"", REST, *map(fold, fixed)}
    chosen: set[str] = set()
    for name in census.commonest(present, len(present)):
        if fold(name) not in taken and "\0" not in name and len(chosen) < min(MAX_FIELDS, room):
            taken.add(fold(name))
            chosen.add(name)
    needs = {name: _columns_wanted(census.fields[name]) for name in present if name in chosen}
    total = sum(needs.values())
    fields = {name: _infer(census.fields[name], room * needs[name] // total) for name in needs}
    if census.closed or len(chosen) < len(present):
        fields[REST] = _REST
    return fields


def _columns_wanted(census: Census) -> int:
    nested = [*census.fields.values(), *([census.element] if census.element else [])]
    return max(1, sum(map(_columns_wanted, nested)))


def _compound(kind: str, parts: dict[str, Shape]) -> Shape:
    struct = columns.struct_of({name: part.type for name, part in parts.items()})
    return Shape(kind, struct, tuple(parts.items()))


def _whole_digits(shape: Shape) -> int:
    return shape.type.size - shape.type.scale
