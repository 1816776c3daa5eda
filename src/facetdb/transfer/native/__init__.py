"""Exports for other systems' own tools. A format is a module of its name, with `export(job)`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, NamedTuple

from facetdb.core.records import Source, named_source
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument

Output = AbstractContextManager[IO[bytes]]


class Job(NamedTuple):
    txn: Transaction
    name: str
    path: str
    output: Callable[[], Output]
    beside: Callable[[str], tuple[str, Output]] | None
    """A further file, named by its ending, with its name. None if the output is a stream."""
    tell: Callable[[int], None]
    """Is given the number of records so far."""

    def source(self, model: str, format: str, noun: str) -> Source:
        source = named_source(self.txn, self.name)
        if source.container.model != model:
            raise InvalidArgument(f"{format} is for {noun}, and {source} is not one")
        return source


class Written(NamedTuple):
    kind: str
    records: int
    notes: tuple[str, ...] = ()
