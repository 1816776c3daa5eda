"""What the catalog holds for a bucket: a `Definition`, as a map."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.errors import TooManySiblings

MODEL = "bucket"
MOST_SIBLINGS = 256


class Definition(NamedTuple):
    max_siblings: int = 100
    merge: str | None = None
    """The name of the one that `update` takes, unless it is given another."""
    ring: Mapping[str, Any] | None = None
    """Where it is, if not in the engine. It belongs to `ring`."""


def of(container: Container) -> Definition:
    return container.derived(_load)


def crowded(container: Container, key: str) -> TooManySiblings:
    return TooManySiblings(
        f"the key {key!r:.80} of {container} has {of(container).max_siblings} siblings or more, "
        "and this put would add another. Nothing was written or dropped; get the key, merge its "
        "values, and put the result with that context."
    )


def _load(container: Container) -> Definition:
    return Definition(**container.definition)
