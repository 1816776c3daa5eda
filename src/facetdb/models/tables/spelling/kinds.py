"""The reader and the writer of each column type. Those of a nested type are built from its parts.

PostgreSQL has no STRUCT or MAP, so they and the lists that hold them are spelled as JSON.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import tzinfo
from functools import lru_cache, partial
from typing import Any

from facetdb.core.columns import INTEGER_BITS, ColumnType, fold
from facetdb.errors import Unsupported
from facetdb.models.tables.spelling import intervals, jsons, literals, scalars, times
from facetdb.models.tables.spelling.faults import SPACE, malformed, shown

Reader = Callable[[str, tzinfo], Any]
Writer = Callable[[Any, tzinfo], str]

_SCALARS: dict[str, tuple[Reader, Writer]] = {
    "BOOLEAN": (scalars.read_boolean, scalars.write_boolean),
    **{name: (scalars.integer_reader(name), scalars.write_plainly) for name in INTEGER_BITS},
    "FLOAT": (scalars.read_single, scalars.write_single),
    "DOUBLE": (scalars.read_double, scalars.write_double),
    "DECIMAL": (scalars.read_decimal, scalars.write_decimal),
    "NUMERIC": (scalars.read_decimal, scalars.write_decimal),
    "VARCHAR": (scalars.read_text, scalars.write_plainly),
    "CHAR": (scalars.read_text, scalars.write_plainly),
    "JSON": (jsons.read_json, jsons.write_json),
    "JSONB": (jsons.read_jsonb, jsons.write_json),
    "BLOB": (scalars.read_blob, scalars.write_blob),
    "DATE": (times.read_date, times.write_date),
    "TIME": (times.read_time, times.write_time),
    "TIMETZ": (times.read_timetz, times.write_timetz),
    "TIMESTAMP": (times.read_timestamp, times.write_timestamp),
    "TIMESTAMPTZ": (times.read_timestamptz, times.write_timestamptz),
    "INTERVAL": (intervals.read_interval, intervals.write_interval),
    "UUID": (scalars.read_uuid, scalars.write_plainly),
}


def innermost(kind: ColumnType) -> tuple[ColumnType, int]:
    """The type inside every level of LIST, and the number of levels."""
    depth = 0
    while kind.name == "LIST":
        kind, depth = kind.element, depth + 1
    return kind, depth


def is_record(kind: ColumnType) -> bool:
    """Whether it is a STRUCT without names, such as SQL's `(1, 2)`."""
    return kind.name == "STRUCT" and bool(kind.members) and not any(n for n, _ in kind.members)


def is_spelled_as_json(kind: ColumnType) -> bool:
    return innermost(kind)[0].name in ("STRUCT", "MAP") and not is_record(kind)


def members_of(kind: ColumnType, value: Any) -> Iterable[tuple[ColumnType, Any]]:
    """Each member of a STRUCT's value, which is a dict or a tuple, with its type."""
    if isinstance(value, Mapping):
        value = value.values() if is_record(kind) else [value.get(n) for n, _ in kind.members]
    return zip((member for _, member in kind.members), value, strict=False)


def _names(kind: ColumnType) -> list[str]:
    if is_record(kind):
        return [f"f{number + 1}" for number in range(len(kind.members))]
    return [name for name, _ in kind.members]


@lru_cache(maxsize=1024)
def reader(kind: ColumnType) -> Reader:
    """PostgreSQL's input function. The zone serves for a time that names none.

    It checks the range of integers and floats. A precision, scale or length is left to the caller.
    """
    if kind.name in _SCALARS:
        return _SCALARS[kind.name][0]
    if kind.name not in _NESTED_READERS:
        raise Unsupported(f"A value of type {kind} cannot be read from text.")
    return partial(_NESTED_READERS[kind.name], kind)


def _read_list(kind: ColumnType, text: str, zone: tzinfo) -> Any:
    element, depth = innermost(kind)
    if element.name in _NESTED_READERS and text.lstrip(SPACE).startswith("["):
        return _from_json(kind, jsons.parse(text, kind), zone)
    read = reader(element)

    def convert(items: list[Any]) -> list[Any]:
        return [
            None if item is None else read(item, zone) if isinstance(item, str) else convert(item)
            for item in items
        ]

    return convert(literals.split_array(text, kind, depth))


def _read_struct(kind: ColumnType, text: str, zone: tzinfo) -> Any:
    if text.lstrip(SPACE).startswith("{"):
        return _read_object(kind, text, zone)
    fields = literals.split_record(text, kind)
    if len(fields) != len(kind.members):
        raise malformed(text, kind, f"it has {len(fields)} fields, not {len(kind.members)}")
    return _struct(kind, [_from_text(*pair, zone) for pair in members_of(kind, fields)])


