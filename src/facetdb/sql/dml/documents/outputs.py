"""A query's values, with what was stored in the place of what the mirror made of it.

The mirror shows an ObjectId as text, widens numbers, fills in missing members and makes STRUCTs of
mixtures. So a collection that the outermost SELECT reads row for row also gives its keys, and its
fields are taken from the stored documents. A field that comes any other way, as through GROUP BY or
a subquery, has only its type to go by: it is put back if that tells enough, and else refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from sqlglot import exp

from facetdb.columnar.shapes import REST, Shape
from facetdb.core.columns import fold, quote
from facetdb.core.jsoncells import holds_json, parsed
from facetdb.errors import QueryError, Unsupported
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import elements
from facetdb.models.tables.language import lexer
from facetdb.sql import evaluation, names
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.dml.documents import lineage, originals, values
from facetdb.sql.dml.documents.lineage import Path
from facetdb.sql.dml.documents.values import Copied
from facetdb.sql.duck.views import View
from facetdb.sql.names import INTERNAL, ROW_KEY
from facetdb.sql.query import Query
from facetdb.sql.reading import mentions
from facetdb.sql.reading.parts import stored_key

Stored = Sequence[bytes | None]
"""For each row, the BSON of the document that it came from. An outer join may have none."""

_UNTOLD = {"object", "mixed", "other", "rest"}
"""The kinds of shape whose values do not tell what was stored."""


class Held(NamedTuple):
    """Documents at hand, under a name of the schema `INTERNAL`. Their keys count them."""

    view: View
    stored: Sequence[bytes]


class _Source(NamedTuple):
    alias: str
    shape: Shape
    fetch: Callable[[Sequence[Any]], Stored]


class Origin(NamedTuple):
    source: int
    path: Path
    shape: Shape


class Output(NamedTuple):
    name: str
    """Empty for an expression that was given none."""
    origin: Origin | None
    """The field of which it is a plain copy."""
    starred: bool


class Batch(NamedTuple):
    columns: list[Sequence[Any]]
    """Values for `Fields.element`."""
    stored: list[Stored]
    """For each source."""


class Outputs:
    """Making one runs the query, so that nothing that is written later can change its rows."""

    def __init__(
        self, context: Context, text: str, given: Mapping[str, Documents | Held] | None = None
    ) -> None:
        self._context = context
        self._query = query = mentions.resolved(context, queries.of(text))
        self.sources: list[_Source] = []
        self._shapes: list[tuple[str, str, Shape]] = []
        """The name, alias and shape of every collection that the query reads."""
        self._others: dict[str, set[str]] = {}
        """The columns of the tables that the outermost SELECT reads, by alias."""
        self._given: dict[str, Any] = {}
        self._answer = evaluation.answer(context, self._keyed(given or {}), self._given)
        if self._shapes and query.tree.find(exp.Columns):
            raise Unsupported("COLUMNS(...) cannot copy from a collection; name the fields")
        listed = self._answer.columns()[: -len(self.sources) or None]
        self._shown = [(at, c) for at, c in enumerate(listed) if quote(c.name) != ROW_KEY]
        self._items = _items(query.tree, [column.name for _, column in self._shown])
        self.outputs = [self._output(*pair) for pair in zip(self._shown, self._items, strict=True)]
        self._makers = [self._maker(at) for at in range(len(self.outputs))]

    def batches(self) -> Iterator[Batch]:
        for rows in self._answer.batches():
            self._context.spend(len(rows))
            cells = list(zip(*rows, strict=True))
            keys = cells[len(cells) - len(self.sources) :]
            stored = [each.fetch(own) for each, own in zip(self.sources, keys, strict=True)]
            made: list[Sequence[Any]] = []
            for (at, column), make in zip(self._shown, self._makers, strict=True):
                plain = not holds_json(column.type)
                shown = cells[at] if plain else [parsed(v, column.type) for v in cells[at]]
                made.append(make(shown, stored))
            yield Batch(made, stored)

    def _keyed(self, given: Mapping[str, Documents | Held]) -> str:
        """The query, with the keys of its sources as its last columns."""
        context, query, edits = self._context, self._query, list[lexer.Edit]()
        end = _end_of_list(query)
        for mention in mentions.of(query):
            own = mention.name[0] == INTERNAL
            found = given.get(mention.name[1]) if own else None
            if not (own or mention.optional):
                found = names.source(context, mention.name)  # type: ignore[assignment]
            alias = mention.node.alias_or_name
            direct = _is_direct(mention.node, query.tree) and (own or end is not None)
            if isinstance(found, Held):
                self._given[mention.name[1]] = found.view
                shape, fetch = found.view.image.shape, partial(_counted, found.stored)
            elif isinstance(found, Documents):
                shape = context.planner.shape(context.txn, found)
                fetch = partial(_fetched, context, found)
                if direct:
                    name = mention.name[1] if own else f"source {len(self.sources)}"
                    self._given[name] = found
                    edits += [] if own else mentions.replaced(query, mention, names.internal(name))
            else:
                if found is not None and direct:
                    self._others[fold(alias)] = {fold(each.name) for each in found.columns}
                continue
            self._shapes.append((alias if own else str(found), alias, shape))
            if direct:
                self.sources.append(_Source(alias, shape, fetch))
        if self.sources:
            end = end or _from_keyword(query)
            keys = "".join(f", {quote(each.alias)}.{ROW_KEY}" for each in self.sources)
            edits.append((end, end, f"{keys} "))
        return lexer.edited(query.text, edits)

    def _output(self, shown: tuple[int, Any], item: exp.Expr | None) -> Output:
        name = shown[1].name
        if item is None or item.is_star:
            table = item.table if isinstance(item, exp.Column) else ""
            origin = self._origin((table, name) if table else (name,))
            if origin and not table and [c.name for _, c in self._shown].count(name) > 1:
                raise QueryError(f"{name} is given more than once; name the fields").coded("42701")
            origin = origin if origin and origin.path else None
            return Output(origin.path[-1] if origin else name, origin, True)
        path = lineage.path_of(item)
        origin = self._origin(path) if path else None
        if isinstance(item, exp.Alias) or (origin and not origin.path):
            return Output(name, origin, False)
        return Output(origin.path[-1] if origin else name if path else "", origin, False)

    def _origin(self, path: Path) -> Origin | None:
        """As DuckDB reads a name: first as a table's, then as a column's."""
        first = fold(path[0])
        named = [at for at, each in enumerate(self.sources) if fold(each.alias) == first]
        readings = [(at, path[1:]) for at in named if path[1:]]
        aliases = {fold(each.name) for each in self._query.tree.find_all(exp.TableAlias)}
        if len(path) == 1 or first not in {*aliases, *self._others}:
            readings += [(at, path) for at in range(len(self.sources))]
        for at, steps in [*readings, *((at, ()) for at in named if len(path) == 1)]:
            if (found := lineage.stored_field(self.sources[at].shape, steps)) is not None:
                return Origin(at, *found)
        return None

    def _maker(self, at: int) -> Callable[[Sequence[Any], list[Stored]], Sequence[Any]]:
        output, item = self.outputs[at], self._items[at]
        if output.origin is not None and (output.starred or output.origin.shape.kind != "rest"):
            return partial(_copies, output.origin)
        origins, loose = [], list[Path]()
        if item is None or item.is_star:
            loose += [(output.name,), *lineage.at_place(self._query.tree, at)]
        for node, path in () if item is None or item.is_star else lineage.columns(item):
            outermost = node.find_ancestor(exp.Select) is self._query.tree
            if outermost and not node.find_ancestor(exp.Window) and (origin := self._origin(path)):
                origins.append(origin)
            elif not (outermost and self._is_of_a_table(path)):
                loose.append(path)
        ids = self._has_only_ids(loose)
        counts = item is not None and lineage.is_arithmetic(item)
        fractions = self._fractions(item) if item is not None and counts else set[type]()

        def make(shown: Sequence[Any], stored: list[Stored]) -> Sequence[Any]:
            operands = [(each.shape, _values(each, stored)) for each in origins]
            made = originals.restored(shown, operands, fractions if counts else None)
            return list(map(originals.with_object_ids, made)) if ids else made

        return make

    def _is_of_a_table(self, path: Path) -> bool:
        first = fold(path[0])
        return first in self._others or any(first in each for each in self._others.values())

    def _has_only_ids(self, loose: Sequence[Path]) -> bool:
        """Whether the text among some fields is all ObjectIds. Refuses what is in doubt."""
        found = [
            (f"{'.'.join(field[0]) or 'a document'} of {label}", lineage.kinds_in(field[1]))
            for path in (loose if self._shapes else ())
            for steps in sorted(lineage.behind(self._query.tree, path))
            for label, alias, shape in self._shapes
            if (field := lineage.reached(shape, alias, steps)) is not None
        ]
        texts = any("text" in kinds for _, kinds in found)
        for label, kinds in found:
            if kinds & _UNTOLD or (texts and "objectid" in kinds):
                raise Unsupported(
                    f"{label} cannot be copied exactly through a subquery, a view, GROUP BY, "
                    "DISTINCT or UNION. Select or join it straight from its collection, name the "
                    "fields within it, or CAST it to JSON to store what SQL shows"
                )
        return any("objectid" in kinds for _, kinds in found)

    def _fractions(self, item: exp.Expr) -> set[type]:
        """The types of its literals and parameters that are not integers."""
        context, found = self._context, set[type]()
        for node in lineage.carried(item):
            if isinstance(node, exp.Literal) and node.is_number and not node.is_int:
                found.add(Decimal)
            elif isinstance(node, exp.Placeholder):
                value = context.params[lexer.parameter_key(node.name)]
                if not context.client.served or values.whole(value) is None:
                    found |= {type(value)} & {float, Decimal}
        return found


def rest_of(shape: Shape) -> Callable[[str], bool]:
    """Whether a field is one of those that `_rest` shows."""
    named = {name for name, _ in shape.parts} - {REST}
    return lambda name: name not in named


def _copies(origin: Origin, shown: Sequence[Any], stored: list[Stored]) -> list[Copied]:
    made = []
    for value, document in zip(shown, stored[origin.source], strict=True):
        element = document and elements.find(document, origin.path)
        if value is None and element and elements.value_of(element) is not None:
            element = elements.NULL  # It is another member of a mixture.
        made.append(Copied(element) if document or value is None else value)
    return made


def _values(origin: Origin, stored: list[Stored]) -> list[Any]:
    if origin.shape.kind == "rest":
        raise Unsupported(
            f"{REST} is copied only by *; CAST it to TEXT or JSON to store what it shows"
        )
    return [
        each and elements.value_of(elements.find(each, origin.path))
        for each in stored[origin.source]
    ]


def _fetched(context: Context, documents: Documents, keys: Sequence[Any]) -> Stored:
    wanted = [None if key is None else stored_key(documents, key) for key in keys]
    found = context.txn.get_many(filter(None, wanted))
    return [key and found.get(key) for key in wanted]


def _counted(stored: Sequence[bytes], keys: Sequence[int]) -> Stored:
    return [stored[key] for key in keys]


def _is_direct(table: exp.Table, tree: exp.Expr) -> bool:
    within = table.parent
    joined = isinstance(within, exp.Join) and within.kind not in ("SEMI", "ANTI")
    is_read = within is not None and (joined or isinstance(within, exp.From))
    return is_read and table.parent_select is tree and not table.alias_column_names


def _end_of_list(query: Query) -> int | None:
    """Where more columns can be added to the SELECT without changing its rows, if anywhere."""
    tree = query.tree
    if not isinstance(tree, exp.Select) or tree.args.get("group") or tree.args.get("having"):
        return None
    if (distinct := tree.args.get("distinct")) and not distinct.args.get("on"):
        return None
    for call in tree.find_all(exp.AggFunc):
        if call.parent_select is tree and not call.find_ancestor(exp.Window):
            return None
    order = tree.args.get("order")
    counted = order and any(not each.find(exp.Column) for each in order.expressions)
    joins = tree.args.get("joins") or ()
    if (counted and tree.is_star) or any(join.method == "NATURAL" for join in joins):
        return None
    return _from_keyword(query) or None


def _from_keyword(query: Query) -> int:
    """The start of the outermost FROM, or 0 if it follows no select list."""
    depth, listed, before = 0, False, ""
    for token in query.tokens:
        depth += (token.word == "(") - (token.word == ")")
        listed |= not depth and token.word == "SELECT"
        if not depth and token.word == "FROM" and before != "DISTINCT":
            return token.start if listed else 0
        before = token.word
    return 0


def _items(tree: exp.Expr, shown: Sequence[str]) -> list[exp.Expr | None]:
    """The expression of each column, which may be a `*`. None is for one known only by name."""
    if not isinstance(tree, exp.Select):
        return [None] * len(shown)
    items: list[exp.Expr] = [e for e in tree.expressions if quote(e.output_name) != ROW_KEY]
    stars = [at for at, item in enumerate(items) if item.is_star]
    if not stars:
        return list(items) if len(items) == len(shown) else [None] * len(shown)
    head, tail = items[: stars[0]], items[stars[-1] + 1 :]
    star = items[stars[0]] if len(stars) == 1 else None
    aliases = (a for item in items[stars[0] : stars[-1] + 1] for a in item.find_all(exp.Alias))
    between: dict[str, exp.Expr] = {fold(a.alias): a for a in aliases if a.parent_select is tree}
    middle = shown[len(head) : len(shown) - len(tail)]
    return [*head, *(between.get(fold(name), star) for name in middle), *tail]
