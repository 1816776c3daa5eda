"""What a collection keeps in one of core's indexes.

    a term (see `terms`)                for each value under which the document is found
    00 | the field's place in the index  for each field that took its values from an array
    00 | place | the key of `_id`        the same, in a unique index

The last two are *marks*. Some plans are wrong for a field that is an array in any document, and
one short read of its marks tells. No flag is shared between writers, and once the arrays are gone
the plans return.

    an entry's options = {"specification": the BSON of what `listIndexes` shows}, and core's flags

An entry without a specification is described by its fields, and may have {"sparse": True}. The
entry `_id_` is one, and has the collation of its collection. A hashed field holds the values
themselves, since nothing here is sharded. `wildcards` and `special` describe their own terms.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import copy, deepcopy
from itertools import repeat
from typing import Any, cast

from bson import Int64, ObjectId

from facetdb.core import indexes
from facetdb.core.catalog import Container, Index
from facetdb.core.layout import MAX_KEY_BYTES
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_text, prefix_end
from facetdb.models.documents import options
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.indexes import special, wildcards
from facetdb.models.documents.indexes.terms import KeyPattern, Row
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.values import codec, collation
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.collation import Collation
from facetdb.models.documents.values.ordering import MISSING, Absent, sort_key
from facetdb.models.documents.values.paths import Path

ID_INDEX = "_id_"
MAX_TERM_BYTES = MAX_KEY_BYTES - 64
"""Leaves room for what core puts around a term."""
PLAIN = frozenset({ObjectId, str, int, Int64})
"""The usual types of indexed values. They sort the same before they are decoded as after."""

_MARK = b"\x00"
FIRST_TERM, TERMS_END = b"\x01", b"\xff"


class _Unmetered(Run):
    def spend(self, steps: int) -> None:
        pass


def standing_scope(collated: Collation | None) -> Scope:
    """For a partial index's filter, which outlives every run."""
    return Scope(_Unmetered(cast(Transaction, None)), "", collated)


def kind_of(key: Document) -> str | None:
    """Such as "hashed", "text" or "wildcard"; None for an ordinary key pattern."""
    if any(wildcards.is_wildcard(dotted) and way != "text" for dotted, way in key.items()):
        return "wildcard"
    return next((way for way in key.values() if type(way) is str), None)


def matching(indexes: Iterable[DocumentIndex], which: str | Document) -> list[DocumentIndex]:
    """Those that have this name, or this key pattern."""
    field, wanted = "name" if type(which) is str else "key", sort_key(which)
    return [index for index in indexes if sort_key(index.specification[field]) == wanted]


def same_collation(one: Collation | None, other: Collation | None) -> bool:
    return one is other or (one is not None and other is not None and one.spec == other.spec)