def _from_text(kind: ColumnType, text: str | None, zone: tzinfo) -> Any:
    return None if text is None else reader(kind)(text, zone)


def _struct(kind: ColumnType, values: list[Any]) -> Any:
    return tuple(values) if is_record(kind) else dict(zip(_names(kind), values, strict=True))


def _read_object(kind: ColumnType, text: str, zone: tzinfo) -> Any:
    tree = jsons.parse(text, kind)
    if not isinstance(tree, dict):
        raise malformed(text, kind, "write it as a JSON object")
    return _from_json(kind, tree, zone)


_NESTED_READERS = {"LIST": _read_list, "STRUCT": _read_struct, "MAP": _read_object}


def _from_json(kind: ColumnType, node: Any, zone: tzinfo) -> Any:
    if node is None:
        return None
    if kind.name == "LIST" and isinstance(node, list):
        return [_from_json(kind.element, item, zone) for item in node]
    if kind.name == "STRUCT" and isinstance(node, dict):
        return _struct_from_json(kind, node, zone)
    if kind.name == "MAP" and isinstance(node, dict):
        (_, key), (_, value) = kind.members
        if key.name in _NESTED_READERS:
            raise Unsupported(f"A MAP whose keys are {key} cannot be read from text.")
        return {reader(key)(k, zone): _from_json(value, v, zone) for k, v in node.items()}
    if isinstance(node, str) and kind.name not in ("JSON", "JSONB"):
        return reader(kind)(str(node), zone)
    if kind.name in _NESTED_READERS:
        raise malformed(jsons.json_text(node), kind)
    return reader(kind)(jsons.json_text(node), zone)


def _struct_from_json(kind: ColumnType, node: dict[str, Any], zone: tzinfo) -> Any:
    places = {fold(name): place for place, name in enumerate(_names(kind))}
    values: list[Any] = [None] * len(kind.members)
    for name, item in node.items():
        place = places.get(fold(name))
        if place is None:
            raise malformed(jsons.json_text(node), kind, f"the type has no field {shown(name)}")
        values[place] = _from_json(kind.members[place][1], item, zone)
    return _struct(kind, values)


@lru_cache(maxsize=1024)
def writer(kind: ColumnType) -> Writer:
    """PostgreSQL's output function, for values other than None. Timestamps are put in the zone."""
    if kind.name == "DECIMAL" and kind.scale:
        return scalars.scaled_writer(kind.scale)
    if kind.name == "CHAR":
        return scalars.padded_writer(kind.size)
    if is_spelled_as_json(kind):
        return _json_writer(kind)
    if kind.name == "LIST":
        return _array_writer(kind.element)
    if kind.name == "STRUCT":
        return partial(_write_record, kind)
    return _SCALARS[kind.name][1] if kind.name in _SCALARS else scalars.write_plainly


def _array_writer(element: ColumnType) -> Writer:
    write = writer(element)
    bare = element.name == "LIST" or element.name in INTEGER_BITS
    quote: Callable[[str], str] = str if bare else literals.array_element

    def write_array(items: Any, zone: tzinfo) -> str:
        texts = ["NULL" if item is None else quote(write(item, zone)) for item in items]
        return "{" + ",".join(texts) + "}"

    return write_array


def _write_record(kind: ColumnType, value: Any, zone: tzinfo) -> str:
    return literals.join_record(
        None if item is None else writer(member)(item, zone)
        for member, item in members_of(kind, value)
    )


def _json_writer(kind: ColumnType) -> Writer:
    """Follows the type, since a value alone does not tell JSON from text, or FLOAT from DOUBLE."""
    parts = [_json_writer(member) for _, member in kind.members]
    keys = [jsons.json_text(name) for name in _names(kind)]

    def write_list(items: Any, zone: tzinfo) -> str:
        return "[" + ",".join([parts[0](item, zone) for item in items]) + "]"

    def write_struct(value: Any, zone: tzinfo) -> str:
        fields = zip(keys, parts, members_of(kind, value), strict=False)
        return "{" + ",".join([f"{k}:{write(v, zone)}" for k, write, (_, v) in fields]) + "}"

    def write_map(value: Any, zone: tzinfo) -> str:
        pairs = value.items() if isinstance(value, Mapping) else value
        texts = [f"{jsons.key_text(k, zone)}:{parts[1](v, zone)}" for k, v in pairs]
        return "{" + ",".join(texts) + "}"

    def write_single(value: Any, zone: tzinfo) -> str:
        return jsons.json_text(float(scalars.write_single(value, zone)))

    writers: dict[str, Writer] = {
        "LIST": write_list,
        "STRUCT": write_struct,
        "MAP": write_map,
        "FLOAT": write_single,
        "JSON": jsons.write_json,
        "JSONB": jsons.write_json,
    }
    write = writers.get(kind.name, jsons.json_text)
    return lambda value, zone: "null" if value is None else write(value, zone)
