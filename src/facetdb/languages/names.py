"""The names that a principal may see, for completion."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from facetdb.core import catalog, records
from facetdb.core.runners import Runner
from facetdb.core.transaction import TooLong, Transaction
from facetdb.models.tables import views

_SAMPLE, _MAX_FIELDS, _MAX_DEPTH = 200, 1000, 4
_ALLOWANCE = 200_000


class Entry(NamedTuple):
    """Something that SQL can read."""

    namespace: str
    name: str
    model: str

    def spelled(self, namespace: str) -> str:
        """For someone who is in that namespace."""
        is_here = self.namespace.casefold() == namespace.casefold()
        return self.name if is_here else f"{self.namespace}.{self.name}"


def containers(runner: Runner) -> list[Entry]:
    def listed(txn: Transaction) -> list[Entry]:
        found = [(source.container, source.name) for source in records.sources(txn)]
        found += [
            (each, each.name) for each in catalog.containers(txn) if each.model == views.MODEL
        ]
        return sorted(Entry(each.namespace, name, each.model) for each, name in found)

    return runner.read(listed)


def fields(runner: Runner, namespace: str, name: str) -> list[str]:
    """The declared columns, and the paths in the first few records. It never takes long."""

    def sampled(txn: Transaction) -> list[str]:
        source = records.find_source(txn, namespace, name)
        if source is None:
            return []
        found = dict.fromkeys(column.name for column in source.columns)
        if source.schemaless and not source.outside:
            before, txn.allowance = txn.allowance, _ALLOWANCE
            try:
                with suppress(TooLong):
                    for record in islice((r for page in source.live(txn) for r in page), _SAMPLE):
                        found.update(dict.fromkeys(islice(_paths(record), _MAX_FIELDS)))
            finally:
                txn.allowance = before
        return list(found)[:_MAX_FIELDS]

    return runner.read(sampled)


def _paths(value: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, list) and value and depth < _MAX_DEPTH:
        yield from _paths(value[0], prefix, depth + 1)
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for name, item in value.items():
            yield f"{prefix}{name}"
            yield from _paths(item, f"{prefix}{name}.", depth + 1)
