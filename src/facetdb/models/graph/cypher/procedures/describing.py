"""The procedures with which Neo4j's tools learn what a graph holds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from facetdb.core.columns import backticked
from facetdb.core.transaction import UNBOUNDED
from facetdb.models.graph import indexed
from facetdb.models.graph.adjacency import NodeId
from facetdb.models.graph.cypher.errors import BadArgument
from facetdb.models.graph.cypher.procedures.table import PROCEDURES, Record, procedure
from facetdb.models.graph.cypher.running.finding import all_nodes
from facetdb.models.graph.cypher.running.run import Run
from facetdb.models.graph.cypher.values import kinds
from facetdb.models.graph.cypher.values.kinds import BOOLEAN, INTEGER, LIST, MAP, STRING
from facetdb.models.graph.layout import Edge, Node, Properties

VERSION = "5.26.0"
"""Of the Neo4j whose Cypher this is. Libraries choose their syntax by it."""

_SAMPLE = 1000
_SCHEMA_NAMES = {kinds.INTEGER: "Long", kinds.FLOAT: "Double", kinds.DATETIME: "DateTime"}
_SCHEMA_NAMES |= {kinds.LOCAL_DATETIME: "LocalDateTime", kinds.TIME: "Time"}
_SCHEMA_NAMES |= {kinds.LOCAL_TIME: "LocalTime", kinds.BYTES: "ByteArray"}
_APOC_NAMES = {kinds.DATETIME: "DATE_TIME", kinds.LOCAL_DATETIME: "LOCAL_DATE_TIME"}
_APOC_NAMES |= {kinds.TIME: "TIME", kinds.LOCAL_TIME: "LOCAL_TIME"}
_PROPERTY = {"propertyName": STRING, "propertyTypes": LIST, "mandatory": BOOLEAN}


@procedure("dbms.components", name=STRING, versions=LIST, edition=STRING)
def _components(run: Run) -> Iterator[Record]:
    """The version of Neo4j that this answers as."""
    yield {"name": "Neo4j Kernel", "versions": [VERSION], "edition": "community"}


@procedure("db.ping", success=BOOLEAN)
def _ping(run: Run) -> Iterator[Record]:
    """True."""
    yield {"success": True}


@procedure("db.awaitIndexes", INTEGER)
def _await_indexes(run: Run, seconds: int = 300) -> None:
    """Returns at once, since an index is complete when it appears."""


@procedure("db.awaitIndex", STRING, INTEGER)
def _await_index(run: Run, name: str, seconds: int = 300) -> None:
    """Returns at once, or fails if there is no such index."""
    if all(index.name != name for index in run.graph.store.container.indexes):
        raise BadArgument(f"the graph has no index named {name}")


for _name in ("dbms.components", "db.ping", "db.awaitindexes"):
    PROCEDURES[_name].needs = ()


@procedure("db.labels", label=STRING)
def _labels(run: Run) -> Iterator[Record]:
    """The labels that some node has."""
    labels = run.graph.store.labels()
    return ({"label": label} for label in labels if any(all_nodes(label)(run)))


@procedure("db.relationshipTypes", relationshipType=STRING)
def _types(run: Run) -> Iterator[Record]:
    """The types that some relationship has."""
    store = run.graph.store
    return (
        {"relationshipType": type} for type in store.edge_types() if any(store.edge_pages(type))
    )


@procedure("db.propertyKeys", propertyKey=STRING)
def _property_keys(run: Run) -> Iterator[Record]:
    """The names of all properties. It reads the whole graph."""
    names = {name for node in _nodes(run, None) for name in node.properties}
    names |= {name for edge in _edges(run, None) for name in edge.properties}
    return ({"propertyKey": name} for name in sorted(names))


@procedure("db.schema.nodeTypeProperties", nodeType=STRING, nodeLabels=LIST, **_PROPERTY)
def _node_properties(run: Run) -> Iterator[Record]:
    """The properties of each combination of labels. It reads every node."""
    groups = ((tuple(sorted(node.labels)), node.properties) for node in _nodes(run, None))
    for labels, described in _described(groups):
        yield {"nodeType": _spelled(labels), "nodeLabels": list(labels), **described}


@procedure("db.schema.relTypeProperties", relType=STRING, **_PROPERTY)
def _edge_properties(run: Run) -> Iterator[Record]:
    """The properties of each type. It reads every relationship."""
    for types, described in _described(
        ((edge.type,), edge.properties) for edge in _edges(run, None)
    ):
        yield {"relType": _spelled(types), **described}


@procedure(
    "apoc.meta.data",
    MAP,
    label=STRING,
    property=STRING,
    count=INTEGER,
    unique=BOOLEAN,
    index=BOOLEAN,
    type=STRING,
    array=BOOLEAN,
    other=LIST,
    elementType=STRING,
)
def _meta_data(run: Run, config: dict[str, Any] | None = None) -> Iterator[Record]:
    """Each label's and type's properties and relationships, from the first `sample` of each."""
    options = dict(config or {})
    sample = options.pop("sample", _SAMPLE)
    if options or type(sample) is not int:
        raise BadArgument("the only option of apoc.meta.data is the integer sample; -1 reads all")
    most, store = None if sample < 0 else sample, run.graph.store
    for label in store.labels():
        yield from _meta_properties(run, indexed.LABEL, label, islice(_nodes(run, label), most))
    others: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for name in store.edge_types():
        yield from _meta_properties(run, indexed.TYPE, name, islice(_edges(run, name), most))
        for edge in islice(_edges(run, name), most):
            run.graph.make_room(0)
            for label in run.graph.labels(NodeId(edge.source)):
                others[label, name].update(run.graph.labels(NodeId(edge.target)))
    for (label, name), targets in others.items():
        yield _meta(label, name, targets.total(), "RELATIONSHIP") | {"other": sorted(targets)}


def _meta_properties(
    run: Run, option: str, owner: str, sample: Iterable[Node | Edge]
) -> Iterator[Record]:
    found: dict[str, Counter[int]] = defaultdict(Counter)
    for element in sample:
        for name, value in element.properties.items():
            found[name][kinds.kind_of(value)] += 1
    for name, seen in found.items():
        [(kind, _)] = seen.most_common(1)
        index = indexed.index_on(run.graph.store.container, option, owner, [name])
        yield _meta(owner, name, seen.total(), _APOC_NAMES.get(kind, kinds.NAMES[kind])) | {
            "unique": bool(index and index.unique),
            "index": index is not None,
            "elementType": "node" if option == indexed.LABEL else "relationship",
        }


def _meta(label: str, name: str, count: int, type: str) -> dict[str, Any]:
    named = {"label": label, "property": name, "count": count, "unique": False, "index": False}
    return named | {"type": type, "array": type == "LIST", "other": [], "elementType": "node"}


def _nodes(run: Run, label: str | None) -> Iterator[Node]:
    for node in run.graph.store.nodes(label, {}):
        run.spend(UNBOUNDED)
        yield node


def _edges(run: Run, type: str | None) -> Iterator[Edge]:
    for edges in run.graph.store.edge_pages(type):
        run.spend(UNBOUNDED)
        yield from edges


def _described(
    elements: Iterable[tuple[tuple[str, ...], Properties]],
) -> Iterator[tuple[tuple[str, ...], Record]]:
    sizes: Counter[tuple[str, ...]] = Counter()
    seen: dict[tuple[str, ...], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for group, properties in elements:
        sizes[group] += 1
        for name, value in properties.items():
            seen[group][name][_schema_name(value)] += 1
    for group, size in sizes.items():
        if not seen[group]:
            yield group, {"propertyName": None, "propertyTypes": None, "mandatory": False}
        for name, types in seen[group].items():
            always = types.total() == size
            yield group, {"propertyName": name, "propertyTypes": sorted(types), "mandatory": always}


def _schema_name(value: Any) -> str:
    if type(value) is list:
        return f"{_schema_name(value[0]) if value else 'String'}Array"
    kind = kinds.kind_of(value)
    return _SCHEMA_NAMES.get(kind, kinds.NAMES[kind].title())


def _spelled(names: tuple[str, ...]) -> str:
    return "".join(":" + backticked(name) for name in names)