class DocumentIndex:
    def __init__(self, entry: Index, container: Container | None = None) -> None:
        self.entry = entry
        self.name = entry.name
        self.unique = entry.unique
        self.prefix = indexes.prefix(entry)
        self.specification = specification = _specification(entry, container)
        """As `listIndexes` shows it. Treat it as read-only."""
        self.kind = kind_of(specification["key"])
        self.sparse = bool(specification.get("sparse"))
        self.building = indexes.BUILDING in entry.options
        self.usable = not (self.building or specification.get("hidden"))
        """Whether queries may read it."""
        self.collation = collation.parse(specification.get("collation", {}))
        scope = standing_scope(self.collation)
        self.pattern = KeyPattern(entry.fields, scope.key)
        plain = self.pattern.directions == [1] and len(self.pattern.paths[0]) == 1
        self._sole = self.pattern.paths[0][0] if plain else None
        """Its one field, if that is at the top and ascending, so that a value's key is its term."""
        condition = specification.get("partialFilterExpression")
        self.partial = filters.parse(condition, scope) if condition else None
        """What a document must match to be in the index."""
        self._admits = None if self.partial is None else filters.compile_filter(self.partial)
        self.special = None
        if self.kind in special.KINDS:
            self.special = special.terms_for(entry, specification)
        self.coverage = None
        if self.kind == "wildcard":
            self._wild = [wildcards.is_wildcard(dotted) for dotted, _ in entry.fields].index(True)
            projection = specification.get("wildcardProjection")
            self.coverage = wildcards.Coverage(entry.fields[self._wild][0], projection)

    def terms(self, document: Document) -> Collection[bytes]:
        """The document's terms and marks."""
        if self.name == ID_INDEX:
            return (self._fitting(self.pattern.key(document["_id"])),)
        if self._admits is not None and not self._admits(document):
            return ()
        if self.special is not None:
            return set(map(self._fitting, self.special.of(document)))
        if self.coverage is not None:
            return self._wildcard_terms(document, self.coverage)
        if self._sole is not None and type(value := document.get(self._sole)) in (str, int):
            return (self._fitting(self.pattern.key(value)),)
        rows, arrays = self.pattern.expand(document)
        found = {self._fitting(self.pattern.term(row)) for row in rows if self._holds(row)}
        if arrays:
            if self.kind == "hashed":
                raise OperationFailure(f"the hashed index {self.name} cannot hold an array", 16766)
            owner = sort_key(document["_id"]) if self.unique else b""
            found.update(_MARK + place.to_bytes() + owner for place in arrays)
        return found

    @property
    def sole_field(self) -> str | None:
        """Its one field, if it holds every document that has a `PLAIN` value there under that."""
        is_ordinary = self._admits is None and self.special is None and self.coverage is None
        return self._sole if is_ordinary else None

    def plain_values(self, documents: Sequence[Document]) -> list[Any] | None:
        """Each document's value in the `sole_field`, unless any is not `PLAIN`."""
        if (field := self.sole_field) is None:
            return None
        found = list(map(dict.get, documents, repeat(field)))
        return found if PLAIN.issuperset(map(type, found)) else None

    def values(self, document: Document) -> dict[bytes, Document]:
        """For each of the document's terms, the values of the fields that make it up."""
        if self.special is not None:
            return {b"": {dotted: document.get(dotted) for dotted, _ in self.pattern.fields}}
        return {
            self.pattern.term(row): {
                dotted: None if type(row[place]) is Absent else row[place]
                for place, (dotted, _) in enumerate(self.pattern.fields)
            }
            for row in self.pattern.expand(document).rows
            if self._holds(row)
        }

    def has_arrays(self, txn: Transaction, place: int) -> bool:
        """Whether any document takes this field's values from an array."""
        if self.name == ID_INDEX:
            return False
        marks = self.prefix + _MARK + place.to_bytes()
        return any(txn.scan(marks, prefix_end(marks), limit=1))

    def on_path(self, path: Path) -> DocumentIndex:
        """The part of a wildcard index that holds one path, for reading as an ordinary index."""
        part, fields, dotted = copy(self), list(self.pattern.fields), ".".join(path)
        fields[self._wild] = dotted, fields[self._wild][1]
        part.prefix = self.prefix + pack_text(dotted)
        part.pattern = KeyPattern(fields, self.pattern.key)
        return part

    def describe(self) -> Document:
        return deepcopy(self.specification)

    def _wildcard_terms(self, document: Document, coverage: wildcards.Coverage) -> set[bytes]:
        rows, arrays = self.pattern.expand(document)
        if arrays - {self._wild}:
            raise OperationFailure(
                f"in the index {self.name}, only the wildcard may hold arrays", 7246301
            )
        found, row = set(), rows[0]
        for path, value, in_array in coverage.leaves(document):
            start, row[self._wild] = pack_text(".".join(path)), value
            found.add(self._fitting(start + self.pattern.term(row)))
            if in_array:
                found.add(start + _MARK + self._wild.to_bytes())
        return found

    def _holds(self, row: Row) -> bool:
        return not self.sparse or any(value is not MISSING for value in row.values())

    def _fitting(self, term: bytes) -> bytes:
        if len(term) > MAX_TERM_BYTES:
            raise OperationFailure(
                f"a value in the index {self.name} may have about {MAX_TERM_BYTES:,} bytes, and "
                f"this one has {len(term):,}",
                Reason.KeyTooLong,
            )
        return term


def _specification(entry: Index, container: Container | None) -> Document:
    if "specification" in entry.options:
        return codec.decode(entry.options["specification"])
    specification = {"v": 2, "key": dict(entry.fields), "name": entry.name}
    if entry.name == ID_INDEX:
        default = options.collation_for(container, None)
        return specification | ({"collation": default.spec} if default else {})
    return specification | ({"unique": True} if entry.unique else {}) | dict(entry.options)
