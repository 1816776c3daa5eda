"""Functions that give a value in another form: casts, blobs, JSON, tokens and parts of maps."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from itertools import product
from typing import Any

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions.arithmetic import NUMBERS, converter, fitted
from facetdb.models.wide.cql.expressions.functions import Function, define, generic
from facetdb.models.wide.cql.schema.tables import Column
from facetdb.models.wide.cql.storage import layout
from facetdb.models.wide.cql.types import ASCII, BLOB, COUNTER, DECIMAL, FLOAT, TEXT, Type
from facetdb.models.wide.cql.types.base import Convert, Spelled


def token(partition: Sequence[Column]) -> Function:
    def apply(*values: Any) -> int:
        return layout.token(layout.partition_bytes(partition, values))

    return Function(tuple(column.type for column in partition), types.BIGINT, apply)


def from_json(result: Type) -> Function:
    def apply(text: str) -> Any:
        try:
            parsed = types.parse_json(text)
            return None if parsed is None else result.from_json(parsed)
        except Invalid as error:
            raise ArithmeticError(error) from None

    return Function((TEXT,), result, apply)


@generic("to_json", "tojson")
def _to_json(type: Type) -> Function:
    return Function((type,), TEXT, lambda v: "null" if v is None else type.to_json(v), "total")


@generic("map_keys")
def _map_keys(type: Type) -> Function | None:
    if type.name != "map":
        return None
    result = types.set_of(type.members[0], True)
    return Function((type,), result, lambda pairs: tuple([key for key, _ in pairs]))


@generic("map_values")
def _map_values(type: Type) -> Function | None:
    if type.name != "map":
        return None
    result = types.list_of(type.members[1], True)
    return Function((type,), result, lambda pairs: tuple([value for _, value in pairs]))


def _number_cast(source: Type, target: Type) -> Convert:
    if (source, target) == (FLOAT, DECIMAL):  # By its own digits, not those of the same double.
        return lambda value: fitted(DECIMAL)(Decimal(FLOAT.spell(value)))
    return converter(source, target)


def _text_cast(source: Spelled) -> Convert:
    if source is types.TIMESTAMP:
        return lambda value: source.spell(value).replace(" ", "T")
    return source.spell


def _define_all() -> None:
    for source, target in product(NUMBERS, repeat=2):
        if target not in (source, COUNTER):
            define(f"cast as {target}", Function((source,), target, _number_cast(source, target)))
    for name, type in types.SCALARS.items():
        if type is not BLOB:
            define(f"{name}_as_blob", Function((type,), BLOB, type.encode))
            define(f"blob_as_{name}", Function((BLOB,), type, type.decode))
        for target in ASCII, TEXT:
            if isinstance(type, Spelled) and type not in (BLOB, TEXT, types.DURATION, target):
                define(f"cast as {target}", Function((type,), target, _text_cast(type)))


_define_all()
