"""SHOW and DESCRIBE, with the columns that Spark gives them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from facetdb.core import catalog, records
from facetdb.core.access import SELECT
from facetdb.core.catalog import MAIN, Container
from facetdb.core.columns import BOOLEAN, VARCHAR, Column
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import table as plain_tables
from facetdb.models.tables import views
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import lifecycle, partitions, places
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql import names
from facetdb.sql.context import LOCATIONS, Context
from facetdb.sql.hive import creating, naming, properties, queries, spelling, steering, types
from facetdb.sql.hive.syntax.controls import Report
from facetdb.sql.reply import Reply
from facetdb.sql.result import Row
from facetdb.sql.warehouse import guards

_Rows = Callable[[Context, Report], Iterable[Row]]
_DESCRIBED = "col_name", "data_type", "comment"
_MAX_PATTERN = 1000


class _Kind(NamedTuple):
    columns: Sequence[Column]
    rows: _Rows


REPORTS: dict[str, _Kind] = {}


def report(context: Context, statement: Report) -> Reply:
    columns, rows = REPORTS[statement.kind]
    found = list(rows(context, statement))
    return Reply("SELECT", len(found), columns, found)


def _report(kind: str, *headings: str) -> Callable[[_Rows], _Rows]:
    def register(rows: _Rows) -> _Rows:
        columns = [Column(name, BOOLEAN if name == "isTemporary" else VARCHAR) for name in headings]
        REPORTS[kind] = _Kind(columns, rows)
        return rows

    return register


@_report("DATABASES", "namespace")
def _databases(context: Context, statement: Report) -> Iterable[Row]:
    listed = (each.namespace for each in catalog.containers(context.txn))
    found = {naming.shown(each) for each in (MAIN, *listed) if each not in catalog.SHARED}
    return [(name,) for name in _like(sorted(found), statement.text)]


@_report("TABLES", "namespace", "tableName", "isTemporary")
@_report("VIEWS", "namespace", "viewName", "isTemporary")
def _tables(context: Context, statement: Report) -> Iterable[Row]:
    txn, namespace = context.txn, naming.database(context, statement.name[0])
    found = [(c, c.name) for c in catalog.containers(txn) if c.model == views.MODEL]
    if statement.kind == "TABLES":
        found += [(source.container, source.name) for source in records.sources(txn)]
    own = sorted(name for each, name in found if each.namespace.casefold() == namespace.casefold())
    return [(naming.shown(namespace), name, False) for name in _like(own, statement.text)]


@_report("FUNCTIONS", "function")
def _functions(context: Context, statement: Report) -> Iterable[Row]:
    from facetdb.sql import udfs

    known = {*queries.functions(), *udfs.registered(context.txn.store)}
    return [(name,) for name in _like(sorted(known), statement.text)]


@_report("SETTINGS", "key", "value")
def _settings(context: Context, statement: Report) -> Iterable[Row]:
    held, name = steering.settings(context), statement.text
    return sorted(held.items()) if name is None else [(name, held.get(name, "<undefined>"))]


@_report("COLUMNS", "col_name")
def _column_names(context: Context, statement: Report) -> Iterable[Row]:
    listed = [column.name for column in _columns(context, statement)]
    return [(name,) for name in _like(listed, statement.text)]


@_report("PARTITIONS", "partition")
def _partitions(context: Context, statement: Report) -> Iterable[Row]:
    table = naming.table(context, statement.name, SELECT)
    if not (columns := table.definition.partitioned):
        raise QueryError(f"{table} is not partitioned").coded("42809")
    found = naming.matching(context, table, statement.spec, table.partitions(context.txn))
    return sorted((partitions.name(columns, each.texts),) for each in found)


@_report("TBLPROPERTIES", "key", "value")
def _properties(context: Context, statement: Report) -> Iterable[Row]:
    table, key = naming.table(context, statement.name, SELECT), statement.text
    held = properties.of_table(table.definition)
    if key is not None and key not in held:
        raise NotFound(f"{table} has no property {key}").coded("42704")
    return held.items() if key is None else [(key, held[key])]


@_report("CREATE TABLE", "createtab_stmt")
def _creation(context: Context, statement: Report) -> Iterable[Row]:
    container = names.find(context, statement.name, SELECT)
    if container is None or container.model != views.MODEL:
        table = naming.table(context, statement.name, SELECT)
        location = None if table.definition.placed else _url(context, table.definition.location)
        return [(spelling.table(table, location),)]
    if views.of(container).hive is None:
        raise Unsupported(f"{container} is not kept in HiveQL; see pg_get_viewdef, in SQL")
    return [(spelling.view(container),)]


@_report("QUERY", *_DESCRIBED)
def _query(context: Context, statement: Report) -> Iterable[Row]:
    query = queries.compiled(context, statement.text or "", empty=True)
    return _described(creating.selected(context, query), {})


@_report("TABLE", *_DESCRIBED)
@_report("FORMATTED", *_DESCRIBED)
def _table(context: Context, statement: Report) -> Iterator[Row]:
    container, columns = names.find(context, statement.name, SELECT), _columns(context, statement)
    comments = _comments(container)
    if statement.text is not None:
        columns = [each for each in columns if each.name.casefold() == statement.text.casefold()]
        if not columns:
            said = f"{statement.name[1]} has no column named {statement.text}"
            raise NotFound(said).coded("42703")
    yield from _described(columns, comments)
    if container is None or statement.text is not None:
        return
    details = {"Database": naming.shown(container.namespace), "Table": container.name}
    details["Comment"] = comments.get("", "")
    if container.model == definitions.MODEL or statement.spec:
        table = naming.table(context, statement.name, SELECT)
        if table.definition.partitioned:
            yield from [("# Partition Information", "", ""), ("# col_name", *_DESCRIBED[1:])]
            yield from _described(table.definition.partitioned, comments)
        details |= _details(context, table, statement)
    elif container.model == views.MODEL:
        view = views.of(container)
        details |= {"Type": "VIEW", "View Text": view.hive or view.query}
    else:
        details["Type"] = catalog.noun(container.model).removeprefix("a ").upper()
    if statement.kind == "FORMATTED":
        yield from [("", "", ""), ("# Detailed Table Information", "", "")]
        yield from ((name, said, "") for name, said in details.items() if said)


@_report("DATABASE", "info_name", "info_value")
def _database(context: Context, statement: Report) -> Iterable[Row]:
    namespace = naming.database(context, statement.name[0])
    comment, own = creating.remarks(context.txn, namespace)
    location = lifecycle.location_of(context.txn, namespace)
    return [
        ("Namespace Name", naming.shown(namespace)),
        ("Comment", comment),
        ("Location", (location and _url(context, location)) or ""),
        ("Properties", _listed(own)),
    ]


def _details(context: Context, table: HiveTable, statement: Report) -> dict[str, str]:
    definition, folder = table.definition, table.definition.location
    if statement.spec:
        naming.whole(context, table, statement.spec)
        found = naming.matching(context, table, statement.spec, table.partitions(context.txn))
        if not found:
            raise naming.no_partition(context, table, statement.spec)
        folder = found[0].folder
    details = {"Type": "EXTERNAL" if definition.external else "MANAGED"}
    if (buckets := definition.buckets) is not None:
        details["Num Buckets"] = str(buckets.number)
        details["Bucket Columns"] = f"[{', '.join(buckets.columns)}]"
        details["Sort Columns"] = f"[{', '.join(name for name, _ in buckets.order)}]"
    reader, writer = properties.classes_of(definition.format)
    return details | {
        "Table Properties": _listed(properties.of_table(definition)),
        "Location": _url(context, folder) or "",
        "Serde Library": properties.serde_of(definition.format),
        "InputFormat": reader,
        "OutputFormat": writer,
        "Storage Properties": _listed(properties.of_format(definition.format)),
    }


def _columns(context: Context, statement: Report) -> Sequence[Column]:
    container = names.find(context, statement.name, SELECT)
    if container is not None and container.model == definitions.MODEL:
        return tables.of(container).columns
    return creating.selected(context, f"FROM {names.spelled(statement.name)}")


def _comments(container: Container | None) -> Mapping[str, str]:
    model = container and container.model
    if container is not None and model == plain_tables.MODEL:
        held = plain_tables.of(container).definition
        return {"": held.comment or "", **{f.name: f.comment for f in held.fields if f.comment}}
    if container is not None and model == views.MODEL:
        return {"": views.of(container).comment or ""}
    return definitions.of(container).comments if container and model == definitions.MODEL else {}


def _described(columns: Sequence[Column], comments: Mapping[str, str]) -> list[Row]:
    return [(name, types.spelled(kind), comments.get(name)) for name, kind, _ in columns]


def _url(context: Context, location: str) -> str | None:
    """Only for whoever may name it."""
    return places.url(context.txn.store, location) if guards.allows(context, LOCATIONS) else None


def _listed(held: Mapping[str, str]) -> str:
    return f"[{', '.join(f'{key}={value}' for key, value in held.items())}]" if held else ""


def _like(listed: Iterable[str], pattern: str | None) -> list[str]:
    """In Hive's patterns `*` or `%` is any text, and `|` lies between choices."""
    if pattern is None:
        return list(listed)
    if len(pattern) > _MAX_PATTERN:
        raise QueryError(f"a pattern has {_MAX_PATTERN:,} characters at most").coded("54000")
    plain = re.sub(r"[?[]", r"[\g<0>]", pattern.casefold().replace("%", "*"))
    plain = plain.replace(".", "?")  # Hive and Spark take `page.*` as a regular expression.
    choices = [each.strip() for each in plain.split("|")]
    return [name for name in listed if any(fnmatchcase(name.casefold(), c) for c in choices)]
