"""The way in: a text is prepared once, planned for each version of its tables, and run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.security import gate, trail
from facetdb.core.transaction import Transaction
from facetdb.errors import Error, NotFound
from facetdb.models.wide.cql import system
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.results import KeyspaceSet, Outcome, Page
from facetdb.models.wide.cql.run import Heading, Options, Run, Scope, Term
from facetdb.models.wide.cql.running import batches
from facetdb.models.wide.cql.running.changes import ChangePlan, Write, compile_timestamp
from facetdb.models.wide.cql.running.selects import SelectPlan
from facetdb.models.wide.cql.schema import keyspaces, tables
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.storage.reader import Listed, Reader
from facetdb.models.wide.cql.syntax import tokens, tree
from facetdb.models.wide.cql.syntax.parser import Parsed, parse

MAX_TEXT = 16 << 20
NO_OPTIONS = Options()

Bind = Callable[[Sequence[Heading]], Sequence[Any]]
"""Makes the bound values, given the markers' names and types."""

_CACHED_TEXT, _CACHED_SHAPES, _CACHED_PLANS = 20_000, 2000, 16
_NEEDS = {tree.Select: (SELECT,), tree.Delete: (DELETE,)}
_UPSERT = INSERT, UPDATE
_LIFTED = tree.Select, tree.Insert, tree.Update, tree.Delete, tree.Batch


class Plan(NamedTuple):
    tables: list[Table]
    variables: list[Heading]
    select: SelectPlan | None = None
    changes: Sequence[ChangePlan] = ()
    timestamp: Term | None = None
    """That of a batch."""
    routing: Sequence[int] = ()
    """The markers from which a driver can compute a token."""


class Statement:
    """A tree, in a keyspace. It may be shared by threads, and by databases."""

    def __init__(self, parsed: Parsed, keyspace: str) -> None:
        self.tree, self.markers, self.keyspace = *parsed, keyspace
        self.writes = not isinstance(self.tree, tree.Select | tree.Describe | tree.Use)
        self.defines = isinstance(self.tree, tree.Definition)
        self._parts: Sequence[tree.Select | tree.Change] = ()
        if isinstance(self.tree, _LIFTED):
            self._parts = self.tree.changes if isinstance(self.tree, tree.Batch) else [self.tree]
        self._subjects = [self._subject(part) for part in self._parts]
        self.is_qualified = bool(self._parts) and all(part.table.keyspace for part in self._parts)
        """Whether it means the same in any keyspace."""
        self._system = [each for each in self._subjects if each[0] in system.KEYSPACES]
        self._virtual = None
        if isinstance(self.tree, tree.Select):
            self._virtual = system.find(*self._subjects[0][:2])
        self._plan: Plan | None = None
        self._veiled: dict[tuple[Table, ...], Plan] = {}
        """Users who see different things have different tables, and would displace `_plan`."""

    @property
    def likely_plan(self) -> Plan | None:
        """The last one that was made, which may be out of date."""
        return self._plan

    def plan(self, txn: Transaction) -> Plan:
        """This is where the catalog, and so the principal, is asked."""
        if self._system or not self._subjects:
            found = self._unstored(txn)
        else:
            found = [tables.lookup(txn, *subject) for subject in self._subjects]
        plan = self._plan
        if plan is None or plan.tables != found:
            plan = self._veiled.get(tuple(found)) or self._replan(txn, found)
        return plan

    def execute(self, plan: Plan, run: Run, options: Options) -> Outcome:
        txn, statement = run.txn, self.tree
        if plan.select is not None:
            if self._virtual is None:
                return plan.select.run(Reader(txn, plan.tables[0]), run, options)
            records = self._virtual.records(txn, options.address)
            return plan.select.run(Listed(txn, plan.tables[0], records), run, options)
        if isinstance(statement, _LIFTED):
            writes = [change.bind(run) for change in plan.changes]
            timestamp = plan.timestamp and plan.timestamp(run)
            timestamp = options.timestamp if timestamp is None else timestamp
            return batches.apply(txn, writes, timestamp, batch=isinstance(statement, tree.Batch))
        if isinstance(statement, tree.Use):
            keyspaces.require(txn, statement.keyspace)
            return KeyspaceSet(statement.keyspace)
        if isinstance(statement, tree.Describe):
            return _paged(system.describe(txn, statement, self.keyspace), options)
        from facetdb.models.wide.cql.schema.definitions import define

        return define(txn, statement, self.keyspace)

    def _subject(self, part: tree.Select | tree.Change) -> tuple[Any, ...]:
        needs: tuple[Privilege, ...] = _NEEDS.get(type(part), _UPSERT)
        if not isinstance(part, tree.Select):
            needs += (SELECT,) * bool(part.conditions)
        return part.table.keyspace or self.keyspace, part.table.name, *needs

    def _unstored(self, txn: Transaction) -> list[Table]:
        """For a statement that names a table of the system's, or none. It needs no grant yet."""
        gate.require_login(txn)
        if self._virtual is not None:
            return [self._virtual.table]
        if not self._system:
            return []
        keyspace, name = self._system[0][:2]
        if self.writes:
            said = f"{keyspace} is a system keyspace, so it cannot be changed"
            raise trail.refusal(txn, said, keyspace)
        raise NotFound(f"the table {keyspace}.{tokens.quote(name)} does not exist")

    def _replan(self, txn: Transaction, found: list[Table]) -> Plan:
        txn.spend(100 * len(found))
        plan, resolved = self._compile(txn, found)
        if not any(table.container.veil for table in found):
            self._plan = None if resolved else plan
        elif not resolved:
            if len(self._veiled) >= _CACHED_PLANS:
                self._veiled.clear()
            self._veiled[tuple(found)] = plan
        return plan

    def _compile(self, txn: Transaction, found: list[Table]) -> tuple[Plan, bool]:
        """A plan that named a user type must not be kept, as its tables do not show a change."""
        select, changes, timestamp = None, [], None
        scopes = [Scope(keyspaces.resolver(txn, table), table) for table in found]
        for part, table, scope in zip(self._parts, found, scopes, strict=True):
            if isinstance(part, tree.Select):
                select = SelectPlan(table, part, scope)
            else:
                changes.append(ChangePlan(table, part, scope))
        if isinstance(self.tree, tree.Batch):
            kind, using, _ = self.tree
            if using.ttl is not None:
                raise Invalid("a batch takes no TTL; give one to each of its statements")
            batches.check(kind, changes, using.timestamp is not None)
            if scopes and using.timestamp:
                scopes.append(scopes[0].aside())
                scopes[-1].table = "[batch]"
                timestamp = compile_timestamp(using, scopes[-1])
        declared = {at: each for scope in scopes for at, each in scope.variables.items()}
        if len(declared) != self.markers:
            raise Invalid("this statement has a bind marker where none can stand")
        variables = [declared[at] for at in range(self.markers)]
        named = any(scope.names_user_type for scope in scopes)
        return Plan(found, variables, select, changes, timestamp, _routing(found, scopes)), named


