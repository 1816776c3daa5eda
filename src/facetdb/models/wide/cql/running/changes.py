"""INSERT, UPDATE and DELETE: checking one against its table, and binding it to its values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from facetdb.core.keyset import Range
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions import compile_term
from facetdb.models.wide.cql.run import UNSET, Run, Scope, Term
from facetdb.models.wide.cql.running.conditions import compile_condition
from facetdb.models.wide.cql.running.operations import (
    Operation,
    compile_assignments,
    compile_deletion,
    setter,
)
from facetdb.models.wide.cql.running.restrictions import Values
from facetdb.models.wide.cql.running.where import Where, limit_keys
from facetdb.models.wide.cql.schema.tables import MAX_TTL, Column, Table
from facetdb.models.wide.cql.storage import layout
from facetdb.models.wide.cql.syntax import tree

_MIN_TIMESTAMP = -(1 << 63)


class Write(NamedTuple):
    """A change, and the places that its values name."""

    plan: ChangePlan
    run: Run
    partitions: list[tuple[bytes, Values]]
    rows: list[tuple[bytes, Values]]
    """Within each partition. The static row is not among them."""
    spans: list[Range]
    """What it cuts from each partition."""
    timestamp: int | None
    ttl: int


class ChangePlan:
    def __init__(self, table: Table, change: tree.Change, scope: Scope) -> None:
        self.table, self.verb = table, type(change).__name__.upper()
        self.exists = change.conditions if isinstance(change.conditions, str) else None
        listed = () if isinstance(change.conditions, str) else change.conditions
        self.conditions = [compile_condition(table, each, scope) for each in listed]
        self.conditional = bool(change.conditions)
        self.timestamp = compile_timestamp(change.using, scope)
        self._ttl = change.using.ttl and compile_term(change.using.ttl, types.INT, "[ttl]", scope)
        self._json: _Json | None = None
        self.counts_elements = any(_is_position(table, part) for part in _targets(change))
        """Whether it names a list's element, and so tells how long the list is."""
        if isinstance(change, tree.Insert):
            self.where, operations = self._insert(change, scope)
        else:
            self.where = Where.compile(table, change.where, scope)
            if isinstance(change, tree.Update):
                operations = compile_assignments(table, change.assignments, self.conditional, scope)
            else:
                operations = [compile_deletion(table, part, scope) for part in change.parts]
        self.static = [each for each in operations if each.column.kind == "static"]
        self.regular = [each for each in operations if each.column.kind == "regular"]
        kinds = {each.column.kind for each in operations}
        kinds.update(each.column.kind for each in self.conditions)
        self.deletes = self.verb == "DELETE" and not operations
        """Whether it deletes whole rows."""
        makes_row = self.verb == "INSERT" and bool(self.where.clustering)
        self.only_static = kinds == {"static"} and not (makes_row or self.deletes)
        self.marks = self.verb == "INSERT" and not self.only_static
        self._check_key()
        self._check_settings()

    def bind(self, run: Run) -> Write:
        if self._json is not None:
            run = self._json.expand(run)
        where = self.where
        partitions, rows, spans = where.partitions(run), [], []
        if where.names_rows:
            rows = where.rows(run)
        elif self.deletes:
            spans = where.spans(run) if where.clustering else [layout.WHOLE]
        if len(partitions) > 1:
            limit_keys(run, len(partitions) * (len(rows) + len(spans)))
        ttl = self._ttl(run) if self._ttl else UNSET
        if ttl is UNSET:
            ttl = self.table.default_ttl
        elif ttl is not None and not 0 <= ttl <= MAX_TTL:
            raise Invalid(f"a TTL is from 0 to {MAX_TTL:,} seconds, not {ttl:,}")
        timestamp = self.timestamp and self.timestamp(run)
        return Write(self, run, partitions, rows, spans, timestamp, ttl or 0)

    def _insert(self, insert: tree.Insert, scope: Scope) -> tuple[Where, list[Operation]]:
        table = self.table
        if table.counts:
            raise Invalid(f"{table} has counters, which INSERT cannot set; use UPDATE")
        values: Sequence[tree.Expression]
        if isinstance(insert.values, tree.Json):
            self._json = _Json(table, insert.values, scope)
            columns, values, scope = table.columns, self._json.markers, scope.aside()
        else:
            names, values = insert.values
            if len(names) != len(values):
                raise Invalid(f"INSERT names {len(names)} columns and gives {len(values)} values")
            columns = tuple(map(table.column, names))
            if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
                raise Invalid(f"INSERT names the column {repeated[0]} twice")
        pairs = list(zip(columns, values, strict=True))
        key = [tree.Relation(tree.Name(c.name), "=", value) for c, value in pairs if c.is_key]
        return Where.compile(table, key, scope), [
            Operation(column, compile_term(value, column.type, column.name, scope), setter(column))
            for column, value in pairs
            if not column.is_key
        ]

    def _check_key(self) -> None:
        table, where, verb = self.table, self.where, self.verb
        if where.others or any(each.kind == "contains" for each in where.clustering):
            said = (where.others or where.clustering)[-1]
            raise Invalid(f"{verb} finds rows only by their primary key, and not by {said}")
        if where.token:
            raise Invalid(f"{verb} cannot restrict a token; give the partition key")
        if not where.names_partitions:
            raise self._lacks(table.partition)
        if self.only_static and where.clustering:
            raise Invalid(
                f"this {verb} is only about static columns, so it takes no clustering key"
            )
        needs_row = not (self.only_static or self.deletes)
        needs_row |= self.conditional and not self.only_static
        if needs_row and not where.names_rows:
            raise self._lacks(table.clustering)
        if len(where.leading) < len(where.clustering):
            last = table.clustering.index(where.clustering[-1].columns[0])
            raise self._lacks(table.clustering[:last])

    def _check_settings(self) -> None:
        if self.conditional and self.has_choices:
            raise Invalid(f"a conditional {self.verb} is about one row, so it cannot use IN")
        if self.conditional and self.timestamp:
            raise Invalid(f"a conditional {self.verb} cannot be given a TIMESTAMP")
        if self.table.counts and (self.timestamp or self._ttl or self.conditional):
            raise Invalid(f"{self.table} has counters, so its writes take no TIMESTAMP, TTL or IF")

    @property
    def has_choices(self) -> bool:
        return any(each.kind == "IN" for each in self.where.by_column.values())

    def _lacks(self, columns: Sequence[Column]) -> Invalid:
        given = self.where.by_column
        names = [c.name for c in columns if c not in given or given[c].kind not in ("=", "IN")]
        how = "a value" if self.verb == "INSERT" else "= or IN"
        part = "partition" if columns[0].kind == "partition_key" else "clustering"
        return Invalid(f"this {self.verb} needs {how} for {', '.join(names)} of the {part} key")


