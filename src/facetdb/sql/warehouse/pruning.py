"""Which of a Hive table's files a query needs.

A condition that names only partition columns is put to the list of partitions, as a query of its
own, so it means there just what it means in the whole. Conditions are gathered from the query that
names the table, and from those around it as far as they see the same rows, as through a view.
DuckDB applies them all again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, product

import pyarrow as pa
from sqlglot import exp

from facetdb.columnar.shapes import declared
from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import fold
from facetdb.core.records import points
from facetdb.errors import QueryError
from facetdb.models.warehouse import names as file_names
from facetdb.models.warehouse import partitions
from facetdb.models.warehouse.partitions import Partition
from facetdb.models.warehouse.table import HiveTable, Split
from facetdb.sql import functions
from facetdb.sql.context import Context
from facetdb.sql.duck import hosting
from facetdb.sql.names import ROW_KEY, internal
from facetdb.sql.reading import pushdown
from facetdb.sql.reading.mentions import Mention
from facetdb.sql.system.routines import HOSTED, MACROS

_MAX_KEYS = 1000
_LIST = "partitions"
_RESPELLED_TRULY = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Placeholder, exp.Paren),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is),
    *(exp.And, exp.Or, exp.Not, exp.In, exp.Between, exp.Like, exp.ILike, exp.Escape, exp.Case),
    *(exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.Neg, exp.DPipe, exp.Coalesce, exp.If, exp.Nullif),
    *(exp.Cast, exp.DataType, exp.DataTypeParam, exp.Interval, exp.Var, exp.Extract),
    *(exp.Substring, exp.Left, exp.Right, exp.Lower, exp.Upper, exp.Length, exp.StartsWith),
    *(exp.Year, exp.Month, exp.Day, exp.Quarter, exp.Anonymous),
)
"""sqlglot spells these again with the meaning that they had."""
_BY_CHANCE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "setseed"}
_STEADY = {"now", "try", "strftime", "make_date", "regexp_full_match"}
_OF_ALL_ROWS = ("limit", "offset", "qualify", "sample", "pivots")


def splits(
    context: Context, table: HiveTable, mentions: Sequence[Mention], every: Sequence[Partition]
) -> list[Split]:
    needs = [
        (set(_partitions(context, table, m, every)), _buckets(context, table, m)) for m in mentions
    ]
    chosen = [each for each in every if any(each in kept for kept, _ in needs)]

    def is_needed(split: Split) -> bool:
        bucket = file_names.bucket_of(table.definition, split.file.location)
        return any(
            split.partition in kept and (bucket is None or buckets is None or bucket in buckets)
            for kept, buckets in needs
        )

    return list(filter(is_needed, table.splits(context.txn, chosen)))


def _buckets(context: Context, table: HiveTable, mention: Mention) -> set[int] | None:
    if (buckets := table.definition.buckets) is None:
        return None
    known = pushdown.conditions(mention.comparisons, declared(table.columns), context.params)
    choices = [points(known, name) or [] for name in buckets.columns]
    if not 0 < math.prod(map(len, choices)) <= _MAX_KEYS:
        return None
    keys = zip(*product(*choices), strict=True)
    types = (arrow_type(table.column(name).type) for name in buckets.columns)
    return set(file_names.buckets(list(map(pa.array, keys, types)), buckets.number).tolist())


def _partitions(
    context: Context, table: HiveTable, mention: Mention, every: Sequence[Partition]
) -> Sequence[Partition]:
    from facetdb.sql import evaluation

    columns = table.definition.partitioned
    shown = {fold(column.name): column.name for column in columns}
    found = list(_conditions(mention.node, shown)) if columns and not mention.optional else []
    if not found:
        return every
    tests = [f"coalesce({text}, false)" for text, _ in found]
    if table.veil is not None and table.veil.hides_records:  # A hidden one must not make it fail.
        tests = [f"coalesce(TRY({test}), true)" for test in tests]
    records = [partitions.values(columns, each.texts) for each in every]
    listed = functions.computed(
        _LIST, columns, [*records, dict.fromkeys(shown.values())], keyed=True
    )
    query = f"SELECT {', '.join(tests)} FROM {internal(_LIST)} ORDER BY {ROW_KEY}"
    try:
        *verdicts, of_nulls = evaluation.answer(context, query, {_LIST: listed}).rows()
    except QueryError as error:
        if error.sqlstate[:2] not in ("22", "42"):
            raise
        return every  # The query itself will tell, if it ever comes to that value.
    # An outer join gives NULLs in the place of rows that are left out.
    usable = [
        not (is_outer and holds) for (_, is_outer), holds in zip(found, of_nulls, strict=True)
    ]
    return list(compress(every, (all(compress(each, usable)) for each in verdicts)))


def _conditions(node: exp.Expr, shown: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    """Each in the partition columns' own names, and whether an outer join lies on the way."""
    is_outer = False
    while shown and isinstance(node.parent, exp.From | exp.Join):
        query = node.parent.parent
        if not isinstance(query, exp.Select) or not _is_plain(node, query):
            return
        joins = query.args.get("joins") or ()
        is_outer |= any(join.side for join in joins)
        is_merged = any(join.args.get("using") or join.method for join in joins)
        visible = _Visible(fold(node.alias_or_name), shown, is_merged)
        for condition, narrowed in pushdown.conditions_of(query):
            if narrowed in (None, id(node)) and (text := visible.respelled(condition)):
                yield text, is_outer
        if (outer := _reader_of(query)) is None:
            return
        node, shown = outer, visible.selected(query)


