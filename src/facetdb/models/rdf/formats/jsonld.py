"""Reading JSON-LD, a few of its outermost nodes at a time.

Those are the items of an array, or of the "@graph" of an object that has little else. The rest of
such an object may follow its "@graph", so the document is read twice. An error that is not one of
JSON is placed at the start of its outermost node.

JSON-LD's algorithm drops a triple that has a relative or malformed IRI. Here that is an error.
"""

import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import IO, Any, NamedTuple

import pyoxigraph as ox

from facetdb.models.rdf.formats import common
from facetdb.models.rdf.formats.common import Document
from facetdb.models.rdf.terms import Quad

MAX_NODE = 32 << 20
MAX_DEPTH = MAX_CHAIN = 64
MAX_WEIGHT = 8_000_000
"""The sum of the depths of a node's values: the parser keeps a copy of each for every level."""

_BATCH = 1 << 16
_LONGEST_TOKEN = 16
_SPACE = re.compile(r"[ \t\r\n]*")
_AROUND = {"@context", "@id", "@graph"}
_TOO_DEEP = f"its values are nested more than {MAX_DEPTH} deep"
_TOO_LARGE = (
    f"this node is too large to be read at once ({MAX_NODE >> 20} MB, and less if it is deep); "
    'list its parts in the outermost "@graph"'
)

_Enclose = Callable[[list[Any]], Any]
"""Makes a document of some nodes."""


class _Unfit(Exception):
    """What is wrong with a node, wherever that is."""


class _Node(NamedTuple):
    value: Any
    line: int
    column: int
    size: int = 0


def read(document: Document, format: ox.RdfFormat) -> Iterator[Quad]:
    with _scanner(document) as scanner:
        start = _Node(None, *scanner.place())
        around = None if scanner.peek() == "[" else scanner.outline()
    with _scanner(document) as scanner:
        if around is None:
            yield from _in_batches(document, list, scanner.items())
        elif around.get("@graph") == [] and around.keys() <= _AROUND:
            yield from _quads(document, lambda _: around, [start])  # For its own faults.
            yield from _in_batches(document, lambda n: around | {"@graph": n}, scanner.graph())
        else:
            yield from _quads(document, itemgetter(0), [scanner.node()])
        scanner.expect("")


def _in_batches(document: Document, enclose: _Enclose, nodes: Iterator[_Node]) -> Iterator[Quad]:
    batch, size = list[_Node](), 0
    for node in nodes:
        if batch and size + node.size > _BATCH:
            yield from _quads(document, enclose, batch)
            batch, size = [], 0
        batch.append(node)
        size += node.size
    if batch:
        yield from _quads(document, enclose, batch)


def _quads(document: Document, enclose: _Enclose, nodes: list[_Node]) -> Iterator[Quad]:
    """After an error the nodes are halved, until the one at fault is alone."""
    try:
        whole = _checked(document, enclose([node.value for node in nodes]))
        parsed = _parse(document, json.dumps(whole, allow_nan=False))
    except (SyntaxError, ValueError, MemoryError, _Unfit) as error:
        if len(nodes) == 1:
            cause = error if isinstance(error, SyntaxError) else str(error)
            raise document.fault(nodes[0].line, nodes[0].column, cause) from None
        for half in (nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]):
            yield from _quads(document, enclose, half)
    else:
        yield from parsed


def _parse(document: Document, text: str) -> list[Quad]:
    """A lenient parse keeps what a strict one would drop, and the case of language tags."""
    parsed = list(ox.parse(text, ox.RdfFormat.JSON_LD, base_iri=document.base, lenient=True))
    unmapped = [quad.predicate.value for quad in parsed if ":" not in quad.predicate.value]
    meant = [quad for quad in parsed if ":" in quad.predicate.value] if unmapped else parsed
    _check_terms(meant)
    document.languages.clear()
    if unmapped:
        tags = (getattr(quad.object, "language", None) for quad in meant)
        document.languages |= {tag.lower(): tag for tag in tags if tag}
        said = f"keys that no context gives a meaning, such as {unmapped[0]!r:.60}, were left out"
        document.notes.setdefault("unmapped", f"{said} of {document.name}, as JSON-LD has it")
        parsed = list(ox.parse(text, ox.RdfFormat.JSON_LD, base_iri=document.base))
    return list(document.quads(iter(parsed), named=True))


def _check_terms(quads: list[ox.Quad]) -> None:
    """Making a term again is what validates it. A blank node's label may be anything."""
    for term in {term for quad in quads for term in quad}:
        if isinstance(term, ox.Literal):
            if (language := term.language) is not None:
                _check(partial(ox.Literal, "", language=language), language)
            term = term.datatype
        if isinstance(term, ox.NamedNode):
            _check(partial(ox.NamedNode, term.value), term.value)


def _check(make: Callable[[], object], text: str) -> None:
    try:
        make()
    except ValueError as error:
        raise _Unfit(f"{text!r:.100} is malformed: {error}") from None


