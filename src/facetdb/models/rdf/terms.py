"""RDF terms as they are stored: each is its text in N-Triples.

    <http://example.org/a>    _:b1    "chat"@fr    "01"^^<http://www.w3.org/2001/XMLSchema#int>

Escapes are the canonical ones, which `pyoxigraph` writes too, so no term holds a control character.
Two terms are the same exactly when their texts are, but for the case of a language tag. A literal
is never rewritten by its value: "01" and "1" differ. An object may also be `<<( s p o )>>`.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from facetdb.errors import InvalidArgument

if TYPE_CHECKING:
    import pyoxigraph as ox

Quad = tuple[str, str, str, str]
"""Graph, subject, predicate and object."""

DEFAULT_GRAPH = ""
XSD_STRING = "http://www.w3.org/2001/XMLSchema#string"
LANG_STRING = "http://www.w3.org/1999/02/22-rdf-syntax-ns#langString"
DIR_LANG_STRING = "http://www.w3.org/1999/02/22-rdf-syntax-ns#dirLangString"

_ESCAPE = re.compile(r"\\(u....|.)")
_ESCAPED = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", '"': '"', "\\": "\\"}


class Parts(NamedTuple):
    kind: str
    """One of "iri", "blank", "literal" and "triple"."""
    value: str
    """An IRI without its brackets, a literal's lexical form, or else the term's own text."""
    datatype: str | None = None
    language: str | None = None


def iri(value: str) -> str:
    """The term for an absolute IRI. Anything else raises."""
    from pyoxigraph import NamedNode

    try:
        return str(NamedNode(value))
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{value!r:.200} is not an absolute IRI: {error}") from None


def text(term: ox.NamedNode | ox.BlankNode | ox.Literal | ox.Triple | ox.DefaultGraph) -> str:
    """The stored form of one of pyoxigraph's terms."""
    kind = type(term).__name__
    if kind == "DefaultGraph":
        return DEFAULT_GRAPH
    return f"<<( {term} )>>" if kind == "Triple" else str(term)


def parts(term: str) -> Parts:
    if term[0] == "<":
        return Parts("triple", term) if term[1] == "<" else Parts("iri", term[1:-1])
    if term[0] == "_":
        return Parts("blank", term)
    value, _, suffix = term[1:].rpartition('"')
    if "\\" in value:
        value = _ESCAPE.sub(lambda m: _ESCAPED.get(m[1]) or chr(int(m[1][1:], 16)), value)
    if suffix.startswith("@"):
        return Parts(
            "literal", value, DIR_LANG_STRING if "--" in suffix else LANG_STRING, suffix[1:]
        )
    return Parts("literal", value, suffix[3:-1] or XSD_STRING)


def folded(term: str) -> str:
    """With any language tag in lower case, which is what tells one term from another."""
    if term[-1] in '">' or term[0] != '"':
        return term
    head, at, language = term.rpartition("@")
    return head + at + language.lower()


def line(quad: Quad) -> str:
    """In N-Quads, with its line end."""
    graph, subject, predicate, object_ = quad
    return f"{subject} {predicate} {object_}{graph and ' '}{graph} .\n"