class _Visible:
    """The partition columns, as one query knows them."""

    def __init__(self, alias: str, shown: Mapping[str, str], is_merged: bool) -> None:
        self._alias, self._shown, self._is_merged = alias, shown, is_merged

    def meant(self, node: exp.Expr) -> str | None:
        if not isinstance(node, exp.Column) or node.args.get("catalog") or node.args.get("db"):
            return None
        is_ours = fold(node.table) == self._alias if node.table else not self._is_merged
        return self._shown.get(fold(node.name)) if is_ours else None

    def respelled(self, condition: exp.Expr) -> str | None:
        columns = list(condition.find_all(exp.Column))
        if (
            not columns
            or not all(map(self.meant, columns))
            or not all(map(_is_steady, condition.walk()))
        ):
            return None
        own = condition.transform(
            lambda node: exp.column(name, quoted=True) if (name := self.meant(node)) else node
        )
        return own.sql("duckdb", comments=False)

    def selected(self, query: exp.Select) -> dict[str, str]:
        """As the query around this one knows them."""
        items = query.expressions
        if any(each.is_star or each.find(exp.Columns) for each in items):
            is_whole = items == [exp.Star()] and not query.args.get("joins")
            return dict(self._shown) if is_whole else {}
        names = [fold(each.alias_or_name) for each in items]
        meant = (
            (name, self.meant(each.unalias())) for name, each in zip(names, items, strict=True)
        )
        return {name: column for name, column in meant if column and names.count(name) == 1}


def _is_steady(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        if name not in _STEADY and name not in MACROS and name not in HOSTED:
            return False
        called = hosting.calls(f"{name}()")
        return not any(
            each in _BY_CHANCE or (each in HOSTED and HOSTED[each].volatile) for each in called
        )
    return isinstance(node, _RESPELLED_TRULY)


def _is_plain(node: exp.Expr, query: exp.Select) -> bool:
    if isinstance(node, exp.Table):
        return pushdown.is_plain(node, query)
    clauses = {clause for clause, value in node.args.items() if value}
    is_bare = clauses <= {"this", "alias"} and not node.alias_column_names
    return is_bare and pushdown.is_plain(exp.table_("t"), query)


def _reader_of(query: exp.Select) -> exp.Expr | None:
    """The one place where its rows are read, if each comes of its own partition's alone."""
    group, distinct = query.args.get("group"), query.args.get("distinct")
    if any(map(query.args.get, _OF_ALL_ROWS)) or (distinct and distinct.args.get("on")):
        return None
    if query.find(exp.Window) or (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)):
        return None
    parent = query.parent
    if not isinstance(parent, exp.CTE):
        return parent if isinstance(parent, exp.Subquery) else None
    root, name = query.root(), fold(parent.alias)
    defined = [each for each in root.find_all(exp.CTE) if fold(each.alias) == name]
    uses = [each for each in root.find_all(exp.Table) if not each.db and fold(each.name) == name]
    is_simple = len(defined) == len(uses) == 1 and not parent.alias_column_names
    within = uses and any(each is parent for each in _ancestors(uses[0]))
    return uses[0] if is_simple and not within else None


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent is not None:
        yield (node := node.parent)