class Prepared(NamedTuple):
    """A text: a statement, and the constants that were lifted out of it."""

    statement: Statement
    literals: Sequence[str]

    def bind(self, txn: Transaction, bind: Bind) -> tuple[Plan, Run]:
        plan = self.statement.plan(txn)
        return plan, Run(txn, bind(plan.variables), self.literals)

    def run(self, txn: Transaction, bind: Bind, options: Options = NO_OPTIONS) -> Outcome:
        plan = self.statement.plan(txn)
        return self.statement.execute(plan, Run(txn, bind(plan.variables), self.literals), options)


def prepare(text: str, keyspace: str, *, lifting: bool = True) -> Prepared:
    """With `lifting`, a value of the wrong form is found only when the statement is run."""
    if len(text) > MAX_TEXT:
        raise Invalid(f"a statement may have {MAX_TEXT:,} characters at most; bind large values")
    return (_remembered if len(text) <= _CACHED_TEXT else _prepare)(text, keyspace, lifting)


def run_batch(
    txn: Transaction, kind: tree.BatchKind, parts: Sequence[tuple[Prepared, Bind]], options: Options
) -> Outcome:
    """A batch that a driver has put together from separate statements."""
    gate.require_login(txn)
    writes: list[Write] = []
    for prepared, bind in parts:
        if not isinstance(prepared.statement.tree, tree.Change):
            raise Invalid("a batch can hold only INSERT, UPDATE and DELETE")
        plan, run = prepared.bind(txn, bind)
        writes.append(plan.changes[0].bind(run))
    batches.check(kind, [write.plan for write in writes], False)
    return batches.apply(txn, writes, options.timestamp, batch=True)


def _paged(whole: Page, options: Options) -> Page:
    """Its paging state is the number of rows that have been given."""
    start = int.from_bytes(options.paging_state or b"")
    end = start + (options.page_size or len(whole.rows))
    state = end.to_bytes(4) if end < len(whole.rows) else None
    return Page(whole.headings, whole.rows[start:end], state)


def _routing(found: Sequence[Table], scopes: Sequence[Scope]) -> list[int]:
    if len({(scope.keyspace, scope.table) for scope in scopes if scope.variables}) != 1:
        return []
    markers = {column: at for scope in scopes for column, at in scope.markers.items()}
    routing = [markers[column] for column in found[0].partition if column in markers]
    return routing if len(set(found)) == 1 and len(routing) == len(found[0].partition) else []


def _prepare(text: str, keyspace: str, lifting: bool) -> Prepared:
    """Drivers write their values into the text, so texts that differ only in those share a plan."""
    shape, literals = tokens.lift(text) if lifting else ((), [])
    if literals and sum(len(part or "") for part in shape) <= _CACHED_TEXT:
        if (shape, keyspace) not in _shapes:
            if len(_shapes) >= _CACHED_SHAPES:
                _shapes.clear()
            _shapes[shape, keyspace] = _lifted(text, keyspace)
        if (shared := _shapes.get((shape, keyspace))) is not None:
            return Prepared(shared, literals)
    return Prepared(Statement(parse(text), keyspace), ())


def _lifted(text: str, keyspace: str) -> Statement | None:
    """None if what the statement means depends on the text of a constant."""
    try:
        parsed = parse(text, lifting=True)
        return Statement(parsed, keyspace) if isinstance(parsed.statement, _LIFTED) else None
    except Error:
        return None


_remembered = lru_cache(maxsize=2000)(_prepare)
_shapes: dict[tuple[tuple[str | None, ...], str], Statement | None] = {}
