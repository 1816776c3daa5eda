"""A server that speaks Bolt, as Neo4j does, as a source.

Each node keeps its element id as an import key, by which its edges find it, so no table of ids is
held in memory. The keys have a space of their own for each copy.
"""

import os
from collections import Counter
from collections.abc import Callable
from datetime import UTC, timezone
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from facetdb.core.access import INSERT, SELECT
from facetdb.core.scalars import SECOND, Duration, Point, with_nanoseconds
from facetdb.errors import Unsupported
from facetdb.models.graph.beneath import open_store
from facetdb.models.graph.cypher import schema
from facetdb.models.graph.cypher.syntax.tree import CreateIndex
from facetdb.models.graph.cypher.values import calendars
from facetdb.models.graph.loading import EdgeLoader
from facetdb.models.graph.store import BadItem, GraphStore, ImportKey, NewNode
from facetdb.transfer.moving.move import NOTHING, Move, batches, malformed, taken

try:
    import neo4j
    from neo4j import exceptions, spatial, time
except ImportError:
    raise Unsupported("a Bolt source needs its driver; install the extra facetdb[neo4j]") from None

_NODES, _EDGES = "graph (nodes)", "graph (edges)"
_FAILURES = exceptions.Neo4jError, exceptions.DriverError, OSError, ValueError
_READ_NODES = "MATCH (n) RETURN elementId(n), labels(n), properties(n)"
_READ_EDGES = "MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b), properties(r)"


def copy(move: Move, url: str) -> None:
    with move.reading(url, _FAILURES, lambda error: isinstance(error, exceptions.AuthError)):
        driver, database = _connect(url)
        with driver, driver.session(database=database, default_access_mode="READ") as session:
            _claim(open_store(move.txn, SELECT), session.run)
            _define(move, session.run)
            _list_others(move, driver, session.run)
            _Load(move, session.run).run()


def _connect(url: str) -> tuple[neo4j.Driver, str | None]:
    try:
        parts = urlsplit(url)
        login = unquote(parts.username or ""), unquote(parts.password or "")
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], path="").geturl()
        driver = neo4j.GraphDatabase.driver(bare, auth=login if any(login) else None)
    except (ValueError, exceptions.ConfigurationError):
        raise malformed("bolt://user:password@host:port/database") from None
    return driver, unquote(parts.path.strip("/")) or None


def _claim(graph: GraphStore, run: Callable[..., Any]) -> None:
    """Nodes have no names, so it is a label in use that shows a second copy of one source."""
    labels = run("CALL db.labels()").value()
    if used := [f"nodes labelled {each}" for each in labels if any(graph.nodes(each, {}))]:
        raise taken(used)


def _define(move: Move, run: Callable[..., Any]) -> None:
    for constraint in run("SHOW CONSTRAINTS").data():
        name, kind = constraint["name"], constraint["type"]
        if kind.endswith(("UNIQUENESS", "KEY")):
            move.attempt(f"the constraint {name}", partial(_index, move, constraint, True))
            if kind.endswith("KEY"):
                move.change(f"the constraint {name}", "its properties may now be missing")
        else:
            move.leave(f"the constraint {name}", f"FacetDB has none of the type {kind}")
    for index in run("SHOW INDEXES").data():
        subject, kind = f"the index {index['name']}", index["type"]
        if kind == "LOOKUP" or index.get("owningConstraint"):
            continue  # Every graph is stored by label and type, and a constraint is an index.
        if kind == "RANGE":
            move.attempt(subject, partial(_index, move, index, False))
        else:
            move.leave(subject, f"FacetDB has no {kind} indexes of the graph")


def _index(move: Move, found: dict[str, Any], unique: bool) -> None:
    on = found["entityType"] != "NODE", found["labelsOrTypes"][0], tuple(found["properties"])
    schema.define(move.txn, CreateIndex(found["name"], False, *on, unique))


def _list_others(move: Move, driver: neo4j.Driver, run: Callable[..., Any]) -> None:
    own = run("RETURN 1").consume().database
    for kind, column in ("database", "name"), ("user", "user"):
        try:
            with driver.session(database="system", default_access_mode="READ") as system:
                names = set(system.run(f"SHOW {kind.upper()}S").value(column))
        except exceptions.ClientError:
            move.leave(f"other {kind}s, if any", "the server would not list them")
            continue
        for name in sorted(names - {own, "system"} if kind == "database" else names):
            reason = "FacetDB has one graph" if kind == "database" else "FacetDB has its own users"
            move.leave(f"the {kind} {name}", reason)


