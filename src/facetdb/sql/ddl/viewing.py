"""CREATE VIEW, and keeping views true to their meaning while their tables are altered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from facetdb.core import catalog
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.columns import VARCHAR, Column, ColumnType, literal, quote
from facetdb.errors import AccessDenied, Error, QueryError
from facetdb.models.tables import dependents, lifecycle, views
from facetdb.models.tables.definition import Field
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import creating
from facetdb.sql.syntax.definitions import CreateView


def create(
    context: Context, statement: CreateView, hive: str | None = None, comment: str = ""
) -> None:
    context.take_time()
    from facetdb.sql import evaluation
    from facetdb.sql import query as queries
    from facetdb.sql.reading import mentions

    place, existing = creating.site(context, statement)
    if existing is not None and statement.if_missing:
        return
    query = queries.of(statement.query)
    if query.parameters:
        raise QueryError("a view cannot have parameters").coded("42P02")
    read = list(mentions.containers(context, query))
    text = lexer.edited(query.text, [mentions.qualified(*each) for each in read])
    shown = [column.name for column in evaluation.columns_of(context, text, {})]
    inner = evaluation.describe(context, f"FROM ({text}\n)", {}).names()
    named = creating.renamed(shown, statement.names)
    lifecycle.check_fields([Field(name, VARCHAR) for name in named])
    reads = tuple(dict.fromkeys((each.namespace, each.name) for _, each in read))
    view = views.View(text, tuple(zip(named, inner, strict=True)), reads, comment or None, hive)
    if existing is not None and existing.model == views.MODEL and statement.replace:
        before = _columns(context, existing)
        saved = _save(
            context, existing, view._replace(comment=comment or views.of(existing).comment)
        )
        after = _columns(context, saved)
        if hive is not None and not views.reading(context.txn, saved):
            return  # In HiveQL its columns may change, unless another view needs them.
        if before is not None and (after or [])[: len(before)] != before:
            said = f"the columns of {existing} must keep their names and types, and it cannot read"
            raise QueryError(f"{said} itself; drop it first").coded("42P16")
    else:
        creating.make_room(context, place, None)
        catalog.create(context.txn, *place, views.MODEL, view._asdict())


def follow_rename(context: Context, container: Container, name: str) -> None:
    """Call it before the container is renamed."""
    old, new = (container.namespace, container.name), (container.namespace, name)
    for each in views.reading(context.txn, container):
        view = _rewritten(views.of(each), old, lambda _: names.spelled(new))
        reads = tuple(new if read == old else read for read in view.reads)
        _follow(context, each, view._replace(reads=reads))


def follow_column(context: Context, container: Container, name: str, was: str | None) -> None:
    """A column now has this name, and `was` another or is new. Views must not see the change."""
    place, folded = (container.namespace, container.name), {name.casefold(), (was or "").casefold()}
    listed = f"* RENAME ({quote(name)} AS {quote(was)})" if was else None
    listed = listed or f"COLUMNS(lambda c: c <> {literal(name)})"
    for each in views.reading(context.txn, container):
        view = views.of(each)
        tokens = lexer.tokens(view.query)
        starred = any(
            token.word in ("*", "NATURAL") and tokens[at - 1].word != "("
            for at, token in enumerate(tokens)
        )
        if (
            starred
            or "*" in (view.hive or "")
            or tokens[0].word != "SELECT"
            or any(t.value.casefold() in folded for t in tokens)
        ):
            kept = _rewritten(view, place, lambda at: f"(SELECT {listed} FROM {at})")
            _follow(context, each, kept)


def snapshot(context: Context, container: Container) -> dict[Container, list[Column] | None]:
    """The columns of each view that reads a container, or None if it cannot be read as it is."""
    found = views.reading(context.txn, container)
    for each in found:
        dependents.require(context.txn, (each.namespace, each.name), container, SELECT)
    return {each: _columns(context, each) for each in found}


def disturbed(context: Context, before: dict[Container, list[Column] | None]) -> list[Container]:
    return [each for each, had in before.items() if had not in (None, _columns(context, each))]


def _columns(context: Context, container: Container) -> list[Column] | None:
    context.take_time()
    from facetdb.sql import evaluation

    try:
        found = evaluation.describe(context, views.of(container).select, {}).columns()
    except Error as error:
        if isinstance(error, AccessDenied) or not error.sqlstate.startswith("42"):
            raise
        return None
    return [Column(each.name, ColumnType(each.type.name)) for each in found]


def _save(context: Context, container: Container, view: views.View) -> Container:
    return catalog.save(context.txn, replace(container, definition=view._asdict()))


def _follow(context: Context, container: Container, view: views.View) -> None:
    """The view keeps its meaning, so no grant on it is needed."""
    with context.txn.as_system():
        _save(context, container, view)


def _rewritten(view: views.View, place: Name, instead: Callable[[str], str]) -> views.View:
    from facetdb.sql import query as queries
    from facetdb.sql.reading import mentions

    query, new = queries.of(view.query), instead(names.spelled(place))
    found = (each for each in mentions.of(query) if each.name == place)
    edits = {edit for each in found for edit in mentions.replaced(query, each, new)}
    return view._replace(query=lexer.edited(query.text, edits), hive=None)