def _checked(document: Document, whole: Any) -> Any:
    """A copy with its remote contexts put in, if the parser can bear it."""
    weight = 0

    def copy(value: Any, depth: int, key: str) -> Any:
        nonlocal weight
        if (weight := weight + depth) > MAX_WEIGHT or depth > MAX_DEPTH:
            raise _Unfit(_TOO_DEEP if depth > MAX_DEPTH else _TOO_LARGE)
        if type(value) is list:
            items = [copy(item, depth + 1, key) for item in value]
            if key == "@context":  # A remote one may be a list itself.
                return [each for item in items for each in (item if type(item) is list else [item])]
            return items
        if type(value) is dict:
            if key == "@context":
                if "@import" in value:
                    value = _remote(document, value["@import"], dict) | value
                    del value["@import"]
                _check_chains(value)
            is_raw = key == "@value"
            return {k: copy(item, depth + 1, key if is_raw else k) for k, item in value.items()}
        if key == "@context" and type(value) is str:
            return copy(_remote(document, value, object), depth + 1, key)
        return value

    return copy(whole, 0, "")


def _remote(document: Document, url: Any, kind: type) -> Any:
    if type(url) is not str or url not in document.contexts:
        raise _Unfit(f"the context {url} is never fetched; save it, and pass --context URL=FILE")
    given = document.contexts[url]
    if (
        type(given) is not dict
        or "@context" not in given
        or not isinstance(given["@context"], kind)
    ):
        raise _Unfit(f'the file for the context {url} has no "@context" that can stand here')
    return given["@context"]


def _check_chains(context: dict[str, Any]) -> None:
    """The parser recurses from a term to those that it is defined by."""
    needs = {}
    for term, meaning in context.items():
        used = [term, *(meaning.values() if type(meaning) is dict else [meaning])]
        texts = [each for each in used if type(each) is str]
        needs[term] = {*texts, *(each.partition(":")[0] for each in texts)} - {term}
    for _ in range(MAX_CHAIN):
        needs = {term: used for term, used in needs.items() if not needs.keys().isdisjoint(used)}
    if needs:
        raise _Unfit(f"a context's terms define each other in a circle, or over {MAX_CHAIN} deep")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        twice = next(key for key, value in pairs if found.pop(key, _object) is _object)
        raise _Unfit(f"an object has the key {twice!r:.60} twice")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_object).raw_decode


@contextmanager
def _scanner(document: Document) -> Iterator["_Scanner"]:
    with document.open() as data, io.TextIOWrapper(data, "utf-8-sig", "surrogateescape") as stream:
        yield _Scanner(document, stream)


class _Scanner:
    """Walks the outer levels of JSON, and knows the line and column."""

    def __init__(self, document: Document, stream: IO[str]) -> None:
        self._document, self._stream = document, stream
        self._text, self._at = "", 0
        self._counted, self._line, self._column = 0, 1, 1

    def outline(self) -> dict[str, Any]:
        """The members of an object. An array under "@graph" is given as empty."""
        place, members = self.place(), list[tuple[str, Any]]()
        for key in self._keys():
            if key == "@graph" and self.peek() == "[":
                deque(self.items(), maxlen=0)
                members.append((key, []))
            else:
                members.append((key, self.node().value))
        try:
            return _object(members)
        except _Unfit as error:
            raise self._document.fault(*place, str(error)) from None

    def graph(self) -> Iterator[_Node]:
        for key in self._keys():
            if key == "@graph":
                yield from self.items()
            else:
                self.node()

    def items(self) -> Iterator[_Node]:
        return (self.node() for _ in self._commas("[", "]"))

    def node(self) -> _Node:
        place = self.place()
        while True:
            try:
                value, end = _decode(self._text, self._at)
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_on():
                    size, self._at = end - self._at, end
                    return _Node(value, *place, size)
            except json.JSONDecodeError as error:
                is_cut = error.pos + _LONGEST_TOKEN > len(self._text) or "Unterm" in error.msg
                if not (is_cut and self._read_on()):
                    self._at = error.pos
                    said = f"it is not JSON in UTF-8: {error.msg.removesuffix(' at').lower()}"
                    raise self._document.fault(*self._here(), said) from None
            except (RecursionError, ValueError, _Unfit) as error:
                said = _TOO_DEEP if isinstance(error, RecursionError) else str(error)
                raise self._document.fault(*place, said) from None

    def peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def place(self) -> tuple[int, int]:
        """Of the next token."""
        self.peek()
        return self._here()

    def expect(self, token: str) -> None:
        if self.peek() != token:
            said = f"it is not JSON-LD in UTF-8: expected {token or 'the end'}"
            raise self._document.fault(*self._here(), said)
        self._at += 1

    def _keys(self) -> Iterator[str]:
        for _ in self._commas("{", "}"):
            if self.peek() != '"':
                self.expect('"')
            key = self.node().value
            self.expect(":")
            yield key

    def _commas(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        more = self.peek() != closing
        while more:
            yield
            more = self.peek() == ","
            self._at += more
        self.expect(closing)

    def _here(self) -> tuple[int, int]:
        passed, self._counted = self._text[self._counted : self._at], self._at
        _, newline, last = passed.rpartition("\n")
        self._line += passed.count("\n")
        self._column = (1 if newline else self._column) + len(last)
        return self._line, self._column

    def _read_on(self) -> bool:
        place, held = self._here(), len(self._text) - self._at
        if held > MAX_NODE:
            raise self._document.fault(*place, _TOO_LARGE)
        if more := self._stream.read(max(common.BLOCK, held)):
            self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return bool(more)
