"""Which buckets are on rings, and who may use them, remembered for when the catalog is away."""

from __future__ import annotations

from typing import TYPE_CHECKING

from facetdb.core.access import Privilege
from facetdb.core.runners import Runner
from facetdb.core.store import Store

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.replicas import Replicas


class Permits:
    """Ask for it with `store.local(Permits)`."""

    def __init__(self, store: Store) -> None:
        self._expected: set[tuple[str, str]] = set()

    def expect(self, namespace: str, name: str) -> None:
        """Note that the catalog has just shown this bucket to be on a ring."""
        self._expected.add((namespace, name))

    def ring(
        self, runner: Runner, namespace: str, name: str, needs: tuple[Privilege, ...]
    ) -> Replicas | None:
        """None unless the bucket is on a ring. It refuses a principal that lacks a privilege."""
        if (namespace, name) not in self._expected:
            return None
        raise NotImplementedError
