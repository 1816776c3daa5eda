"""Every container as streams of records: all that SQL, export and the change feed know of a model.

A record is a dict. A `Source` is one named stream of them: a collection, a table, the nodes of
one label, `kv.hashes`. Each record belongs to one stored key under the source's prefix, and a key
may have any number of records.

Invariant: a commit that changes a key's records writes that key, or one from which `reach` finds
it. The mirror depends on that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from facetdb.core import catalog
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.changelog import Image
from facetdb.core.columns import Column
from facetdb.core.keyset import KeySet
from facetdb.core.security import gate
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import NotFound

Record = dict[str, Any]


class Rows(NamedTuple):
    """Some records, each beside its key."""

    keys: list[bytes]
    records: list[Record]


class Interval(NamedTuple):
    """The values from `low` to `high`, both included. None leaves that side open."""

    low: Any
    high: Any

    @property
    def is_point(self) -> bool:
        return self.low is not None and self.low is self.high


Conditions = Mapping[tuple[str, ...], Sequence[Interval]]
"""For a path of nested fields, the intervals in one of which its value must lie.

The bounds are never null. They have the Python type of a declared column, or else the kind that
every value at that path has; there numbers may be int, float or Decimal. A path never passes
through a list, and its names may contain any character.
"""


def points(conditions: Conditions, field: str) -> list[Any] | None:
    """The values that a field must be one of, if the conditions list them."""
    intervals = conditions.get((field,))
    if intervals is None or not all(each.is_point for each in intervals):
        return None
    return [each.low for each in intervals]


class Narrowing(NamedTuple):
    via: str
    """What found the keys, for EXPLAIN: "key" or "index NAME"."""
    keys: Iterable[bytes]
    """Produced lazily. It may repeat keys, and include ones that are missing or do not match."""


class Stream(NamedTuple):
    via: str
    detail: str
    """Both are for EXPLAIN."""
    read: Callable[[], Iterable[list[Record]]]
    """It may be called often, from any thread, and after the transaction has ended."""


class Difference(NamedTuple):
    """What one commit did to one record. None means that it did not exist."""

    key: Record
    """The fields that identify the record."""
    before: Record | None
    after: Record | None


class Source:
    """A named stream of records. A subclass sets the attributes and implements `decode`."""

    container: Container
    name: str
    """The name by which SQL knows it, without the namespace."""
    prefix: bytes
    columns: tuple[Column, ...] = ()
    """The fields that every record has, with values of the declared type or None."""
    schemaless: bool = False
    """Whether records may have further fields, whose types must be inferred."""
    version: bytes = b""
    """Changes whenever the same stored values come to mean other records."""
    identity: tuple[str, ...] = ()
    """The fields that tell one record from another, if there are any."""
    integer_keys: bool = False
    """Whether each key is the prefix and one packed int of 64 bits."""
    expiry: str | None = None
    """The TIMESTAMPTZ column at which a record ceases to exist, if there is one.

    `scan` and `fetch` include expired records that have not been reclaimed; `live` does not.
    """
    lapses: bool = False
    """Whether `rows` goes by the transaction's time, so that records change without a write.

    Such a key is in `core.expiry` for each time at which its records change.
    """
    outside: bool = False
    """Whether the records lie outside the engine. They then have no keys, no log and no mirror,
    and `scan` gives them all."""
    remote: bool = False
    """Whether they lie outside on a server, which may be away. It then implements `stream`."""

    def __str__(self) -> str:
        namespace = self.container.namespace
        return self.name if namespace == catalog.MAIN else f"{namespace}.{self.name}"

    @property
    def span(self) -> tuple[bytes, bytes]:
        return self.prefix, prefix_end(self.prefix)

    @property
    def blanks(self) -> list[tuple[str, ...]]:
        """If it is schemaless, the paths of the hidden fields. To SQL they are columns of NULL."""
        return []

    @property
    def basis(self) -> tuple[bytes, bytes]:
        """The keys whose writes can change its records. `reach` leads from those into `span`."""
        return self.span

    def decode(self, key: bytes, value: bytes) -> Record | None:
        """The record in a stored pair, or None if the pair is not part of this source."""
        raise NotImplementedError

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        """The records of stored pairs, in order. Override it if a key can have several."""
        found = Rows([], [])
        for key, value in pairs:
            record = self.decode(key, value)
            if record is not None:
                found.keys.append(key)
                found.records.append(record)
        yield found

    def scan(self, txn: Transaction, start: bytes, end: bytes) -> Iterator[Rows]:
        """The records of the keys in a part of `span`, in key order, a bounded number at a time."""
        for pairs in txn.pages(start, end):
            yield from self.rows(txn, pairs)

    def fetch(self, txn: Transaction, keys: Sequence[bytes]) -> Iterator[Rows]:
        """The records of those keys that exist, in the order given."""
        for pairs in txn.pages_of(keys):
            yield from self.rows(txn, pairs)

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Keys among which are all whose records meet `conditions`, if found without a scan."""
        return None

    def stream(self, txn: Transaction, alternatives: Sequence[Conditions]) -> Stream:
        """Records of a `remote` source, among which are all that meet any of these."""
        raise NotImplementedError

    def reach(self, txn: Transaction, written: KeySet) -> KeySet:
        """The keys whose records may change when these of `basis` are written."""
        return written

    def context(self, images: Sequence[Image]) -> set[bytes]:
        """Keys of one space by which a veil judges these writes. `Veil.past` is given them too."""
        return set()

    def differences(self, images: Sequence[Image]) -> Iterator[Difference]:
        """What one commit did to this source, given all that it wrote in the container."""
        for key, *stored in images:
            if key.startswith(self.prefix) and stored[0] != stored[1]:
                before, after = (None if v is None else self.decode(key, v) for v in stored)
                if (record := before if after is None else after) is not None:
                    yield Difference({name: record[name] for name in self.identity}, before, after)

    def count(self, txn: Transaction) -> int:
        """How many records exist now."""
        return sum(map(len, self.live(txn)))

    def extent(self, txn: Transaction) -> tuple[int | None, int]:
        """`count`, or None if that cannot be had, and the bytes that lie outside the engine."""
        return self.count(txn), 0

    def live(self, txn: Transaction) -> Iterator[list[Record]]:
        """Every record that exists now, in key order."""
        for _, records in self.scan(txn, *self.span):
            if records := self.unexpired(txn, records):
                yield records

    def unexpired(self, txn: Transaction, records: list[Record]) -> list[Record]:
        if (at := self.expiry) is None:
            return records
        return [r for r in records if r[at] is None or round(r[at].timestamp() * 1000) > txn.now]


