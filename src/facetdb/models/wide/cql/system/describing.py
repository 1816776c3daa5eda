"""DESCRIBE. Things come in order of name, except that each follows whatever it needs.

A session begins in "main", where one of Cassandra's begins in no keyspace. So in "main", the forms
that would then cover every keyspace do so.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from facetdb.core.catalog import MAIN
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import missing
from facetdb.models.wide.cql.results import Page
from facetdb.models.wide.cql.run import Heading
from facetdb.models.wide.cql.schema.keyspaces import SYSTEM, Keyspace
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.system import inventory, node, statements
from facetdb.models.wide.cql.system.inventory import Listed
from facetdb.models.wide.cql.types.base import Type


class Element(NamedTuple):
    keyspace: str
    kind: str
    name: str
    statement: Callable[[], str]


Schema = dict[str, Listed]

_HEADINGS = ("keyspace_name", "type", "name", "create_statement")
_LISTS = {
    "KEYSPACES": "keyspace",
    "TABLES": "table",
    "COLUMNFAMILIES": "table",
    "TYPES": "type",
    "FUNCTIONS": "function",
    "AGGREGATES": "aggregate",
}
_KINDS = {"": ("table", "index"), "COLUMNFAMILY": ("table",)}
"""What a name may be, after the words that are not themselves the kind."""


def describe(txn: Transaction, statement: tree.Describe, keyspace: str) -> Page:
    if statement.what == "CLUSTER":
        return _cluster(keyspace)
    every = [*inventory.of_users(txn), *map(inventory.of_system, SYSTEM)]
    schema = {each.keyspace.name: each for each in sorted(every, key=lambda e: _order(e[0].name))}
    if statement.what in _LISTS:
        found = _listing(schema, _LISTS[statement.what], keyspace)
        return Page(_headings(_HEADINGS[:3]), [_identity(each) for each in found])
    found = _described(schema, statement, keyspace)
    return Page(_headings(_HEADINGS), [(*_identity(each), each.statement()) for each in found])


def _cluster(keyspace: str) -> Page:
    headings = _headings(("cluster", "partitioner", "snitch"))
    row = node.CLUSTER, node.PARTITIONER, "DynamicEndpointSnitch"
    if keyspace == MAIN or keyspace in SYSTEM:
        return Page(headings, [row])
    ring = types.map_of(types.TEXT, types.list_of(types.TEXT, True), True)
    owners = ((node.TOKEN, (f"/{node.LOOPBACK}:{node.GOSSIP_PORT}",)),)
    return Page(headings + _headings(["range_ownership"], ring), [(*row, owners)])


def _listing(schema: Schema, kind: str, keyspace: str) -> list[Element]:
    everywhere = kind == "keyspace" or keyspace == MAIN
    scope = schema.values() if everywhere else [_keyspace(schema, keyspace)]
    return [
        each
        for listed in scope
        for each in sorted(_elements(listed, False), key=lambda each: _order(each.name))
        if each.kind == kind
    ]


def _described(schema: Schema, statement: tree.Describe, keyspace: str) -> list[Element]:
    what, place, internals = statement
    if what in ("SCHEMA", "FULL SCHEMA"):
        names = [name for name in schema if what == "FULL SCHEMA" or name not in SYSTEM]
        return [each for name in names for each in _elements(schema[name], internals)]
    place = place or tree.Place(None, keyspace)
    if what.endswith("KEYSPACE") or (not what and not place.keyspace and place.name in schema):
        found = list(_elements(_keyspace(schema, place.name), internals))
        return found[:1] if what == "ONLY KEYSPACE" else found
    listed, kinds = _keyspace(schema, place.keyspace or keyspace), _KINDS.get(what, (what.lower(),))
    return _named(listed, kinds, place.name, internals)


def _named(listed: Listed, kinds: tuple[str, ...], name: str, internals: bool) -> list[Element]:
    """A table comes with its indexes."""
    for table in listed.tables if "table" in kinds else ():
        if table.name == name:
            return list(_with_indexes(table, internals))
    for each in _elements(listed, internals):
        if each.kind in kinds and each.name == name:
            return [each]
    raise missing(" or ".join(kinds), f"{listed.keyspace}.{quote(name):.80}")


def _keyspace(schema: Schema, name: str) -> Listed:
    if name not in schema:
        raise missing("keyspace", f"{quote(name):.80}")
    return schema[name]


def _elements(listed: Listed, internals: bool) -> Iterator[Element]:
    keyspace, name = listed.keyspace, listed.keyspace.name
    yield Element(name, "keyspace", name, partial(statements.keyspace, keyspace))
    for label in _types_in_order(keyspace):
        yield Element(name, "type", label, partial(statements.user_type, keyspace, label))
    for table in listed.tables:
        yield from _with_indexes(table, internals)


def _with_indexes(table: Table, internals: bool) -> Iterator[Element]:
    keyspace = table.keyspace
    yield Element(keyspace, "table", table.name, partial(statements.table, table, internals))
    for index in sorted(table.indexes, key=lambda each: _order(each.entry.name)):
        yield Element(keyspace, "index", index.entry.name, partial(statements.index, table, index))


def _types_in_order(keyspace: Keyspace) -> list[str]:
    ordered: dict[str, None] = {}

    def visit(type: Type) -> None:
        if type.label not in ordered:
            for member in type.members:
                visit(member)
            if type.name == "udt":
                ordered[type.label] = None

    for label in sorted(keyspace.types):
        visit(keyspace.user_type(label))
    return list(ordered)


def _identity(element: Element) -> tuple[str, str, str]:
    return quote(element.keyspace), element.kind, quote(element.name)


def _order(name: str) -> str:
    return name.casefold()


def _headings(names: Iterable[str], type: Type = types.TEXT) -> list[Heading]:
    return [Heading(name, type, "system", "describe") for name in names]
