"""Reading and changing one field of valid BSON, without decoding the rest.

An `Element` is a value as BSON has it: its type's byte, then its content. Whatever is not named
keeps its bytes and its place. A path leads through documents only, never through arrays.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from facetdb.models.documents.errors import InvalidDocument, show
from facetdb.models.documents.values import codec

Element = bytes

NULL: Element = b"\x0a"
_DOCUMENT = b"\x03"
_EMPTY = codec.join([])


class NoDocument(Exception):
    """A path leads through a value that has no fields."""


def of(value: Any) -> Element:
    encoded = codec.encode_reply({"": value})
    return encoded[4:5] + encoded[6:-1]


def value_of(element: Element | None) -> Any:
    return None if element is None else codec.decode(document([("", element)]))[""]


def fields(encoded: bytes) -> Iterator[tuple[str, Element]]:
    for name, whole in codec.split(encoded):
        yield name.decode(), whole[:1] + whole[len(name) + 2 :]


def document(named: Iterable[tuple[str, Element]]) -> bytes:
    return codec.join([element[:1] + _name(name) + element[1:] for name, element in named])


def find(encoded: bytes, path: Sequence[str]) -> Element | None:
    found: Element | None = _DOCUMENT + encoded
    for step in path:
        if found is None or found[:1] != _DOCUMENT:
            return None
        found = dict(fields(found[1:])).get(step)
    return found


def replaced(encoded: bytes, path: Sequence[str], element: Element | None) -> bytes:
    """None removes the field. A null or missing document on the way is made, if it is needed."""
    named = list(fields(encoded))
    places = [at for at, (name, _) in enumerate(named) if name == path[0]]
    at = places[-1] if places else len(named)  # Of a repeated name, decoding keeps the last.
    if len(path) > 1:
        held = named[at][1] if places else NULL
        if held[:1] == _DOCUMENT:
            element = _DOCUMENT + replaced(held[1:], path[1:], element)
        elif element is None:
            return encoded
        elif held == NULL:
            element = _DOCUMENT + replaced(_EMPTY, path[1:], element)
        else:
            raise NoDocument(path[0], value_of(held))
    named[at : at + 1] = [] if element is None else [(path[0], element)]
    return document(named)


def _name(name: str) -> bytes:
    if "\0" in name:
        raise InvalidDocument(f"the name {show(name)} has a null character")
    return name.encode() + b"\0"
