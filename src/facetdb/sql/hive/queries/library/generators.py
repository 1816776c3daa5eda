"""The functions that make rows. Each is a list, which DuckDB unnests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from facetdb.core.columns import INTEGER, VARCHAR, ColumnType, list_of, struct_of
from facetdb.errors import QueryError
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library import documents
from facetdb.sql.hive.queries.library.collections import elements, packed
from facetdb.sql.hive.queries.library.table import MANY, apply, check_count, known
from facetdb.sql.hive.queries.values import NULL, Value, call, constant, macro, mismatch, variable

_NEVER_EMPTY = macro("never_empty", 1, "CASE WHEN len(a) > 0 THEN a ELSE [NULL] END")


class Generated(NamedTuple):
    rows: Value
    is_spread: bool = True
    """Whether the fields of each element are the columns, and not the element itself."""
    is_outer: bool = False

    @property
    def element(self) -> ColumnType:
        return self.rows.type.element

    def unnested(self, outer: bool) -> str:
        sql = self.rows.sql
        return f"unnest({call(_NEVER_EMPTY, sql) if outer or self.is_outer else sql})"

    def columns(self, element: str) -> list[Value]:
        if not self.is_spread:
            return [Value(element, self.element, "col")]
        return [Value(casts.field(element, name), its, name) for name, its in self.element.members]


def generated(name: str, given: Sequence[Value]) -> Generated:
    build, least, most = GENERATORS[name.removesuffix("_outer")]
    check_count(name, len(given), least, most)
    return build(*given)._replace(is_outer=name.endswith("_outer"))


def _explode(value: Value) -> Generated:
    if value.type.name == "MAP":
        return Generated(apply("map_entries", value))
    elements(value, "explode")
    return Generated(value, is_spread=False)


def _posexplode(value: Value) -> Generated:
    plain, each = _explode(value), variable(value.sql)
    columns = [Value(f"TRY_CAST({each}_at - 1 AS INTEGER)", INTEGER, "pos"), *plain.columns(each)]
    row = packed([column.name for column in columns], columns)
    sql = f"list_transform({plain.rows.sql}, lambda {each}, {each}_at: {row.sql})"
    return Generated(Value(sql, list_of(row.type)))


def _inline(value: Value) -> Generated:
    if elements(value, "inline").name != "STRUCT":
        raise mismatch("inline", value)
    return Generated(value)


def _stack(count: Value, *given: Value) -> Generated:
    if type(height := known(count, "the number of rows")) is not int or not 0 < height <= MANY:
        raise QueryError(f"stack makes from 1 to {MANY:,} rows").coded("22023")
    width = -(-len(given) // height)
    cells = [*given, *[NULL] * (width * height - len(given))]
    columns = [casts.unified(cells[at::width], "stack", texts=False) for at in range(width)]
    names = [f"col{at}" for at in range(width)]
    rows = ", ".join(packed(names, row).sql for row in zip(*columns, strict=True))
    kind = struct_of({name: column[0].type for name, column in zip(names, columns, strict=True)})
    return Generated(Value(f"list_value({rows})", list_of(kind)))


def _one_row(values: list[Value]) -> Generated:
    return Generated(apply("array", packed([f"c{at}" for at in range(len(values))], values)))


def _json_tuple(text: Value, *keys: Value) -> Generated:
    text = casts.implicitly(text, VARCHAR, "json_tuple")
    return _one_row([documents.json_part(text, [str(known(key, "a key"))]) for key in keys])


def _parse_url_tuple(url: Value, *parts: Value) -> Generated:
    steps = (str(known(part, "a part of a URL")).split(":", 1) for part in parts)
    return _one_row([apply("parse_url", url, *map(constant, each)) for each in steps])


GENERATORS: dict[str, tuple[Callable[..., Generated], int, int]] = {
    "explode": (_explode, 1, 1),
    "posexplode": (_posexplode, 1, 1),
    "inline": (_inline, 1, 1),
    "stack": (_stack, 2, MANY),
    "json_tuple": (_json_tuple, 2, MANY),
    "parse_url_tuple": (_parse_url_tuple, 2, MANY),
}
