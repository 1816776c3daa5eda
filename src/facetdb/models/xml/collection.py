"""`db.xml(name)`: a collection of named XML documents."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from facetdb.core import catalog
from facetdb.core.access import DEFINE, SELECT
from facetdb.core.deadlines import TIMEOUT, Deadline
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.xml import libxml, parsing, programs, store
from facetdb.models.xml.folders import PathLike
from facetdb.models.xml.store import Documents
from facetdb.models.xml.xpath import XPath, checked_namespaces, checked_variables

T = TypeVar("T")
Variables = Mapping[str, Any] | None
Namespaces = Mapping[str, str] | None


class Match(NamedTuple):
    name: str
    """Of the document."""
    value: str | float | bool
    """An element as XML, the text of an attribute or a text node, or a computed value."""


class XmlCollection:
    """Documents by name, each kept byte for byte. The first `put` creates the collection.

    A query is stopped after `timeout` seconds.
    """

    def __init__(self, runner: Runner, namespace: str, name: str) -> None:
        catalog.check_name(name)
        self._runner, self._place = runner, (namespace, name)

    def __repr__(self) -> str:
        return f"<facetdb.XmlCollection {'.'.join(self._place)}>"

    def create(self) -> None:
        """Make it, empty. Raises `AlreadyExists` if its name is taken."""
        self._runner.write(lambda txn: store.create(txn, *self._place))

    def drop(self) -> None:
        """Remove it, with its documents and indexes."""
        self._runner.write(lambda txn: catalog.drop(txn, self._defined(txn)))

    def put(self, name: str, document: bytes | str) -> None:
        """Store a well-formed document, in the place of any of that name.

        Text is stored in the encoding that it declares, or else in UTF-8.
        """
        if not isinstance(document, bytes | str):
            raise InvalidArgument(f"a document is bytes or text, not {type(document).__name__}")
        try:
            data = parsing.encode(document) if isinstance(document, str) else document
            record = store.checked(name, data)
        except parsing.Malformed as error:
            said = f"{name}, {error}. It was not stored."
            raise InvalidArgument(said).coded(error.sqlstate) from None
        self._runner.write(lambda txn: store.put(txn, *self._place, record, data))

    def get(self, name: str) -> bytes | None:
        """The bytes that were stored."""
        store.check_name(name)

        def get(txn: Transaction) -> bytes | None:
            source = store.find(txn, *self._place, SELECT)
            return None if source is None else txn.get(source.key(name))

        return self._runner.glance(get)

    def delete(self, name: str) -> bool:
        """Whether there was such a document."""
        store.check_name(name)
        return self._runner.write(lambda txn: store.delete(txn, *self._place, name))

    def names(self) -> Iterator[str]:
        """Of all documents, in order."""

        def names(txn: Transaction) -> Iterator[str]:
            if source := store.find(txn, *self._place, SELECT):
                yield from (source.name_at(key) for key, _ in txn.scan(*source.span))

        return self._runner.stream(names)

    def find(
        self,
        condition: str,
        variables: Variables = None,
        *,
        namespaces: Namespaces = None,
        timeout: float | None = TIMEOUT,
    ) -> list[str]:
        """The names of the documents for which an XPath is true, or selects a node."""
        path = XPath(condition, variables, namespaces, libxml.FILTER)
        return self._query(lambda *on: [name for name, _ in path.over(*on)], timeout)

    def xpath(
        self,
        expression: str,
        variables: Variables = None,
        *,
        namespaces: Namespaces = None,
        timeout: float | None = TIMEOUT,
    ) -> list[Match]:
        """What an XPath gives in each document: a match for each node, or one for a value."""
        path = XPath(expression, variables, namespaces, libxml.VALUES)
        found = self._query(lambda *on: list(path.over(*on)), timeout)
        return [Match(name, value) for name, values in found for value in values]

    def explain(
        self, condition: str, variables: Variables = None, *, namespaces: Namespaces = None
    ) -> list[str]:
        """The names of the indexes that `find` would use. With none, it reads every document."""
        served = self._query(XPath(condition, variables, namespaces, libxml.FILTER).plan, TIMEOUT)
        return served[1] if served else []

    def create_index(
        self, path: str, *, namespaces: Namespaces = None, name: str | None = None
    ) -> str:
        """Index the values at a path such as /order/@id or //item/sku, which is also its name."""
        if not isinstance(path, str):
            raise InvalidArgument(f"a path is text, not {path!r:.80}")
        index = *self._place, path, checked_namespaces(namespaces), name or path
        self._runner.write(lambda txn: store.create_index(txn, *index), long=True)
        return name or path

    def drop_index(self, name: str) -> None:
        self._runner.write(lambda txn: catalog.drop_index(txn, self._defined(txn), name))

    def xquery(
        self,
        text: str,
        variables: Variables = None,
        *,
        document: str | None = None,
        folder: PathLike | None = None,
        timeout: float | None = TIMEOUT,
    ) -> list[Any]:
        """The items of an XQuery, whose `collection()` is this one. `document` is its context.

        The owner may name a `folder`, whose files it can then import and read.
        """
        items: list[Any] = self._run(programs.XQUERY, text, variables, document, folder, timeout)
        return items

    def xslt(
        self,
        stylesheet: bytes | str | os.PathLike[str],
        variables: Variables = None,
        *,
        document: str | None = None,
        folder: PathLike | None = None,
        timeout: float | None = TIMEOUT,
    ) -> str:
        """Transform a `document`, or with none call `xsl:initial-template`.

        The owner may give the stylesheet as a `Path`, and name a `folder` of files that it uses.
        """
        return str(self._run(programs.XSLT, stylesheet, variables, document, folder, timeout))

    def _defined(self, txn: Transaction) -> catalog.Container:
        return store.require(txn, *self._place, DEFINE).container

    def _run(
        self,
        language: str,
        given: str | bytes | os.PathLike[str],
        variables: Variables,
        document: str | None,
        folder: PathLike | None,
        timeout: float | None,
    ) -> Any:
        def run(txn: Transaction, source: Documents, deadline: Deadline) -> Any:
            values = checked_variables(variables)
            return programs.run(txn, source, language, given, values, document, folder, deadline)

        return self._query(run, timeout)

    def _query(
        self, work: Callable[[Transaction, Documents, Deadline], T], timeout: float | None
    ) -> T:
        def query(txn: Transaction) -> T:
            return work(
                txn, store.require(txn, *self._place), Deadline(timeout, lambda: txn.spend(0))
            )

        return self._runner.read(query)
