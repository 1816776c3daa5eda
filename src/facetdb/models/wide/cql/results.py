"""What a statement gives. One that only writes gives None."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from facetdb.models.wide.cql.run import Heading


class Page(NamedTuple):
    headings: Sequence[Heading]
    rows: list[tuple[Any, ...]]
    state: bytes | None = None
    """What continues it, if more may follow."""


class SchemaChange(NamedTuple):
    change: Literal["CREATED", "UPDATED", "DROPPED"]
    target: Literal["KEYSPACE", "TABLE", "TYPE"]
    keyspace: str
    name: str = ""


class KeyspaceSet(NamedTuple):
    keyspace: str


Outcome = Page | SchemaChange | KeyspaceSet | None
