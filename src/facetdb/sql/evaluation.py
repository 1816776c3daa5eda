"""A query's way through DuckDB: its names resolved, its tables made views, its text corrected."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from facetdb.core import cancelling
from facetdb.core.columns import NUMERIC, Column
from facetdb.core.security import gate, trail
from facetdb.errors import AccessDenied, QueryError
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import bounds, functions, headings
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.dialect import grouping
from facetdb.sql.dialect.corrections import Corrected
from facetdb.sql.dialect.mending import Mender, Types
from facetdb.sql.dialect.trees import sample
from facetdb.sql.dialect.values import bindable, parameter_type
from facetdb.sql.duck import hosting
from facetdb.sql.duck.answers import Answer
from facetdb.sql.duck.views import View
from facetdb.sql.duck.workspace import Workspace
from facetdb.sql.query import Query
from facetdb.sql.reading import mentions, mixtures
from facetdb.sql.reading.planner import Access, Given
from facetdb.sql.reply import Batches, Reply

if TYPE_CHECKING:
    import pyarrow as pa

    from facetdb.sql.duck.streams import Spool

T = TypeVar("T")

MAX_HELD_BYTES = 1 << 30
"""Of a result that a confined client's statement needs whole, as INSERT ... SELECT does."""

_ATTEMPTS = 4
_SMALL_PART, _LARGE_PART = 2048, 65_536
_PLACES = (20, 16)
_NARROW_OVERFLOW = re.compile(r"Overflow in \w+ of DECIMAL\(18\)")
"""DuckDB keeps small decimals in 64 bits, for speed, also where their product needs more."""
_NOTHING: Given = {}


class _Ready(NamedTuple):
    """A workspace that has all that a query names."""

    workspace: Workspace
    query: Query
    views: Mapping[Name, View]
    corrected: Corrected
    calls: frozenset[str]
    params: dict[str, Any]


def answer(
    context: Context, text: str, given: Given = _NOTHING, *, is_last: bool = False
) -> Answer:
    """The whole result. Nothing may be written until it is there."""

    def work(ready: _Ready) -> Iterator[Answer]:
        if is_last:
            _let_go(context, ready)
        yield _whole(_answers(context, ready, part_rows=_SMALL_PART * context.is_confined))

    [whole] = _prepared(context, text, given, None, work)
    return whole


def table(context: Context, text: str, given: Given = _NOTHING) -> tuple[list[Column], Answer]:
    """`answer`, with the columns that a table of it would have."""

    def work(ready: _Ready) -> Iterator[tuple[list[Column], Answer]]:
        whole = _whole(_answers(context, ready, part_rows=_SMALL_PART * context.is_confined))
        yield _headed(context, ready, whole), whole

    [found] = _prepared(context, text, given, None, work)
    return found


def tables(context: Context, text: str, given: Given = _NOTHING) -> Generator[pa.Table, None, None]:
    """The result in parts, of which there is at least one, however large it is. Close it after.

    The columns are as DuckDB gives them to Arrow. Nothing that it reads may be written meanwhile.
    """

    def work(ready: _Ready) -> Iterator[pa.Table]:
        return (part.raw for part in _answers(context, ready, part_rows=_LARGE_PART))

    return _prepared(context, text, given, None, work)


def answers(context: Context, text: str) -> Generator[Answer, None, None]:
    """`tables`, in smaller parts that can give Python's values."""
    return _prepared(
        context, text, _NOTHING, None, lambda ready: _answers(context, ready, part_rows=_SMALL_PART)
    )


def spooled(context: Context, text: str, given: Given = _NOTHING) -> Spool:
    """The whole result, in memory or in a temporary file."""
    from facetdb.sql.duck.streams import Spool

    with closing(tables(context, text, given)) as parts:
        return Spool(context.txn.store, parts)


def names_of(context: Context, text: str) -> list[str]:
    """Of the columns, without running the query."""
    return describe(context, text, types_of(context, text)).names()


def types_of(context: Context, text: str) -> Types:
    """Of the values that the statement has for a query's parameters."""
    names = queries.of(text).parameters
    return {name: parameter_type(context.params[lexer.parameter_key(name)]) for name in names}


