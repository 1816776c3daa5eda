"""Queries for what is said of one subject, which the keys answer without the derived store."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from facetdb.core.transaction import Transaction
from facetdb.models.rdf import quads
from facetdb.models.rdf.sparql.syntax.texts import Text
from facetdb.models.rdf.terms import DEFAULT_GRAPH

_MOST_BYTES, _FIRST_PAGE = 1 << 20, 64
_TRIPLE = re.compile(r"(<[^<>]*>) (?:(<[^<>]*>)|(\?\S+)) (\?\S+) \.")
_PREDICATE, _OBJECT = 2, 3


class LookUp(NamedTuple):
    given: tuple[str, ...]
    """The subject, and perhaps the predicate."""
    names: Sequence[str]
    places: Sequence[int]
    """For each column, its variable and its place in a quad."""

    def rows(self, txn: Transaction) -> bytes | None:
        """Those of the default graph, as the evaluator gives them. None if they are many."""
        lines, size = ["\t".join(self.names)], 0
        for page in txn.pages(*quads.span(DEFAULT_GRAPH, *self.given), first=_FIRST_PAGE):
            size += sum(len(key) + len(value) for key, value in page)
            if size > _MOST_BYTES:
                return None
            lines += ("\t".join([q[at] for at in self.places]) for q in quads.decode_all(page))
        return "\n".join([*lines, ""]).encode()


def of(select: Text) -> LookUp | None:
    """If it only selects the variables of one triple, whose subject is given and object is not."""
    match select:
        case ("SELECT", "", list(names), ("{", [[str(triple)]], "}"), []):
            if found := _TRIPLE.fullmatch(triple):
                subject, predicate, verb, object_ = found.groups()
                places = {verb: _PREDICATE, object_: _OBJECT}
                if verb != object_ and all(type(name) is str and name in places for name in names):
                    given = (subject, predicate) if predicate else (subject,)
                    return LookUp(given, names, [places[name] for name in names])
    return None
