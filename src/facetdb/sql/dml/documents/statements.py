"""INSERT, UPDATE, DELETE and COPY, from the statement to the documents that it writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sqlglot import exp

from facetdb.columnar.shapes import REST
from facetdb.core.catalog import Container
from facetdb.core.columns import VARCHAR, Column, quote
from facetdb.core.jsoncells import parsed
from facetdb.errors import QueryError, Unsupported
from facetdb.models.documents import options, store
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import elements
from facetdb.models.documents.values.elements import Element
from facetdb.models.tables.language import lexer
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.dml import inserts, selection
from facetdb.sql.dml.documents import lineage, values
from facetdb.sql.dml.documents.assignments import Setting
from facetdb.sql.dml.documents.fields import Field, Fields, at_hand
from facetdb.sql.dml.documents.outputs import Output, Outputs, rest_of
from facetdb.sql.dml.documents.upserts import Upsert
from facetdb.sql.dml.documents.writer import Writer, refusals
from facetdb.sql.names import ROW_KEY
from facetdb.sql.reading.parts import stored_key
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change, Delete, Insert, Update

_CELLS_A_QUERY = 500


def collection(container: Container, verb: str) -> Documents:
    if options.is_view(container):
        said = f"{verb} changes tables and collections, and {container} is a view"
        raise Unsupported(said).coded("42809")
    return store.of(container)


def change(context: Context, container: Container, statement: Change) -> Reply:
    documents = collection(container, statement.tag)
    writer = Writer(context, documents, keeping=statement.returning is not None)
    with refusals(documents):
        return _CHANGES[type(statement)](context, writer, Fields(context, documents), statement)


def columns_of(context: Context, container: Container) -> list[Column]:
    """The type in which each field is given. A nested one is named by its path."""
    waiting = list(Fields(context, store.of(container)).shape.parts)
    for name, shape in waiting:
        if shape.kind == "object":
            waiting += [(f"{name}.{inner}", part) for inner, part in shape.parts]
    return [Column(name, values.given_as(shape)) for name, shape in waiting]


def copied_columns(
    context: Context, container: Container, listed: Sequence[str] | None
) -> list[Column]:
    documents = store.of(container)
    return [
        Column(str(field), values.given_as(field.shape) if field.shape else VARCHAR)
        for field in _listed(Fields(context, documents), documents, listed, "COPY")
    ]


def copy(
    context: Context,
    container: Container,
    columns: Sequence[Column],
    batches: Iterable[Sequence[Sequence[Any]]],
) -> int:
    documents = store.of(container)
    writer, fields = Writer(context, documents), Fields(context, documents)
    named, kinds = fields.named([each.name] for each in columns), [each.type for each in columns]
    with refusals(documents):
        for rows in batches:
            context.spend(len(rows))
            made = [_document(fields, named, map(parsed, row, kinds)) for row in rows]
            writer.insert(writer.prepare(made))
    return writer.count


def _insert(context: Context, writer: Writer, fields: Fields, statement: Insert) -> Reply:
    if statement.overriding:
        raise Unsupported("OVERRIDING does not apply to a collection, which has no identity column")
    conflict = statement.conflict
    taker = Upsert(context, writer, fields, statement, conflict) if conflict else writer
    source = _queried if statement.query else _valued
    # All are made first: they may be copies of documents that the statement changes or pushes out.
    for batch in list(source(context, writer.documents, fields, statement)):
        context.spend(len(batch))
        taker.insert(writer.prepare(batch))
    return writer.reply(statement)


def _update(context: Context, writer: Writer, fields: Fields, statement: Update) -> Reply:
    setting = Setting(context, fields, statement.alias, statement.assignments)
    # The key is made an expression, so that it is not taken for one that a `*` has let through.
    key = f"{quote(statement.alias)}.{ROW_KEY} + 0"
    text = selection.query(statement, [key, *setting.computed])
    if lineage.spans_rows(queries.of(text).tree):
        said = "SET cannot use an aggregate, a window function or unnest outside a subquery"
        raise QueryError(said).coded("42P20")
    outputs = Outputs(context, text, {selection.TARGET: writer.documents})
    own = [each.alias for each in outputs.sources].index(statement.alias)
    batches, seen = outputs.batches(), set[int]()
    # Another source may be this collection again, whose documents must be read as they were.
    for batch in list(batches) if statement.others else batches:
        for stored, number, *computed in zip(batch.stored[own], *batch.columns, strict=True):
            if stored is not None and number not in seen:
                seen.update([number] if statement.others else ())
                new = setting.applied(stored, computed)
                writer.update(stored_key(writer.documents, number), stored, new)
    return writer.reply(statement)


def _delete(context: Context, writer: Writer, fields: Fields, statement: Delete) -> Reply:
    for batch in selection.matches(context, writer.documents, statement):
        stored = context.txn.get_many(batch)
        for key in batch:
            writer.delete(key, stored[key])
    return writer.reply(statement, fields.shape)


def _valued(
    context: Context, documents: Documents, fields: Fields, statement: Insert
) -> Iterator[list[bytes]]:
    named = _listed(fields, documents, statement.columns, "INSERT", len(statement.rows[0]))
    cells = [cell for row in statement.rows for cell in row]
    made: list[Any] = [at_hand(context, cell) for cell in cells]
    left = [(at, cell.text) for at, cell in enumerate(cells) if cell and made[at] is None]
    for start in range(0, len(left), _CELLS_A_QUERY):
        some = left[start : start + _CELLS_A_QUERY]
        listed = ", ".join(f"({text}\n)" for _, text in some)
        batches = list(Outputs(context, f"{statement.prefix}SELECT {listed}").batches())
        if [len(batch.columns[0]) for batch in batches] != [1]:
            raise QueryError("each expression of VALUES must give one value").coded("21000")
        for (at, _), [value] in zip(some, batches[0].columns, strict=True):
            made[at] = value
    given = iter(made)
    yield [_document(fields, named, [next(given) for _ in row]) for row in statement.rows]


def _queried(
    context: Context, documents: Documents, fields: Fields, statement: Insert
) -> Iterator[list[bytes]]:
    query = Outputs(context, _as_one_select(statement))
    outputs = query.outputs
    if statement.columns is not None and not statement.by_name:
        named = _listed(fields, documents, statement.columns, "INSERT", len(outputs))
        if any(each.origin and each.origin.shape.kind == "rest" for each in outputs):
            raise Unsupported(f"{REST} is copied only by a * without a list of fields")
        for batch in query.batches():
            yield [_document(fields, named, row) for row in zip(*batch.columns, strict=True)]
        return
    if not all(each.name for each in outputs):
        raise QueryError(
            f"{documents} takes fields by name; name each expression with AS, or list the fields"
        )
    own = iter(fields.named([each.name] for each in outputs if not _is_rest(each)))
    targets = [Field((REST,), None) if _is_rest(each) else next(own) for each in outputs]
    starred: dict[int, dict[str, str]] = {}
    for output, field in zip(outputs, targets, strict=True):
        if output.origin and _is_starred(output):
            starred.setdefault(output.origin.source, {})[output.name] = field.path[0]
    rests = {at: rest_of(query.sources[at].shape) for at, kept in starred.items() if REST in kept}

    def whole(source: int, stored: bytes | None) -> Iterator[tuple[str, Element]]:
        """What a `*` takes of a document, in its own order."""
        kept, is_rest = starred[source], rests.get(source)
        for name, element in elements.fields(stored) if stored else ():
            if name in kept or (is_rest and is_rest(name)):
                yield kept.get(name, name), element

    for batch in query.batches():
        made = []
        for at, row in enumerate(zip(*batch.columns, strict=True)):
            found: dict[str, Element | None] = {}
            waiting = set(starred)
            for output, field, value in zip(outputs, targets, row, strict=True):
                if not (output.origin and _is_starred(output) and type(value) is values.Copied):
                    found[field.path[0]] = fields.element(field, value)
                elif (source := output.origin.source) in waiting:
                    waiting.remove(source)
                    found.update(whole(source, batch.stored[source][at]))
            made.append(elements.document((n, e) for n, e in found.items() if e is not None))
        yield made


def _as_one_select(statement: Insert) -> str:
    """Its query, with the collections in the outermost SELECT if that takes only respelling."""
    text = statement.query
    first, *_, last = (token for token in lexer.tokens(text) if token.end > token.start)
    if first.word == "(" and last.word == ")" and isinstance(queries.of(text).tree, exp.Subquery):
        text = text[first.end : last.start] + "\n"
        first = lexer.tokens(text)[0]
    if first.word not in ("SELECT", "FROM"):
        return inserts.source_query(statement)
    return statement.prefix + "SELECT * " * (first.word == "FROM") + text


def _is_starred(output: Output) -> bool:
    """Whether it is a document's own field, which a `*` has listed."""
    return output.starred and output.origin is not None and len(output.origin.path) == 1


def _is_rest(output: Output) -> bool:
    return _is_starred(output) and output.name == REST


def _listed(
    fields: Fields,
    documents: Documents,
    listed: Sequence[str] | None,
    verb: str,
    width: int | None = None,
) -> list[Field]:
    if listed is None:
        raise QueryError(
            f"the fields of {documents} have no fixed order, so {verb} must list them, as in "
            f"{documents} (name, city)"
        )
    if width not in (None, len(listed)):
        raise QueryError(f"INSERT has {width} values for {len(listed)} fields of {documents}")
    return fields.named([name] for name in listed)


def _document(fields: Fields, named: Sequence[Field], row: Iterable[Any]) -> bytes:
    pairs = ((each.path[0], fields.element(each, v)) for each, v in zip(named, row, strict=True))
    return elements.document((name, element) for name, element in pairs if element is not None)


_CHANGES: dict[type, Callable[[Context, Writer, Fields, Any], Reply]] = {
    Insert: _insert,
    Update: _update,
    Delete: _delete,
}
