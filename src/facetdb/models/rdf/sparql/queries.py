"""Running a query in a transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from facetdb.core import catalog, deadlines
from facetdb.core.access import SELECT
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument, QueryError
from facetdb.models.rdf import quads
from facetdb.models.rdf.sparql.answers import Answer
from facetdb.models.rdf.sparql.derived import Sights
from facetdb.models.rdf.sparql.inference import REGIMES
from facetdb.models.rdf.sparql.processes import Died
from facetdb.models.rdf.sparql.spelling import NOW, XSD
from facetdb.models.rdf.sparql.syntax.requests import Dataset, Query
from facetdb.models.rdf.sparql.syntax.texts import Facts
from facetdb.models.rdf.terms import Quad

Fetch = Callable[[str], Iterator[Quad]]
"""Reads the document that has an IRI. It raises `BadFile` for one that is missing or malformed."""


@dataclass(frozen=True)
class Options:
    infer: str | None = None
    timeout: float | None = deadlines.TIMEOUT
    """For each query, and each WHERE of an update. Loading the derived store does not count."""
    dataset: Dataset | None = None
    """In place of the query's own."""
    fetch: Fetch | None = None
    """Without it LOAD is refused."""

    def __post_init__(self) -> None:
        if self.infer not in (None, *REGIMES):
            raise InvalidArgument(f'infer is "rdfs" or "owl-rl", not {self.infer!r:.60}')
        deadlines.seconds_of(self.timeout)


def evaluate(txn: Transaction, query: Query, options: Options) -> Answer:
    txn.spend(UNBOUNDED)
    rdf = catalog.shared(txn, quads.NAMESPACE, SELECT)
    is_plain = not (options.infer or options.dataset or query.dataset)
    if is_plain and query.look_up and (rows := query.look_up.rows(txn)):
        return Answer(query.form, query.columns, rows)
    default, named = options.dataset or query.dataset or Dataset()
    view = options.infer, default, named if query.uses_graphs else ()
    derived = txn.store.owned(Sights).of(txn.store, rdf)
    with derived.lend(txn, rdf, view) as process:
        check = deadlines.Deadline(options.timeout, lambda: txn.spend(0)).left
        listed = list(named or ())

        def graphs() -> list[str]:
            if named is None and not listed:
                listed.extend(process.ask(check, "graphs"))
            return listed

        def answer(facts: Facts) -> Any:
            if NOW in (text := query.written(facts)):
                now = datetime.fromtimestamp(txn.now / 1000, UTC).isoformat()
                text = text.replace(NOW, f'"{now}"^^<{XSD}dateTime>')
            return process.ask(check, "evaluate", text, view, query.cased, facts.huge)

        try:
            facts = Facts(*process.state.facts, frozenset(derived.zones), graphs)
            found = None if query.huge else answer(facts)
            found = answer(facts._replace(huge=True)) if found is None else found
        except Died:
            said = "the query ran out of memory, or is too complex; narrow it or divide it"
            raise QueryError(said).coded("53200") from None
        if options.infer or len(default) > 1:
            process.views.add(view)
    return Answer(query.form, query.columns, found)
