"""Keeping literals as they were spelled, in an evaluator that keeps only their values.

pyoxigraph would make one term of "01" and "1", and of an xsd:int and an xsd:integer. So a literal
that it would change is *wrapped*: `MARK` goes before its datatype, which pyoxigraph then does not
know. Expressions take the mark off to get the value, and so do answers.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

import pyoxigraph as ox

from facetdb.models.rdf import terms

XSD = "http://www.w3.org/2001/XMLSchema#"
MARK = f"urn:facetdb:{os.urandom(6).hex()}:"
"""Random, so that no data holds it. A worker takes its parent's."""

NOW = f"<{MARK}now>"
"""Stands in a query's text for the time of the transaction that runs it."""

_ZONED = re.compile(r'(?:Z|[+-][0-9]{2}:[0-9]{2})"')
_TYPED = f'"^^<{XSD}'
_SURELY_KEPT = re.compile(
    rf'"(?:(?:0|-?[1-9][0-9]*)"\^\^<{XSD}integer|(?:true|false)"\^\^<{XSD}boolean'
    rf'|-?(?:0|[1-9][0-9]*)\.[0-9]{{0,17}}[1-9]"\^\^<{XSD}decimal'
    rf'|[1-9][0-9]{{3}}-[0-9]{{2}}-[0-9]{{2}}"\^\^<{XSD}date)>'
)


def wrappings(objects: Iterable[str]) -> dict[str, str]:
    """Those of the terms that must be wrapped, each with its wrapped form."""
    doubtful = list({t for t in objects if _TYPED in t and not _SURELY_KEPT.fullmatch(t)})
    return {
        term: f'"^^<{MARK}'.join(term.rsplit('"^^<', 1))
        for term, kept in zip(doubtful, canonical(doubtful), strict=True)
        if term != kept
    }


def wrapped(term: str) -> str:
    return wrappings([term]).get(term, term) if _TYPED in term else term


def zones(objects: Iterable[str]) -> set[bool]:
    """For each xsd:dateTime among the terms, whether it has a time zone."""
    return {bool(_ZONED.search(term)) for term in objects if term.endswith("#dateTime>")}


def held_graph(graph: str) -> str:
    """A query cannot name a blank node, so a graph that has one for its name is given an IRI."""
    return f"<{MARK}{graph[2:]}>" if graph[:1] == "_" else graph


def canonical(objects: list[str]) -> list[str]:
    """What the evaluator makes of each term, which is found by trying."""
    if not objects:
        return []
    lines = "".join(f"<n:{at}> <n:> {term} .\n" for at, term in enumerate(objects))
    store, kept = ox.Store(), list(objects)
    store.extend(ox.parse(lines, ox.RdfFormat.N_QUADS, lenient=True))
    for quad in store:
        kept[int(str(quad.subject)[3:-1])] = terms.text(quad.object)
    return kept


def typed(lexical: object, datatype: object) -> ox.Literal | None:
    """STRDT, with its result wrapped if need be."""
    if not (isinstance(lexical, ox.Literal) and isinstance(datatype, ox.NamedNode)):
        return None
    is_tagged = datatype.value in (terms.LANG_STRING, terms.DIR_LANG_STRING)
    if is_tagged or lexical.datatype.value != terms.XSD_STRING:
        return None
    made = ox.Literal(lexical.value, datatype=datatype)
    return made if wrapped(str(made)) == str(made) else _marked(lexical.value, datatype.value)


def as_found(extreme: object, found: ox.Literal) -> object:
    """The term whose value MIN or MAX chose. `found` has a line for each that was wrapped."""
    candidates = sorted(line.split(" ", 1) for line in found.value.split("\n") if line)
    values = canonical([f"{ox.Literal(text)}^^<{kind[len(MARK) :]}>" for kind, text in candidates])
    if str(extreme) not in values:
        return extreme
    kind, text = candidates[values.index(str(extreme))]
    return ox.Literal(text, datatype=ox.NamedNode(kind))


def _marked(lexical: str, datatype: str) -> ox.Literal:
    return ox.Literal(lexical, datatype=ox.NamedNode(MARK + datatype))
