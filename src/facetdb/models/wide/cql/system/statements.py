"""The CQL that would create each thing, laid out as Cassandra does, since tools compare it."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from facetdb.core.columns import literal
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.schema import properties, tuning
from facetdb.models.wide.cql.schema.keyspaces import VIRTUAL, Keyspace
from facetdb.models.wide.cql.schema.tables import Column, Dropped, Secondary, Table
from facetdb.models.wide.cql.syntax.tokens import quote


def keyspace(described: Keyspace) -> str:
    if described.name == VIRTUAL:
        return _for_reference("keyspace", str(described), f"VIRTUAL KEYSPACE {described};")
    strategy = described.replication["class"].removeprefix(tuning.LOCATORS)
    replication = _literal({**described.replication, "class": strategy})
    return (
        f"CREATE KEYSPACE {described} WITH replication = {replication}"
        f"  AND durable_writes = {_literal(described.durable_writes)};"
    )


def user_type(owner: Keyspace, label: str) -> str:
    fields = (f"{quote(name)} {type}" for name, type in owner.types[label].items())
    return f"CREATE TYPE {owner}.{quote(label)} {_block(fields)};"


def table(described: Table, internals: bool) -> str:
    """Its internals are its id, and its dropped columns, which are created and dropped again.

    Cassandra gives each DROP a timestamp, after which values would survive it. Here none ever do.
    """
    keys = _names(described.key)  # One may have been renamed to what a dropped column was called.
    dropped = {
        name: each for name, each in described.dropped.items() if internals and name not in keys
    }
    clauses = "\n    AND ".join(_clauses(described, internals))
    text = f"TABLE {described} {_block(_members(described, dropped))} WITH {clauses};"
    if described.keyspace == VIRTUAL:
        return _for_reference("table", str(described), f"VIRTUAL {text}")
    lines = [f"CREATE {text}"]
    for name in dropped:
        lines.append(f"ALTER TABLE {described} DROP {quote(name)};")
        if name in described.by_name:
            lines.append(f"ALTER TABLE {described} ADD {_column(described.by_name[name])};")
    return "\n".join(lines)


def index(owner: Table, described: Secondary) -> str:
    text = f"INDEX {quote(described.entry.name)} ON {owner} ({target(described)})"
    if not described.using:
        return f"CREATE {text};"
    settings = described.entry.options["settings"]
    more = f" WITH OPTIONS = {_literal(settings)}" if settings else ""
    return f"CREATE CUSTOM {text} USING {_literal(described.using)}{more};"


def target(described: Secondary) -> str:
    name = quote(described.column.name)
    return f"{described.part}({name})" if described.part else name


def _members(described: Table, dropped: dict[str, Dropped]) -> list[str]:
    others = sorted(
        (each for each in described.statics + described.regulars if each.name not in dropped),
        key=lambda column: (column.kind != "static", column.type.multicell),
    )
    lines = [*map(_column, [*described.key, *others]), *map(_column, dropped.values())]
    if len(described.key) == 1:
        return [f"{lines[0]} PRIMARY KEY", *lines[1:]]
    partition = ", ".join(map(quote, _names(described.partition)))
    first = f"({partition})" if len(described.partition) > 1 else partition
    return [
        *lines,
        f"PRIMARY KEY ({', '.join([first, *map(quote, _names(described.clustering))])})",
    ]


def _names(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


def _column(column: Column | Dropped) -> str:
    return f"{quote(column.name)} {column.type}{' static' if column.kind == 'static' else ''}"


def _clauses(described: Table, internals: bool) -> Iterator[str]:
    if internals:
        yield f"ID = {uuid.UUID(bytes=described.container.definition['id'])}"
    if described.clustering:
        ways = (
            f"{quote(c.name)} {'DESC' if c.descending else 'ASC'}" for c in described.clustering
        )
        yield f"CLUSTERING ORDER BY ({', '.join(ways)})"
    virtual = described.keyspace == VIRTUAL
    shown = described.options if virtual else properties.in_force(described.options)
    for name, value in shown.items():
        yield f"{name} = {_literal(value)}"


def _block(lines: Iterable[str]) -> str:
    return "(\n    " + ",\n    ".join(lines) + "\n)"


def _literal(value: Any) -> str:
    match value:
        case str():
            return literal(value)
        case dict():
            return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
        case float():
            return types.DOUBLE.to_json(value)
    return str(value).lower()


def _for_reference(kind: str, name: str, text: str) -> str:
    warning = f"{kind.title()} {name} is a virtual {kind} and cannot be recreated with CQL."
    return f"/*\nWarning: {warning}\nStructure, for reference:\n{text}\n*/"