class _Json:
    """The object of INSERT JSON, as a further bound value for each column.

    A hidden column that it leaves out keeps its value.
    """

    def __init__(self, table: Table, json: tree.Json, scope: Scope) -> None:
        self._table = table
        self._defaults = [
            (c, UNSET if json.default_unset or c in table.hidden else None) for c in table.columns
        ]
        self._text = compile_term(json.value, types.TEXT, "[json]", scope)
        self.markers = [tree.Marker(at, None) for at in range(-len(table.columns), 0)]

    def expand(self, run: Run) -> Run:
        text = self._text(run)
        parsed = types.parse_json(text) if isinstance(text, str) else None
        if not isinstance(parsed, dict):
            raise Invalid("INSERT JSON takes the text of one JSON object")
        run.txn.spend(len(text) // 4)
        given = {self._table.column(name): item for name, item in types.by_name(parsed).items()}
        values = [_from_json(c, given[c]) if c in given else usual for c, usual in self._defaults]
        return Run(run.txn, [*run.values, *values], run.literals)


def _targets(change: tree.Change) -> Sequence[tree.Part]:
    if isinstance(change, tree.Update):
        return [each.target for each in change.assignments]
    return change.parts if isinstance(change, tree.Delete) else ()


def _is_position(table: Table, part: tree.Part) -> bool:
    column = table.by_name.get(str(part.of[0])) if isinstance(part, tree.Element) else None
    return column is not None and column.type.name == "list"


def _from_json(column: Column, item: Any) -> Any:
    try:
        return None if item is None else column.type.from_json(item)
    except Invalid as error:
        raise Invalid(f"invalid JSON value for {column.name}: {error}") from None


def compile_timestamp(using: tree.Using, scope: Scope) -> Term | None:
    """What it makes gives None for a timestamp that is unset."""
    if using.timestamp is None:
        return None
    term = compile_term(using.timestamp, types.BIGINT, "[timestamp]", scope)

    def timestamp(run: Run) -> Any:
        value = term(run)
        if value is None or value == _MIN_TIMESTAMP:
            raise Invalid(f"a TIMESTAMP cannot be {'null' if value is None else value}")
        return None if value is UNSET else value

    return timestamp