def select(context: Context, text: str) -> Reply:
    """For a served client, a long result is made as it is taken, even past its transaction."""
    if not context.client.served:
        whole = answer(context, text, is_last=True)
        return Reply("SELECT", len(whole), (), whole)
    columns: list[Column] = []

    def work(ready: _Ready) -> Iterator[Answer]:
        _let_go(context, ready)
        parts = _answers(context, ready, part_rows=_SMALL_PART)
        for part in [_whole(parts)] if hosting.reads(ready.calls) else parts:
            columns[:] = columns or _headed(context, ready, part)
            yield part

    def batches() -> Batches:
        for part in _prepared(context, text, _NOTHING, None, work):
            yield from part.batches()

    rest = batches()
    first, second = next(rest, []), next(rest, None)
    if second is None:
        return Reply("SELECT", len(first), columns, first)
    return Reply("SELECT", None, columns, _resumed([first, second], rest))


def describe(context: Context, text: str, types: Types, given: Given = _NOTHING) -> Answer:
    """An answer with no rows."""
    [empty] = _prepared(context, text, given, types, lambda ready: [_described(ready, types)])
    return empty


def heading(context: Context, text: str) -> Answer:
    """`describe`, with the very names and types that the parameters' values give the columns."""
    described = describe(context, text, types_of(context, text))
    if not queries.of(text).parameters:
        return described

    def work(ready: _Ready) -> Iterator[Answer]:
        nothing = f"SELECT * FROM ({ready.corrected.sql}\n) LIMIT 0"
        [found] = ready.workspace.answers(nothing, bindable(ready.params), 0)
        pairs = zip(found.names(), described.names(), strict=True)
        # A subquery numbers the names that it repeats.
        names = [own if name.rpartition("_")[0] == own else name for name, own in pairs]
        (named := Answer(found.raw, names, found.types)).padded = ready.corrected.padded
        yield named

    [bound] = _prepared(context, text, _NOTHING, None, work, empty=True)
    return bound


def columns_of(context: Context, text: str, types: Types) -> list[Column]:
    def work(ready: _Ready) -> Iterator[list[Column]]:
        yield _headed(context, ready, _described(ready, types))

    [columns] = _prepared(context, text, _NOTHING, types, work)
    return columns


def parameter_types(context: Context, text: str, types: Types) -> Types:
    """`types`, with as many of the missing ones as the query tells."""

    def work(ready: _Ready) -> Iterator[Types]:
        yield Mender.of(ready.query).types(ready.workspace, ready.views, types)

    [found] = _prepared(context, text, _NOTHING, types, work)
    return found


def accesses(context: Context, text: str, given: Given = _NOTHING) -> Iterable[Access]:
    return context.planner.plan(context, _resolved(context, text), given).values()


def _resolved(context: Context, text: str) -> Query:
    query = grouping.widened(context, mentions.resolved(context, queries.of(text)))
    if context.is_confined and functions.refuse_outside not in query.plans:
        try:
            functions.refuse_outside(query)
        except AccessDenied as error:
            raise trail.refusal(context.txn, str(error)) from None
        query.plans[functions.refuse_outside] = None
    return query


def _prepared(
    context: Context,
    text: str,
    given: Given,
    types: Types | None,
    work: Callable[[_Ready], Iterable[T]],
    *,
    empty: bool = False,
) -> Generator[T, None, None]:
    """What `work` yields. With `types` there are no parameters' values, and no rows are read."""
    planner, rights = context.planner, gate.require_login(context.txn)
    query, empty = _resolved(context, text), empty or types is not None
    attempts_left, wide, places, begun = _ATTEMPTS, False, _PLACES[0], False
    while True:
        plan = planner.plan(context, query, given, empty=empty)
        views = {name: access.view._replace(wide=wide) for name, access in plan.items()}
        shapes = [view.image.shape for view in views.values()]
        mixtures.refuse_guesses(query, shapes)
        parts = [part for view in views.values() for part in view.image.parts]
        ready, mirrors = None, {part.path.parent for part in parts if part.path}
        try:
            with planner.instances.workspace(rights, context.is_confined, mirrors) as workspace:
                ready = _ready(context, workspace, query, views, types, places)
                for made in work(ready):
                    begun = True
                    yield made
                return
        except RecursionError:
            raise bounds.too_deep() from None
        except (AccessDenied, QueryError) as error:
            if failure := next(filter(None, (view.failure for view in views.values())), None):
                raise failure from None
            if isinstance(error, AccessDenied):
                raise
            attempts_left -= 1
            if begun or not attempts_left:
                raise
            if not wide and _NARROW_OVERFLOW.search(str(error)):
                wide = True
            elif (
                error.sqlstate == "22003"
                and ready
                and ready.corrected.padded
                and places > _PLACES[1]
            ):
                places = _PLACES[1]
            elif all(view.intact() for view in views.values()):  # Or a part was replaced.
                raise mixtures.explained(error, query, shapes) from None


