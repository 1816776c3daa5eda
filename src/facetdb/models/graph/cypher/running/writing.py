"""The steps that change the graph. Each is given all of its rows, if any, as one batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from facetdb.models.graph.adjacency import Link, NodeId, Way
from facetdb.models.graph.cypher.errors import Deleted, Meaningless, WrongType
from facetdb.models.graph.cypher.running.operators import names
from facetdb.models.graph.cypher.running.run import Batch, Eval, Row, Run
from facetdb.models.graph.cypher.running.steps import (
    Batches,
    Plan,
    Work,
    evaluated,
    from_seed,
    rows_of,
    sliced,
)
from facetdb.models.graph.cypher.values import kinds, sizes
from facetdb.models.graph.cypher.values.kinds import KINDS, Walk, wrong_type
from facetdb.models.graph.layout import Properties
from facetdb.models.graph.store import BadItem, NewEdge, NewNode, still_has_edges

Write = Callable[[Run, Batch], None]
"""Acts on some rows, and fills in what it makes."""

_UNSTORABLE = kinds.MAP | kinds.ELEMENT | kinds.PATH
_EVERY_EDGE = Way((), "both")
_STEPS = 20


class Making(NamedTuple):
    slot: int
    labels: Sequence[Eval]
    properties: Eval | None
    ends: tuple[int, int] | None


def in_turn(write: Write) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        [rows] = batches
        parts = sliced(rows)
        for part in parts:
            _account(seed[0], len(part))
            write(seed[0], part)
        return parts

    return work


def create(elements: Sequence[Making], paths: Sequence[tuple[int, Eval]], merging: bool) -> Write:
    def properties_of(element: Making, row: Row) -> Properties:
        given = {} if element.properties is None else element.properties(row)
        if type(given) is not dict:
            raise wrong_type("the properties of a pattern", kinds.MAP, given)
        stored = _storable(given)
        if merging and len(stored) < len(given):
            name = next(name for name in given if name not in stored)
            raise Meaningless(f"MERGE cannot make a match for {name}, whose value is null")
        return stored

    def write(run: Run, rows: Batch) -> None:
        for element in elements:
            run.spend(_STEPS * len(rows))
            labels = [[n for label in element.labels for n in names(label(row))] for row in rows]
            properties: list[Properties] = []
            for _, some in evaluated(run, rows.copy(), partial(properties_of, element)):
                properties += some
                sizes.check(size := sizes.weigh(properties))
            run.graph.make_room(size)
            run.graph.memo.clear()
            run.count("properties_set", sum(map(len, properties)))
            with _first_refusal():
                if element.ends is None:
                    made: Sequence[Any] = _add_nodes(run, labels, properties)
                else:
                    ends = [(row[element.ends[0]], row[element.ends[1]]) for row in rows]
                    made = _add_edges(run, ends, labels, properties)
            for row, new in zip(rows, made, strict=True):
                row[element.slot] = new
        for slot, path in paths:
            for row in rows:
                row[slot] = path(row)

    return write


def merge(match: Plan, make: Write, on_create: Write, on_match: Write) -> Work:
    """Row by row, so that each sees what the earlier ones have made."""

    def work(batches: Batches, seed: Row) -> Batches:
        run: Run = seed[0]
        made: Batch = []
        for row in rows_of(batches):
            _account(run, 1)
            held, found = run.held, list(rows_of(from_seed(match, row)))
            run.held = held
            if found:
                on_match(run, found)
                if len(found) > 1:
                    run.hold_rows(found)
            else:
                make(run, found := [row])
                on_create(run, found)
            made += found
        return sliced(made)

    return work


def update(changes: Sequence[tuple[str, Eval, Sequence[Eval]]]) -> Write:
    def write(run: Run, rows: Batch) -> None:
        for row in rows:
            _account(run, 0)
            for kind, subject, operands in changes:
                if (element := subject(row)) is None:
                    continue
                wanted = kinds.NODE if kind.endswith("labels") else kinds.ELEMENT
                if not KINDS[type(element)] & wanted:
                    raise wrong_type("SET or REMOVE", wanted, element)
                _CHANGES[kind](run, element, *[operand(row) for operand in operands])

    return write


def delete(targets: Sequence[Eval], detach: bool) -> Write:
    def write(run: Run, rows: Batch) -> None:
        doomed = [each for row in rows for target in targets for each in _elements(target(row))]
        nodes = list(dict.fromkeys(each for each in doomed if type(each) is NodeId))
        graph = run.graph
        _delete_edges(run, [each for each in doomed if type(each) is Link])
        if detach:
            for fans in graph.adjacency.of(nodes, _EVERY_EDGE):
                for fan in fans:
                    _delete_edges(run, fan.links())
        graph.fetch(nodes)
        for node in nodes:
            if node not in graph.deleted:
                graph.store.remove_node(graph.node(node))
                graph.nodes.pop(node, None)
                graph.deleted.add(node)
                run.count("nodes_deleted")
        graph.memo.clear()
        graph.undetached += () if detach else nodes

    return write


def finish(run: Run) -> None:
    """A node may be deleted before its edges are, but not without them."""
    for nodes in sliced(run.graph.undetached):
        for node, fans in zip(nodes, run.graph.adjacency.of(nodes, _EVERY_EDGE), strict=True):
            if any(fans):
                raise still_has_edges(int(node), "use DETACH DELETE")


def _account(run: Run, rows: int) -> None:
    run.spend(_STEPS * rows)
    run.hold(0)


@contextmanager
def _first_refusal() -> Iterator[None]:
    try:
        yield
    except BadItem as error:
        raise error.cause from None


def _add_nodes(run: Run, labels: list[list[str]], properties: list[Properties]) -> list[NodeId]:
    labels = [list(dict.fromkeys(own)) for own in labels]
    ids = list(map(NodeId, run.graph.store.add_nodes(list(map(NewNode, labels, properties)))))
    if run.graph.store.container.veil is None:  # Or it may not read back as it was given.
        run.graph.nodes.update(
            zip(ids, zip(labels, properties, [None] * len(ids), strict=True), strict=True)
        )
    run.count("nodes_created", len(ids))
    run.count("labels_added", sum(map(len, labels)))
    return ids


def _add_edges(
    run: Run, ends: list[tuple[Any, Any]], types: list[list[str]], properties: list[Properties]
) -> list[Link]:
    edges = []
    for (source, target), named, own in zip(ends, types, properties, strict=True):
        for end in source, target:
            if type(end) is not NodeId:
                error = Meaningless if end is None else WrongType
                found = kinds.NAMES[kinds.kind_of(end)]
                raise error(f"a relationship needs a node at each end, not {found}")
            if end in run.graph.deleted:
                raise Deleted(f"node {end:d} has been deleted")
        if len(named) != 1:
            raise Meaningless("a relationship needs exactly one type")
        edges.append(NewEdge(source, named[0], target, own))
    ids = run.graph.store.add_edges(edges)
    links = [Link(id, *edge[:3]) for id, edge in zip(ids, edges, strict=True)]  # type: ignore[arg-type]
    if run.graph.store.container.veil is None:
        run.graph.edges.update(zip(links, properties, strict=True))
    run.graph.adjacency.forget()
    run.count("relationships_created", len(links))
    return links


def _delete_edges(run: Run, links: list[Link]) -> None:
    graph = run.graph
    _account(run, len(links) // 4)
    for link in links:
        if link.id not in graph.deleted:
            graph.store.delete_edge(*link)
            graph.edges.pop(link, None)
            graph.deleted.add(link.id)
            run.count("relationships_deleted")
    graph.adjacency.forget()


def _elements(value: Any) -> Iterator[NodeId | Link]:
    if type(value) is list:
        for item in value:
            yield from _elements(item)
    elif type(value) is Walk:
        yield from value.links
        yield from value.nodes
    elif type(value) in (NodeId, Link):
        yield value
    elif value is not None:
        raise wrong_type("DELETE", kinds.ELEMENT | kinds.PATH, value)


def _storable(given: Properties) -> Properties:
    """Without the nulls."""
    for name, value in given.items():
        _check_storable(name, value)
    return {name: value for name, value in given.items() if value is not None}


def _check_storable(name: str, value: Any) -> None:
    if type(value) is list:
        for item in value if not {int, str, float}.issuperset(map(type, value)) else ():
            _check_storable(name, item)
    elif KINDS[type(value)] & _UNSTORABLE:
        raise WrongType(f"the property {name} cannot hold a {kinds.NAMES[KINDS[type(value)]]}")


def _rewrite(run: Run, element: NodeId | Link, properties: Properties, labels: Any = None) -> None:
    graph = run.graph
    graph.memo.clear()
    if isinstance(element, Link):
        graph.edges[element] = graph.store.replace_edge(graph.edge(element), properties).properties
    else:
        old = graph.node(element)
        new = graph.store.replace_node(old, old.labels if labels is None else labels, properties)
        graph.nodes[element] = new[1:]


def _set_property(run: Run, element: NodeId | Link, name: Any, value: Any) -> None:
    if type(name) is not str:
        raise wrong_type("the name of a property", kinds.STRING, name)
    _set_properties(run, element, {name: value})


def _set_properties(run: Run, element: NodeId | Link, source: Any, replace: bool = False) -> None:
    if not KINDS[type(source)] & (kinds.MAP | kinds.ELEMENT):
        raise wrong_type("SET", kinds.MAP | kinds.ELEMENT, source)
    old, given = run.graph.properties(element), run.graph.properties(source)
    stored = _storable(given) if given is source else given
    removed = (old.keys() if replace else old.keys() & given.keys()) - stored.keys()
    if stored or removed:
        run.count("properties_set", len(stored) + len(removed))
        _rewrite(
            run, element, {n: value for n, value in (old | stored).items() if n not in removed}
        )


def _relabel(run: Run, node: NodeId, given: Sequence[Any], add: bool) -> None:
    old, properties, _ = run.graph.nodes[node]
    named = dict.fromkeys(name for each in given for name in names(each))
    new = [*old, *(n for n in named if n not in old)] if add else [n for n in old if n not in named]
    if len(new) != len(old):
        run.count("labels_added" if add else "labels_removed", abs(len(new) - len(old)))
        _rewrite(run, node, properties, new)


_CHANGES: dict[str, Callable[..., None]] = {
    "property": _set_property,
    "merge": _set_properties,
    "replace": lambda run, element, source: _set_properties(run, element, source, replace=True),
    "add labels": lambda run, node, *given: _relabel(run, node, given, add=True),
    "remove labels": lambda run, node, *given: _relabel(run, node, given, add=False),
}
