"""A table or a view as the statement that would create it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from facetdb.core.catalog import Container
from facetdb.core.columns import Column, ColumnType, backticked
from facetdb.models.tables import views
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql.hive import lexer, naming, properties, types


def table(table: HiveTable, location: str | None) -> str:
    definition, container = table.definition, table.container
    comments, buckets, format = definition.comments, definition.buckets, definition.format
    name = naming.spelled((container.namespace, container.name))
    kind = "EXTERNAL TABLE" if definition.external else "TABLE"
    lines = [f"CREATE {kind} {name} {_columns(definition.stored, comments)}"]
    if "" in comments:
        lines.append(f"COMMENT {_literal(comments[''])}")
    if definition.partitioned:
        lines.append(f"PARTITIONED BY {_columns(definition.partitioned, comments)}")
    if buckets is not None:
        keys = ", ".join(
            f"{backticked(key)} {'DESC' if down else 'ASC'}" for key, down in buckets.order
        )
        lines.append(f"CLUSTERED BY ({', '.join(map(backticked, buckets.columns))})")
        lines += [f"SORTED BY ({keys})"] * bool(keys) + [f"INTO {buckets.number} BUCKETS"]
    lines.append(f"ROW FORMAT SERDE '{properties.serde_of(format)}'")
    if options := properties.of_format(format):
        lines.append(f"WITH SERDEPROPERTIES {_properties(options)}")
    reader, writer = properties.classes_of(format)
    lines += "STORED AS", f"  INPUTFORMAT '{reader}'", f"  OUTPUTFORMAT '{writer}'"
    if location is not None:
        lines.append(f"LOCATION {_literal(location)}")
    if own := properties.of_table(definition):
        lines.append(f"TBLPROPERTIES {_properties(own)}")
    return "\n".join(lines)


def view(container: Container) -> str:
    held, name = views.of(container), naming.spelled((container.namespace, container.name))
    lines = [f"CREATE VIEW {name} {_list(backticked(column) for column, _ in held.columns)}"]
    if held.comment:
        lines.append(f"COMMENT {_literal(held.comment)}")
    return "\n".join([*lines, f"AS {held.hive}"])


def _columns(columns: Sequence[Column], comments: Mapping[str, str]) -> str:
    return _list(
        f"{backticked(name)} {_type(kind)}"
        + (f" COMMENT {_literal(comments[name])}" if name in comments else "")
        for name, kind, _ in columns
    )


def _type(kind: ColumnType) -> str:
    """`types.spelled`, with the names of fields in quotes."""
    if kind.name == "STRUCT":
        fields = ", ".join(f"{backticked(name)}: {_type(its)}" for name, its in kind.members)
        return f"STRUCT<{fields}>"
    if kind.members:
        inner = ", ".join(_type(its) for _, its in kind.members)
        return f"{'MAP' if kind.name == 'MAP' else 'ARRAY'}<{inner}>"
    return types.spelled(kind).upper()


def _properties(held: Mapping[str, str]) -> str:
    return _list(f"{_literal(key)} = {_literal(value)}" for key, value in held.items())


def _list(items: Iterable[str]) -> str:
    return "(\n  " + ",\n  ".join(items) + ")"


def _literal(text: str) -> str:
    """With the characters that cannot be seen written as escapes."""
    return re.sub(r"[\x00-\x1f]", lambda found: f"\\{ord(found[0]):03o}", lexer.literal(text))