def _ready(
    context: Context,
    workspace: Workspace,
    query: Query,
    views: Mapping[Name, View],
    types: Types | None,
    places: int,
) -> _Ready:
    client, plans = context.client, query.plans
    workspace.host.context = context
    workspace.configure(client.settings["timezone"], folds=client.served)
    workspace.show(views)
    mender, values = Mender.of(query), {}
    if types is None:
        given = {
            name: context.params[lexer.parameter_key(name)] for name in sorted(query.parameters)
        }
        values = mender.read(workspace, views, given, context.zone)
    corrected, calls = mender.mended(workspace, views, values, types, places)
    workspace.define(calls)
    if context.is_confined and plans.get(Workspace.refuse_all_but_a_query) != corrected.sql:
        workspace.refuse_all_but_a_query(corrected.sql)
        plans[Workspace.refuse_all_but_a_query] = corrected.sql
    return _Ready(workspace, query, views, corrected, calls, values)


def _let_go(context: Context, ready: _Ready) -> None:
    """Images do not need the snapshot that they came from, and writers are quicker without it."""
    is_fed = any(view.feed for view in ready.views.values())
    if context.is_whole and not is_fed and not hosting.reads(ready.calls):
        context.txn.let_go()


def _answers(context: Context, ready: _Ready, *, part_rows: int) -> Iterator[Answer]:
    parts = ready.workspace.answers(ready.corrected.sql, bindable(ready.params), part_rows)
    txn = context.txn

    def stop_callbacks() -> None:
        """DuckDB's threads know of no cancellation, but whatever they run of ours spends."""
        txn.allowance = -1

    while True:
        allowance = txn.allowance
        try:
            with cancelling.stopping(stop_callbacks, ready.workspace.interrupt):
                part = next(parts, None)
        finally:
            txn.allowance = allowance
        if part is None:
            return
        part.padded = ready.corrected.padded
        yield part


def _headed(context: Context, ready: _Ready, found: Answer) -> list[Column]:
    columns = [
        each._replace(type=NUMERIC)
        if ready.corrected.padded and each.type.scale >= min(_PLACES)
        else each
        for each in found.columns()
    ]
    columns = headings.with_jsonb(columns, ready.corrected.fields)
    return headings.of(columns, ready.query, ready.views, renamed=context.client.served)


def _whole(parts: Iterable[Answer]) -> Answer:
    held, size = [], 0
    for part in parts:
        held.append(part)
        if (size := size + part.size) > MAX_HELD_BYTES and len(held) > 1:
            raise QueryError(
                f"the rows of this statement take more than {MAX_HELD_BYTES >> 20:,} MB; "
                "do it in several parts"
            ).coded("54000")
    return held[0] if len(held) == 1 else Answer.joined(held)


def _described(ready: _Ready, types: Types) -> Answer:
    sql = ready.corrected.sql
    edits = [
        (token.start, token.end, sample(types.get(token.value[1:])))
        for token in lexer.tokens(sql)
        if token.kind == lexer.PARAMETER
    ]
    described = ready.workspace.describe(lexer.edited(sql, edits))
    described.padded = ready.corrected.padded
    return described


def _resumed(taken: list[list[tuple[object, ...]]], rest: Batches) -> Batches:
    try:
        while taken:
            yield taken.pop(0)
        yield from rest
    finally:
        rest.close()
