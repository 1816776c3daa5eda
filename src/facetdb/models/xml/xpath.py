"""An XPath with its namespaces and variables, put to texts or to a whole collection."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from facetdb.core.children.pool import Pool
from facetdb.core.deadlines import Deadline
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.xml import libxml, paths
from facetdb.models.xml.store import Documents

_POOL = Pool(libxml.__name__, "XPath", most=32)
_BATCH_CHARACTERS = 1 << 20


class XPath:
    def __init__(
        self,
        expression: str,
        variables: Mapping[str, Any] | None,
        namespaces: Mapping[str, str] | None,
        wanted: str,
    ) -> None:
        """`wanted` is one of `libxml`'s."""
        if not isinstance(expression, str):
            raise InvalidArgument(f"an XPath is text, not {expression!r:.80}")
        self._expression, self._wanted = str(expression), wanted
        self._namespaces = checked_namespaces(namespaces)
        given = checked_variables(variables)
        self._variables = {str(name): _value(name, value) for name, value in given.items()}
        self.question = self._expression, self._namespaces, self._variables, wanted

    def over(
        self, txn: Transaction, source: Documents, deadline: Deadline
    ) -> Iterator[tuple[str, Any]]:
        """The name of each document that gives anything, in order, with what it gives."""
        served = self.plan(txn, source, deadline)
        if served is None:
            pages = source.scan(txn, *source.span)
        else:
            pages = source.fetch(txn, sorted(source.keys_meeting(txn, served[0])))
        for _, records in pages:
            results = answers([(self, record["doc"]) for record in records], deadline)
            yield from ((r["name"], each) for r, each in zip(records, results, strict=True) if each)

    def plan(
        self, txn: Transaction, source: Documents, deadline: Deadline
    ) -> tuple[paths.Need, list[str]] | None:
        """As `Documents.served`. Raises if the expression is unsound."""
        txn.spend(UNBOUNDED)
        next(answers([(self, "<sample/>")], deadline))  # Even an empty collection shows a fault.
        filters = self._wanted == libxml.FILTER
        return source.served(
            paths.need(self._expression, self._namespaces, self._variables, filters=filters)
        )


def answers(asked: Iterable[tuple[XPath, str]], deadline: Deadline) -> Iterator[Any]:
    """What each path wants of its text. Many make one trip to the worker."""
    batch, size = [], 0
    for path, text in asked:
        batch.append((*path.question, text))
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield from _POOL.ask(deadline, batch)
            batch, size = [], 0
    if batch:
        yield from _POOL.ask(deadline, batch)


def checked_variables(given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgument(f"variables is a dict of names and values, not {given!r:.80}")
    return given or {}


def checked_namespaces(given: Mapping[str, str] | None) -> dict[str, str]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgument(f"namespaces is a dict of prefixes and URIs, not {given!r:.80}")
    for prefix, uri in (given or {}).items():
        if not (prefix and uri and isinstance(prefix, str) and isinstance(uri, str)):
            raise InvalidArgument(
                "namespaces maps prefixes to URIs. XPath 1.0 has no default namespace, so give it "
                f"a prefix and use that in the path; {prefix!r:.80}: {uri!r:.80} is no such pair"
            )
    return {str(prefix): str(uri) for prefix, uri in (given or {}).items()}


def _value(name: str, value: Any) -> str | float | bool:
    if isinstance(value, str | bool):
        return value if isinstance(value, bool) else str(value)
    if isinstance(value, int | float | Decimal):
        return float(Decimal(value))
    raise InvalidArgument(f"${name} is text, a number or a bool in XPath, not {value!r:.80}")
