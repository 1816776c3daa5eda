"""SHOW, DESCRIBE and EXPLAIN."""

from __future__ import annotations

from facetdb.core import catalog, records
from facetdb.core.columns import VARCHAR, Column
from facetdb.errors import Unsupported
from facetdb.models.tables import table as tables
from facetdb.models.tables import views
from facetdb.sql import names, point
from facetdb.sql.context import Context
from facetdb.sql.dml import inserts, selection, targets, updates
from facetdb.sql.reply import Reply
from facetdb.sql.result import Row
from facetdb.sql.settings import SETTINGS
from facetdb.sql.syntax.changes import Change, Delete, Insert, Update
from facetdb.sql.syntax.common import HIVE, Explain, Statement
from facetdb.sql.syntax.controls import Show
from facetdb.sql.syntax.definitions import CreateTableAs
from facetdb.sql.syntax.selects import Describe, Select

_DESCRIBED = ("column_name", "column_type", "null", "key", "default")
EXPLAINED = ("table", "path", "detail")


def show(context: Context, statement: Show) -> Reply:
    name = statement.name
    if name == "tables":
        found = [(s.container, s.name) for s in records.sources(context.txn)]
        found += [(c, c.name) for c in catalog.containers(context.txn) if c.model == views.MODEL]
        rows: list[Row] = [(container.namespace, own, container.model) for container, own in found]
        return _report("SHOW", ("namespace", "name", "model"), rows)
    if name == "all":
        rows = [(each.name, context.setting(key)) for key, each in SETTINGS.items()]
        return _report("SHOW", ("name", "setting"), rows)
    heading = SETTINGS[name].name if name in SETTINGS else name
    return _report("SHOW", (heading,), [(context.setting(name),)])


def describe(context: Context, statement: Describe) -> Reply:
    source, rows = names.source(context, statement.table), list[Row]()
    if source is None:
        context.take_time()
        from facetdb.sql import evaluation

        listed = evaluation.columns_of(context, f"FROM {names.spelled(statement.table)}", {})
        rows = [(column.name, str(column.type), "YES", None, None) for column in listed]
        return _report("SELECT", _DESCRIBED, rows)
    required = {*source.identity, *(each.name for each in source.columns if not each.nullable)}
    fields = source.fields if isinstance(source, tables.Table) else ()
    defaults = {field.name: field.default for field in fields}
    for name, shape in context.planner.shape(context.txn, source).parts:
        nullable, key = (
            "NO" if name in required else "YES",
            "PRI" if name in source.identity else None,
        )
        rows.append((name, str(shape.type), nullable, key, defaults.get(name)))
    return _report("SELECT", _DESCRIBED, rows)


def explain(context: Context, asked: Explain) -> Reply:
    """One row for each table that the statement would read. Nothing is written."""
    context.require_local("EXPLAIN")
    statement = asked.statement
    if statement.dialect != HIVE:
        return _report("EXPLAIN", EXPLAINED, _accesses(context, statement))
    context.take_time()
    from facetdb.sql.hive import previewing

    if not (plain := previewing.plain(context, statement)):
        raise Unsupported(f"EXPLAIN {statement.tag} is not supported")
    rows = {row for each in plain for row in _accesses(context, each)}
    return _report("EXPLAIN", EXPLAINED, sorted(rows))


def _accesses(context: Context, statement: Statement) -> list[Row]:
    finder, given = None, {}
    if isinstance(statement, Select):
        query, text = point.prepared(context, statement), statement.text
        finder = query.finder if query and point.attempt(query.run, context) else None
    elif isinstance(statement, Change):
        container = targets.of(context, statement)
        [source] = context.txn.store.model(container.model).sources(context.txn, container)
        if isinstance(statement, Insert):
            if not statement.query:
                return [(str(source), "point", "no rows are read")]
            text = inserts.source_query(statement)
        else:
            assert isinstance(statement, Update | Delete)
            listed = statement.assignments if isinstance(statement, Update) else ()
            text = selection.query(statement, [each.value.text for each in listed if each.value])
            given = {selection.TARGET: source}
            if isinstance(source, tables.Table) and (
                finder := updates.planned(source, statement).finder
            ):
                finder = None if point.attempt(finder.run, context) is None else finder
    elif isinstance(statement, CreateTableAs):
        text = statement.query
    else:
        raise Unsupported(f"EXPLAIN {statement.tag} is not supported")
    if finder is not None:
        return [(str(finder.table), "point", f"by {finder.via}")]
    context.take_time()
    from facetdb.sql import evaluation

    found = evaluation.accesses(context, text, given)
    return sorted((str(view.source), how, more) for view, how, more in found)


def _report(tag: str, headings: tuple[str, ...], rows: list[Row]) -> Reply:
    return Reply(tag, len(rows), [Column(name, VARCHAR) for name in headings], rows)
