"""Documents as they are stored, and as SQL sees them.

    (collection, 0, name) -> the document's bytes, as they were given

An index on a path has, for each node there, a term of the start of its text, and another of its
number if XPath reads it as one. Invariant: every stored document parses.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from lxml import etree

from facetdb.core import catalog, indexes
from facetdb.core.access import DEFINE, DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.catalog import Container, Index
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.indexes import IndexedSource
from facetdb.core.records import Conditions, Narrowing, Record, points
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.core.tuples import pack, prefix_end, unpack
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.xml import parsing, paths
from facetdb.models.xml.paths import Choice, Comparison, Need

MODEL = "xml"
MAX_NAME = 1024

_TERM_CHARACTERS = 200
_UNFIT = re.compile(r"[\x00-\x1f\\\ud800-\udfff]|^[A-Za-z]:|(?:^|/)\.{0,2}(?:/|\Z)")
_NUMBERS = pack(-math.inf), prefix_end(pack(math.inf))


class Document(dict[str, Any]):
    """A record, which is parsed once however many indexes ask."""

    @cached_property
    def tree(self) -> parsing.Tree:
        return parsing.parse(self["doc"])


def checked(name: str, data: bytes) -> Document:
    """The record of a document that is fit to be stored."""
    check_name(name)
    if len(data) > parsing.MAX_BYTES:
        raise InvalidArgument(f"a document may have {parsing.MAX_BYTES >> 20} MB at most")
    document = Document(name=name, doc=parsing.decode(data))
    _ = document.tree
    return document


def check_name(name: str) -> None:
    """A name is a path within a folder, so that any collection can be exported to one."""
    if not isinstance(name, str) or len(name) > MAX_NAME or _UNFIT.search(name):
        raise InvalidArgument(
            f"a document's name is a relative path such as 2024/order.xml, of up to {MAX_NAME:,} "
            "characters of UTF-8, without '..', a drive, backslashes or control characters, "
            f"unlike {name!r:.80}"
        )


class Documents(IndexedSource):
    columns = Column("name", VARCHAR, False), Column("doc", VARCHAR, False)
    identity, chosen_keys = ("name",), True

    def __init__(self, container: Container) -> None:
        self.container, self.name, self.prefix = container, container.name, container.space(0)

    def key(self, name: str) -> bytes:
        return self.prefix + pack(name)

    def name_at(self, key: bytes) -> str:
        name: str = unpack(key, len(self.prefix))[0]
        return name

    def decode(self, key: bytes, value: bytes) -> Record:
        return {"name": self.name_at(key), "doc": parsing.decode(value)}

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        names = points(conditions, "name")
        return None if names is None else Narrowing("key", map(self.key, names))

    def terms(self, index: Index, record: Record) -> set[bytes]:
        tree = record.tree if isinstance(record, Document) else parsing.parse(record["doc"])
        nodes = tree.xpath(index.fields[0][0], namespaces=index.options["namespaces"])
        evaluate, terms = etree.XPathEvaluator(tree), set()
        for text in (each if isinstance(each, str) else each.xpath("string()") for each in nodes):
            terms.add(pack(text[:_TERM_CHARACTERS]))
            if not math.isnan(number := evaluate("number($text)", text=text)):  # type: ignore[arg-type]
                terms.add(pack(number))
        return terms

    def check(self, txn: Transaction) -> Iterator[str]:
        for key, value in txn.scan(*self.span):
            try:
                checked(self.name_at(key), value)
            except InvalidArgument as error:
                yield f"the document {self.name_at(key)} is damaged: {error}"
        yield from super().check(txn)

    def served(self, need: Need) -> tuple[Need, list[str]] | None:
        """As much of a need as the indexes can look up, and their names."""
        if isinstance(need, Comparison):
            index = self._index_for(need)
            return index and (need, [index.name])
        found = [each for each in map(self.served, need.parts) if each]
        if not found or (not need.every and len(found) < len(need.parts)):
            return None
        names = dict.fromkeys(name for _, names in found for name in names)
        return Choice(need.every, [part for part, _ in found]), list(names)

    def keys_meeting(self, txn: Transaction, need: Need) -> set[bytes]:
        """The need must be `served`. They may include documents that do not meet it."""
        if isinstance(need, Choice):
            first, *others = (self.keys_meeting(txn, part) for part in need.parts)
            return first.intersection(*others) if need.every else first.union(*others)
        index = self._index_for(need)
        assert index is not None
        return {key for keys in indexes.record_keys(txn, index, *_terms(need)) for key in keys}

    def _index_for(self, comparison: Comparison) -> Index | None:
        for index in self.indexes:
            steps = paths.indexable(index.fields[0][0], index.options["namespaces"])
            if steps and paths.covers(steps, comparison.steps):
                return index
        return None


def _terms(comparison: Comparison) -> tuple[bytes, bytes]:
    """As in XPath, only = compares text. The others read both sides as numbers."""
    _, operator, value = comparison
    if isinstance(value, str) and operator != "=":
        value = float(etree.Element("any").xpath("number($text)", text=value))  # type: ignore[arg-type]
    term = pack(value[:_TERM_CHARACTERS] if isinstance(value, str) else value)
    start = _NUMBERS[0] if operator[0] == "<" else term
    return start, max(start, _NUMBERS[1] if operator[0] == ">" else prefix_end(term))


def find(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Documents | None:
    container = catalog.lookup(txn, namespace, name, MODEL, *needs)
    return None if container is None else container.derived(Documents)


def require(txn: Transaction, namespace: str, name: str, need: Privilege = SELECT) -> Documents:
    found = find(txn, namespace, name, need)
    if found is None:
        place = name if namespace == catalog.MAIN else f"{namespace}.{name}"
        raise NotFound(f"there is no XML collection named {place}")
    return found


def create(txn: Transaction, namespace: str, name: str) -> Documents:
    return catalog.create(txn, namespace, name, MODEL, {}).derived(Documents)


def put(txn: Transaction, namespace: str, name: str, document: Document, data: bytes) -> None:
    source = find(txn, namespace, name, INSERT) or create(txn, namespace, name)
    key = source.key(document["name"])
    if (old := txn.get(key)) is None:
        source.insert(txn, key, data, document)
    else:
        find(txn, namespace, name, UPDATE)
        source.replace(txn, key, data, Document(source.decode(key, old)), document)


def delete(txn: Transaction, namespace: str, name: str, document: str) -> bool:
    source = find(txn, namespace, name, DELETE)
    if source is None or (old := txn.get(key := source.key(document))) is None:
        return False
    source.delete(txn, key, Document(source.decode(key, old)))
    return True


def create_index(
    txn: Transaction, namespace: str, name: str, path: str, prefixes: Mapping[str, str], index: str
) -> None:
    if paths.indexable(path, prefixes) is None:
        raise InvalidArgument(
            "an index is on a path of names from the root, such as /order/item/@sku or //SPEAKER, "
            f"with known prefixes, no predicate and no // but at the start, unlike {path!r:.80}"
        )
    catalog.check_name(index, "name of an index")
    try:
        etree.XPath(path, namespaces=dict(prefixes))
    except (etree.XPathError, ValueError) as error:
        raise InvalidArgument(f"{path!r:.80} is not an XPath: {error}") from None
    txn.spend(UNBOUNDED)
    source = find(txn, namespace, name, DEFINE) or create(txn, namespace, name)
    options = {"namespaces": dict(prefixes)}
    container = catalog.add_index(txn, source.container, index, ((path, 1),), options=options)
    container.derived(Documents).build(txn, container.indexes[-1])
