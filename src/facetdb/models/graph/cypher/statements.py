"""A statement from its text to its rows. Parsed statements and their plans are cached."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.runners import Runner
from facetdb.core.security import gate, leases
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.graph.beneath import open_store
from facetdb.models.graph.cypher import explaining, schema
from facetdb.models.graph.cypher.checking.clauses import check
from facetdb.models.graph.cypher.errors import (
    BadSyntax,
    MissingParameter,
    OutOfMemory,
    too_deep,
    unsupported,
)
from facetdb.models.graph.cypher.planning.planner import Planned, plan
from facetdb.models.graph.cypher.running import results, writing
from facetdb.models.graph.cypher.running.run import Run, Select
from facetdb.models.graph.cypher.running.steps import from_seed
from facetdb.models.graph.cypher.running.view import View
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.parser import parse
from facetdb.models.graph.cypher.values import outside, sizes

Rows = list[tuple[Any, ...]]

MAX_TEXT = 4 << 20
_CACHED_TEXT, _CACHED_STATEMENTS, _CACHED_PLANS = 20_000, 1000, 8

_cache: dict[str, Prepared] = {}


class Prepared:
    """A statement that is known to be sound. Any thread may run it, on any database."""

    def __init__(self, text: str) -> None:
        statement, self.mode = parse(text)
        self.definition = None if isinstance(statement, tree.Query) else statement
        self.checked = check(statement) if isinstance(statement, tree.Query) else None
        if self.mode and self.definition:
            raise unsupported(f"{self.mode} of a statement about an index or a constraint")
        self.columns = self.checked.query.names if self.checked else ()
        self.writes = self.checked is None or (self.checked.query.writes and self.mode != "EXPLAIN")
        self.glances = False
        """Whether its newest plan makes one read. It is only a guess at what the next will do."""
        self._plans: dict[Container, Planned] = {}

    def admit(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """The parameters that it uses, as Cypher's values."""
        if given is not None and type(given) is not dict and not isinstance(given, Mapping):
            raise InvalidArgument("the parameters of Cypher are given as a dict")
        wanted, given = self.checked.parameters if self.checked else (), given or {}
        taken = {name: outside.take(given[name]) for name in wanted if name in given}
        if len(taken) < len(wanted) and self.mode != "EXPLAIN":
            missing = ", ".join(f"${name}" for name in sorted(wanted) if name not in taken)
            raise MissingParameter(f"no value was given for {missing}")
        return taken

    def plan_for(self, container: Container) -> Planned:
        planned = self._plans.get(container)
        if planned is None:
            assert self.checked is not None
            if len(self._plans) >= _CACHED_PLANS:
                self._plans = {}
            planned = self._plans[container] = plan(self.checked, container)
            self.glances = bool(planned.point and planned.point.names and not self.mode)
        return planned


def cached(text: str) -> Prepared | None:
    """What `prepare` would give, if that takes no work."""
    return _cache.get(text)


def prepare(text: str) -> Prepared:
    if not isinstance(text, str):
        raise InvalidArgument(f"a statement is text, not {type(text).__name__}")
    if (prepared := _cache.get(text)) is not None:
        return prepared
    if len(text) > MAX_TEXT:
        raise BadSyntax(f"a statement may have {MAX_TEXT:,} characters; give data as parameters")
    try:
        text.encode()
        prepared = Prepared(text)
    except UnicodeEncodeError:
        raise InvalidArgument("the statement is not valid Unicode text") from None
    except BadSyntax as error:
        raise error.located(text) from None
    except RecursionError:
        raise too_deep() from None
    if len(text) <= _CACHED_TEXT:
        with suppress(KeyError, RuntimeError):  # Another thread may be doing the same.
            if len(_cache) >= _CACHED_STATEMENTS:
                del _cache[next(iter(_cache))]
        _cache[text] = prepared
    return prepared


class Execution:
    """One run of a statement in a transaction. `counts` and `plan` are set once the rows end."""

    __slots__ = (
        "_parameters",
        "_run",
        "_seconds",
        "_select",
        "counts",
        "lease",
        "plan",
        "prepared",
    )

    def __init__(
        self, prepared: Prepared, parameters: dict[str, Any], seconds: float, select: Select
    ):
        """`parameters` are as `admit` gave them."""
        self.prepared, self._parameters = prepared, parameters
        self._seconds, self._select = seconds, select
        self.counts: dict[str, int] = {}
        self.plan: list[explaining.Explained] | None = None
        self.lease: leases.Lease | None = None
        """The rights under which it ran, for whoever keeps its rows for later."""

    def again(self) -> Execution:
        return Execution(self.prepared, self._parameters, self._seconds, self._select)

    def through(self, runner: Runner) -> Rows:
        """All the rows. Until it commits, a write holds no lock that a runaway could keep."""
        if self.prepared.writes:
            return runner.write(self.rows, long=True)
        return runner.glance(self.rows) if self.prepared.glances else runner.read(self.rows)

    def rows(self, txn: Transaction) -> Rows:
        rows: Rows = []
        for batch in self.batches(txn):
            if rows:
                self._run.hold(sizes.weigh(batch))
            rows += batch
        return rows

    def batches(self, txn: Transaction) -> Iterator[Rows]:
        """The time for which their reader keeps them waiting is not counted."""
        prepared, self.lease = self.prepared, leases.take(txn)
        if prepared.checked is None:
            assert prepared.definition is not None
            txn.spend(UNBOUNDED)
            self.counts = schema.define(txn, prepared.definition)
            return
        if not prepared.checked.needs:
            gate.require_login(txn)
        store = open_store(txn, *prepared.checked.needs)
        try:
            steps, width, point = prepared.plan_for(store.container)
            found = point.rows(txn, self._parameters) if point and not prepared.mode else None
            if found is not None:
                yield from [found] * len(found)
                return
            view = View(store)
            run = self._run = Run(view, self._parameters, self._seconds, self._select)
            slots = [symbol.slot for symbol in prepared.checked.query.outputs]
            seed: list[Any] = [run] + [None] * (width - 1)
            if prepared.mode == "PROFILE":
                run.profile = Counter()
            for batch in () if prepared.mode == "EXPLAIN" else from_seed(steps, seed):
                for rows in results.rows(run, batch, slots) if slots else ():
                    left = run.seconds_left
                    yield rows
                    run.deadline = time.monotonic() + left
            if view.undetached:
                writing.finish(run)
            self.counts = run.counts
            self.plan = explaining.explain(steps, seed) if prepared.mode else None
        except MemoryError:
            raise OutOfMemory("there is not enough memory for the statement") from None
        except RecursionError:
            raise too_deep() from None
