"""The prepared statements of one process. A connection may execute what its user has prepared.

Users share none, or the answer to an id would tell whether somebody else had sent that text.
"""

import threading
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from facetdb.core.access import Principal
from facetdb.core.store import Store
from facetdb.models.wide.cql.run import Heading
from facetdb.models.wide.cql.statements import Prepared
from facetdb.server.cql.replies import Unprepared

MAX_WEIGHT = 4 << 20
"""About so many characters are kept. Then the oldest go, and their drivers prepare them again."""

_OVERHEAD = 200


class Entry(NamedTuple):
    prepared: Prepared
    variables: Sequence[Heading]
    """As the client was told them."""
    text: str

    @property
    def weight(self) -> int:
        return len(self.text) + _OVERHEAD


class Registry:
    """Ask for it with `store.local(Registry)`."""

    def __init__(self, store: Store) -> None:
        self._entries: dict[tuple[bytes, bytes], Entry] = {}
        self._weight = 0
        self._lock = threading.Lock()

    def add(
        self, who: Principal, text: str, prepared: Prepared, variables: Sequence[Heading]
    ) -> bytes:
        """The id is the same in every process, which drivers insist on when they prepare again."""
        statement = prepared.statement
        keyspace = "" if statement.is_qualified else statement.keyspace
        id = blake2b(f"{keyspace}\0{text}".encode(), digest_size=16).digest()
        with self._lock:
            self._remove(key := (who.proof, id))
            self._entries[key] = entry = Entry(prepared, variables, text)
            self._weight += entry.weight
            while self._weight > MAX_WEIGHT and len(self._entries) > 1:
                self._remove(next(iter(self._entries)))
        return id

    def find(self, who: Principal, id: bytes) -> Entry:
        if (entry := self._entries.get((who.proof, id))) is None:
            raise Unprepared(id)
        return entry

    def _remove(self, key: tuple[bytes, bytes]) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self._weight -= entry.weight