class Model(Protocol):
    """What core needs from a model. A model's `model` module is one.

    One that keeps anything outside the engine also has `release(txn, container)`, which is called
    when the container is dropped, and the one that has `CHORES` has `tidy(store)`. One whose fields
    expire singly has `check_labels_last(txn, container, path)`, which may refuse a LABEL ... BY.
    """

    def sources(self, txn: Transaction, container: Container) -> list[Source]:
        """The container's streams, whose names differ by more than case."""

    def check(self, txn: Transaction, container: Container) -> Iterator[str]:
        """Describe each breach of the model's invariants, its indexes included."""

    def expire(self, txn: Transaction, container: Container, key: bytes) -> None:
        """Reclaim a bounded amount for a key whose time has come. See `core.expiry`."""

    def veil(self, container: Container, sight: Sight) -> Veil:
        """How the container is shown to those who have this sight of it."""


def sources(txn: Transaction) -> list[Source]:
    """Every source that the principal may read."""
    return [
        source
        for container in catalog.containers(txn)
        for source in txn.store.model(container.model).sources(txn, container)
    ]


def find_source(txn: Transaction, namespace: str, name: str) -> Source | None:
    """The source that SQL means by this name, ignoring case."""
    container: Container | None
    if namespace.casefold() in catalog.SHARED:
        container = catalog.shared(txn, namespace.casefold(), SELECT)
    else:
        container = catalog.find(txn, namespace, name, SELECT) if namespace and name else None
    if container is not None:
        for source in txn.store.model(container.model).sources(txn, container):
            if source.name.casefold() == name.casefold():
                return source
    return None


def named_source(txn: Transaction, name: str) -> Source:
    """The source called "name" in the main namespace, or else "namespace.name"."""
    source = find_source(txn, *place_of(txn, name))
    if source is None:
        raise missing_source(txn, catalog.MAIN, name)
    return source


def place_of(txn: Transaction, name: str) -> tuple[str, str]:
    """The namespace and the name that `named_source` takes this for. It refuses nothing."""
    namespace, dot, rest = name.partition(".")
    is_whole = gate.knows(txn, catalog.MAIN, name) and catalog.entry(txn, catalog.MAIN, name)
    return (catalog.MAIN, name) if is_whole or not dot else (namespace, rest)


def missing_source(txn: Transaction, namespace: str, name: str) -> NotFound:
    from difflib import get_close_matches

    name = name if namespace == catalog.MAIN else f"{namespace}.{name}"
    known = {str(source).casefold(): str(source) for source in sources(txn)}
    close = [key for key in known if key.partition(".")[2] == name.casefold()]
    close = close or get_close_matches(name.casefold(), known, 1)
    hint = f"; did you mean {known[close[0]]}?" if close else ""
    return NotFound(f"there is no table, collection or label named {name}{hint}")