class _Load:
    def __init__(self, move: Move, run: Callable[..., Any]) -> None:
        self._move, self._run = move, run
        self._graph = open_store(move.txn, SELECT, INSERT)
        self._space = f"copy {os.urandom(4).hex()}"
        self._unknown: Counter[tuple[str, str]] = Counter()

    def run(self) -> None:
        layout, move = self._graph.layout, self._move
        for name, noun, pattern, prefix, load in [
            (_NODES, "node", "(n)", layout.nodes, self._nodes),
            (_EDGES, "edge", "()-[n]->()", layout.edges, self._edges),
        ]:
            before = move.count(prefix)
            written = load(self._count(pattern))
            stored = move.count(prefix) - before
            move.verify(name, noun, written, stored, self._count(pattern), live=True)
        for (name, kind), count in self._unknown.items():
            subject = f"{count:,} of the values of the property {name}"
            move.leave(subject, f"FacetDB has no {kind}", is_data=True)

    def _count(self, pattern: str) -> int:
        return int(self._run(f"MATCH {pattern} RETURN count(n)").value()[0])

    def _nodes(self, expected: int) -> int:
        written = 0
        for batch in batches(self._run(_READ_NODES)):
            nodes = [
                NewNode(labels, self._properties(properties), ImportKey(self._space, id_))
                for id_, labels, properties in batch
            ]
            try:
                written += len(self._graph.add_nodes(nodes))
            except BadItem as error:
                raise _refused(f"the node {batch[error.position][0]}", error) from None
            self._move.tell(_NODES, written, expected)
        return written

    def _edges(self, expected: int) -> int:
        loader, written = EdgeLoader(self._graph), 0
        for batch in batches(self._run(_READ_EDGES)):
            ends = self._ends(loader, batch)
            properties = [self._properties(edge[3]) for edge in batch]
            try:
                if batch:
                    loader.add(ends[::2], [edge[1] for edge in batch], ends[1::2], properties)
            except BadItem as error:
                raise _refused(f"an edge from the node {batch[error.position][0]}", error) from None
            written += len(batch)
            self._move.tell(_EDGES, written, expected)
        loader.finish()
        return written

    def _ends(self, loader: EdgeLoader, batch: list[Any]) -> list[int]:
        """Each edge's two nodes. An edge that lacks one is taken out of the batch."""
        while True:
            try:
                return loader.resolve([edge[at] for edge in batch for at in (0, 2)], self._space)
            except BadItem as error:
                del batch[error.position // 2]
                self._move.skip(_EDGES, "its node was made after the nodes had been read")

    def _properties(self, given: dict[str, Any]) -> dict[str, Any]:
        properties = {}
        for name, value in given.items():
            try:
                properties[name] = _value(value)
            except Unsupported as error:
                self._unknown[name, str(error)] += 1
        return properties


def _refused(what: str, error: BadItem) -> Exception:
    return type(error.cause)(f"{what} cannot be stored: {error}. {NOTHING}.")


def _value(given: Any) -> Any:
    if given is None or isinstance(given, str | int | float | bytes):
        return given
    if isinstance(given, time.Duration):
        return Duration(given.months, given.days, given.seconds * SECOND + given.nanoseconds)
    if isinstance(given, spatial.Point):
        return Point(given.srid or 0, tuple(given))
    if isinstance(given, list):
        return list(map(_value, given))
    if isinstance(given, dict):
        return {name: _value(item) for name, item in given.items()}
    if isinstance(given, time.Date):
        return given.to_native()
    if isinstance(given, time.Time | time.DateTime):
        return with_nanoseconds(_zoned(given), given.nanosecond)
    raise Unsupported(type(given).__name__)


def _zoned(given: Any) -> Any:
    """Python's own value, with its zone no longer one of pytz."""
    native, offset = given.to_native(), given.utcoffset()
    if offset is None:
        return native
    fixed, name = native.replace(tzinfo=timezone(offset)), getattr(given.tzinfo, "zone", None)
    if name is None or isinstance(given, time.Time):
        return fixed
    return fixed.astimezone(UTC if name == "UTC" else calendars.zone_named(name))
