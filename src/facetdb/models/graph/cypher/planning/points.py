"""Statements that only fetch one node by a unique key. They need no steps and no rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from facetdb.core import indexes, values
from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.models.graph import indexed
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.running.finding import has_one_term
from facetdb.models.graph.cypher.syntax.tree import Constant, Operation, Parameter, Property
from facetdb.models.graph.cypher.values import order
from facetdb.models.graph.layout import decode_node
from facetdb.models.graph.properties import term


class Point(NamedTuple):
    entries: bytes
    """The prefix of the index."""
    label: str
    field: str
    value: Constant | Parameter
    names: Sequence[str]
    """The properties that it returns. With none, it returns the node."""

    def rows(self, txn: Transaction, parameters: Mapping[str, Any]) -> list[tuple[Any, ...]] | None:
        """None if only the steps can tell. With `names`, it is fit for `Runner.glance`."""
        entries, label, field, value, names = self
        sought = parameters[value.name] if isinstance(value, Parameter) else value.value
        if not has_one_term(sought):
            return None
        if names:
            stored = txn.follow(entries + term(sought))
        else:
            stored = (key := txn.get(entries + term(sought))) and txn.get(key)
        if stored is None:
            return []
        labels, properties, _ = values.decode(stored)
        if label not in labels or not order.equals(properties.get(field), sought):
            return []
        return [tuple(map(properties.get, names)) if names else (decode_node(key or b"", stored),)]


def point_of(query: bound.Query, container: Container) -> Point | None:
    match [branch.clauses for branch in query.branches]:
        case [
            (
                bound.Match((node,), (), (), conditions, _, False),
                bound.Projection(items, (), (), False, (), None, None),
            )
        ]:
            returned = [dict(items)[symbol] for symbol in query.branches[0].results]
        case _:
            return None
    names = [each.name for each in returned if isinstance(each, Property) and each.of is node]
    if len(names) < len(returned) and returned != [node]:
        return None
    match conditions:
        case (
            Operation(":", (bound.Symbol(), Constant(str(label)))),
            Operation("=", (Property(bound.Symbol(), field), Constant() | Parameter() as value)),
        ):
            index = indexed.index_on(container, indexed.LABEL, label, [field])
            if index is not None and index.unique:
                return Point(indexes.prefix(index), label, field, value, names)
    return None
