"""Applying an update to the quads in the engine. Only a WHERE needs the derived store."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from facetdb.core import catalog
from facetdb.core.access import DELETE, INSERT, SELECT
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import AlreadyExists, BadFile, InvalidArgument, NotFound, Unsupported
from facetdb.models.rdf import quads
from facetdb.models.rdf.sparql.queries import Fetch, Options, evaluate
from facetdb.models.rdf.sparql.syntax.requests import Change, Load, Management, Update
from facetdb.models.rdf.terms import DEFAULT_GRAPH, Quad

MAX_QUADS = 5_000_000
"""That one DELETE or INSERT may make from its template, or one LOAD read."""

_NEEDS = {
    "CREATE": (INSERT,),
    "ADD": (SELECT, INSERT),
    **dict.fromkeys(("CLEAR", "DROP"), (SELECT, DELETE)),
    **dict.fromkeys(("COPY", "MOVE"), (SELECT, INSERT, DELETE)),
}


def run(runner: Runner, update: Update, options: Options) -> dict[str, int]:
    """Until it commits, one that reads holds no lock that a runaway could keep."""
    if options.fetch is None and any(isinstance(each, Load) for each in update):
        raise Unsupported(
            "LOAD is not supported unless the owner allows a folder, with load_from= in Python or "
            "facetdb sparql --load-from. Or use facetdb import. Nothing was written."
        )
    reads = any(not isinstance(each, Change) or each.where for each in update)
    return runner.write(lambda txn: _apply(txn, update, options), long=reads)


def _apply(txn: Transaction, update: Update, options: Options) -> dict[str, int]:
    """Returns how many quads were named for deletion and for insertion, there before or not."""
    counts = Counter[str]()
    if not update:
        gate.require_login(txn)
    for operation in update:
        if isinstance(operation, Change):
            counts += _change(txn, operation, options)
        elif isinstance(operation, Management):
            _manage(txn, operation)
        elif options.fetch is not None:
            counts += _load(txn, operation, options.fetch)
    return dict(counts)


def _change(txn: Transaction, change: Change, options: Options) -> Counter[str]:
    needs = [DELETE] * bool(change.deletes) + [INSERT] * bool(change.inserts)
    rdf = catalog.shared(txn, quads.NAMESPACE, *needs or [SELECT])
    names: Sequence[str] = ()
    rows: list[tuple[str | None, ...]] = [()]
    if change.where is not None:
        if options.dataset and change.where.dataset:
            raise InvalidArgument("an update with USING or WITH cannot be given graphs to use too")
        names, rows = change.where.columns, list(evaluate(txn, change.where, options).rows())
    if len(rows) * max(len(change.deletes), len(change.inserts)) > MAX_QUADS:
        raise InvalidArgument(f"one update may name {MAX_QUADS:,} quads; make it in parts")
    deleted, inserted = (
        dict.fromkeys(_filled(txn, template, names, rows)) for template in change[:2]
    )
    quads.remove(txn, rdf, deleted)
    quads.add(txn, rdf, inserted)
    return Counter(quads_deleted=len(deleted), quads_inserted=len(inserted))


def _filled(
    txn: Transaction,
    template: list[Quad],
    names: Sequence[str],
    rows: Iterable[Sequence[str | None]],
) -> Iterator[Quad]:
    """A quad with an unbound variable, or that RDF does not allow, is passed over."""
    variables = [f"?{name}" for name in names]
    blanks = {term for quad in template for term in quad if term[:1] == "_"}
    for row in rows if template else ():
        txn.spend(4 * len(template))
        given = {name: term for name, term in zip(variables, row, strict=True) if term}
        given.update((blank, f"_:b{os.urandom(12).hex()}") for blank in blanks)
        for quad in template:
            graph, subject, predicate, object_ = (given.get(term, term) for term in quad)
            is_named = _is_node(predicate, "<") and (not graph or _is_node(graph, "<_"))
            if is_named and _is_node(subject, "<_") and object_[0] != "?":
                yield graph, subject, predicate, object_


def _is_node(term: str, beginnings: str) -> bool:
    return term[0] in beginnings and term[1] != "<"


def _load(txn: Transaction, load: Load, fetch: Fetch) -> Counter[str]:
    """All is read first, so that a SILENT one that fails adds nothing."""
    txn.spend(UNBOUNDED)
    rdf = catalog.shared(txn, quads.NAMESPACE, INSERT)
    try:
        found = list(islice(fetch(load.source), MAX_QUADS + 1))
    except BadFile:
        if load.silent:
            return Counter()
        raise
    if len(found) > MAX_QUADS:
        raise InvalidArgument(f"one LOAD may read {MAX_QUADS:,} quads; use facetdb import")
    quads.create_graph(txn, rdf, load.graph)
    quads.add(txn, rdf, ((graph or load.graph, s, p, o) for graph, s, p, o in found))
    return Counter(quads_inserted=len(found))


def _manage(txn: Transaction, operation: Management) -> None:
    verb, silent, graph, to = operation
    txn.spend(UNBOUNDED)
    rdf = catalog.shared(txn, quads.NAMESPACE, *_NEEDS[verb])
    if verb == "CREATE":
        if not quads.create_graph(txn, rdf, graph) and not silent:
            raise AlreadyExists(f"the graph {graph} exists; CREATE SILENT passes over that")
        return
    graphs = [graph]
    if graph in ("NAMED", "ALL"):
        graphs = quads.graphs(txn, rdf) + [DEFAULT_GRAPH] * (graph == "ALL")
    elif not quads.has_graph(txn, rdf, graph):
        if silent:
            return
        raise NotFound(f"there is no graph {graph}; {verb} SILENT passes over that")
    if verb in ("CLEAR", "DROP"):
        for each in graphs:
            (quads.clear_graph if verb == "CLEAR" else quads.drop_graph)(txn, rdf, each)
    elif graph != to:
        if verb != "ADD":
            quads.clear_graph(txn, rdf, to)
        for page in quads.scan(txn, rdf, graph):
            quads.add(txn, rdf, [(to, *quad[1:]) for quad in page])
        quads.create_graph(txn, rdf, to)
        if verb == "MOVE":
            quads.drop_graph(txn, rdf, graph)
