"""What the readers share: the document, its faults, and the way from pyoxigraph's terms to ours.

pyoxigraph has the grammars, but it aborts the process on some input and misreads some other. So
each reader passes a document on in pieces that it has checked.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from hashlib import blake2b
from typing import IO, Any, cast

import pyoxigraph as ox

from facetdb.errors import BadFile
from facetdb.models.rdf.terms import DEFAULT_GRAPH, DIR_LANG_STRING, LANG_STRING, Quad

BLOCK = 1 << 20
MAX_TERM = 8 << 20
TOO_LONG = f"a term here has no end, or more than {MAX_TERM >> 20} MB"

_POSITION = re.compile(r"^Parser error (at|between) line .*?: ")
_RELATIVE = "No scheme found in an absolute IRI"
_UNTAGGED = f"<{LANG_STRING}>", f"<{DIR_LANG_STRING}>"


class Document:
    """One document. Its blank nodes get names that no other has."""

    def __init__(
        self,
        name: str,
        open: Callable[[], AbstractContextManager[IO[bytes]]],
        base: str | None = None,
        contexts: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.base = name, base
        self.open = open
        """It may be called twice."""
        self.contexts = contexts or {}
        """The JSON of the only remote contexts that JSON-LD may use, by URL."""
        self.notes: dict[str, str] = {}
        self.languages: dict[str, str] = {}
        """How a tag, which pyoxigraph puts in lower case, is spelled where the parser now is."""
        self._salt = os.urandom(16)

    def fault(self, line: int, column: int, cause: str | SyntaxError) -> BadFile:
        said = cause if isinstance(cause, str) else _POSITION.sub("", cause.msg)
        said = said.replace(_RELATIVE, "a relative IRI needs a base; pass --base IRI")
        said = "".join(c if c.isprintable() else repr(c)[1:-1] for c in said[:300])
        return BadFile(f"{self.name}, line {line}, column {column}: {said}")

    def quads(self, parsed: Iterator[ox.Quad], *, named: bool) -> Iterator[Quad]:
        """`named` says whether the format has graphs."""
        graph, languages = DEFAULT_GRAPH, self.languages
        for quad in parsed:
            subject, object_ = str(quad.subject), str(quad.object)
            if subject[0] == "_":
                subject = self._blank(subject)
            if object_[0] != '"':
                if object_[0] == "_" or " " in object_:
                    object_ = self._term(quad.object)
            elif object_.endswith(_UNTAGGED):  # Only some of the grammars refuse it.
                raise SyntaxError("a literal of the datatype rdf:langString must have a language")
            elif languages and object_[-1] not in '">':
                head, _, tag = object_.rpartition("@")
                object_ = f"{head}@{tag}" if (tag := languages.get(tag, tag)) else head
            if named:
                graph = self._term(quad.graph_name)
            yield graph, subject, str(quad.predicate), object_

    def _term(self, term: Any) -> str:
        if isinstance(term, ox.DefaultGraph):
            return DEFAULT_GRAPH
        if isinstance(term, ox.Triple):
            return f"<<( {self._term(term.subject)} {term.predicate} {self._term(term.object)} )>>"
        return self._blank(str(term)) if isinstance(term, ox.BlankNode) else str(term)

    def _blank(self, label: str) -> str:
        """A hash, since a table of the labels would grow with the document."""
        return "_:b" + blake2b(self._salt + label.encode(), digest_size=12).hexdigest()


class _Feed:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece, self._at = filter(None, pieces), b"", 0

    def read(self, size: int) -> bytes:
        if self._at >= len(self._piece):
            self._piece, self._at = next(self._pieces, b""), 0
        self._at += size
        return self._piece[self._at - size : self._at]


def parse_pieces(pieces: Iterator[bytes], format: ox.RdfFormat, base: str | None) -> ox.QuadParser:
    """A piece is asked for only when the quads of the earlier ones have been taken."""
    return ox.parse(cast("IO[bytes]", _Feed(pieces)), format, base_iri=base)
