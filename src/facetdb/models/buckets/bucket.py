"""A bucket as users hold it. The same calls serve one in the engine and one on a ring."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from facetdb.core import catalog
from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.catalog import Container
from facetdb.core.runners import Runner, Within
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.buckets import actors, clocks, contents, merges, states, store
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.clocks import NOTHING, Seen, Version
from facetdb.models.buckets.definition import MODEL, Definition
from facetdb.models.buckets.merges import Merge
from facetdb.models.buckets.ring.permits import Permits

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.replicas import Replicas

T = TypeVar("T")
Quorum = int | str | None
"""How many replicas must answer. A bucket in the engine has one, which meets any quorum."""

_KEYS_A_PAGE = 2000


class Got(NamedTuple):
    values: list[Any]
    """Every concurrent version. There are none if the key is missing or deleted."""
    context: str
    """Pass it to `put` or `delete`, to supersede just those."""


class Bucket:
    """Threads may share it. Unless it was made on a ring, its first write creates it."""

    def __init__(self, runner: Runner, namespace: str, name: str) -> None:
        catalog.check_name(name)
        catalog.check_name(namespace, "namespace")
        self._runner, self.namespace, self.name = runner, namespace, name
        self._full_name = name if namespace == catalog.MAIN else f"{namespace}.{name}"

    def __repr__(self) -> str:
        return f"<facetdb.Bucket {self.namespace}.{self.name}>"

    def get(self, key: str, *, r: Quorum = None) -> Got:
        _, siblings, seen = self._read(key, r)
        values = [contents.decode(each.content)[0] for each in siblings]
        return Got(values, clocks.context(seen, self._full_name, key))

    def merged(self, key: str, merge: Merge = None, *, r: Quorum = None) -> Any:
        """The one value that `update` would start from. Nothing is written."""
        merges.check(merge)
        bucket, siblings, _ = self._read(key, r)
        return merges.merged(_chosen(bucket, merge), siblings).value()

    def keys(self) -> Iterator[str]:
        """Those that have a value, in no useful order. Each page is read as it is reached."""

        def here(after: str | None, txn: Transaction, bucket: Container | None) -> dict[str, bool]:
            if bucket is None:
                return {}
            found = islice(store.states_in(txn, bucket, [store.ALL_LEAVES], after), _KEYS_A_PAGE)
            return {key: bool(states.decode(stored).siblings) for key, stored in found}

        def there(replicas: Replicas) -> dict[str, bool]:
            scan = scans.setdefault(type(replicas), replicas.scan())  # A veil gives another type.
            return {key: bool(siblings) for key, siblings in islice(scan, _KEYS_A_PAGE)}

        scans: dict[type, Iterator[tuple[str, list[Version]]]] = {}
        last = None
        while page := self._run(self._runner.read, (SELECT,), partial(here, last), there):
            yield from (key for key, has_value in page.items() if has_value)
            last = next(reversed(page))

    def put(self, key: str, value: Any, context: str | None = None, *, w: Quorum = None) -> str:
        """Supersede the versions that the context has seen. Returns that of the new one."""
        contents.check_key(key)
        seen = NOTHING if context is None else clocks.parse(context, self._full_name, key)
        needs = (INSERT, UPDATE) if seen.clock else (INSERT,)
        return self._write(key, contents.encode(value), seen, w, needs)

    def put_many(self, values: Mapping[str, Any], *, w: Quorum = None) -> None:
        """Put each without a context, as for loading. In the engine that is one transaction."""
        if not isinstance(values, Mapping):
            raise InvalidArgument(f"put_many takes a dict of keys and values, not {values!r:.80}")
        _check_quorums(None, w)
        for key in values:
            contents.check_key(key)
        encoded = {key: contents.encode(value) for key, value in values.items()}

        def here(txn: Transaction, bucket: Container | None) -> None:
            if encoded:
                store.add_many(txn, bucket or self._create(txn), encoded)

        def there(replicas: Replicas) -> None:
            for key, content in encoded.items():
                replicas.write(key, content, NOTHING, w)

        self._run(self._runner.write, (INSERT,), here, there)

    def delete(self, key: str, context: str, *, w: Quorum = None) -> str:
        """Remove the versions that the context has seen. Returns a context for a later put."""
        contents.check_key(key)
        if context is None:
            raise InvalidArgument("a delete needs the context of a get, to know which versions go")
        return self._write(key, None, clocks.parse(context, self._full_name, key), w, (DELETE,))

    def update(
        self,
        key: str,
        change: Callable[[Any], Any],
        merge: Merge = None,
        *,
        r: Quorum = None,
        w: Quorum = None,
    ) -> Any:
        """Read the siblings, merge them, and put what `change` returns for that. Returns it too.

        In the engine that is one transaction, and `change` is called again if it loses.
        """
        contents.check_key(key)
        if not callable(change):
            raise InvalidArgument(f"change is a function of the key's value, not {change!r:.80}")
        merges.check(merge)
        _check_quorums(r, w)
        mergers, needs = self._runner.store.local(actors.mergers), (SELECT, INSERT, UPDATE)

        def changed(
            bucket: Container, siblings: list[Version], txn: Transaction | None
        ) -> tuple[Any, bytes]:
            def draw(clock: Mapping[int, int]) -> tuple[int, int]:
                actor = mergers.of(bucket)
                drawn = actor.blindly(key, clock)
                if txn is not None:
                    actors.lend(txn, actor, key, drawn)
                return drawn.lane, drawn.number

            merged = merges.merged(_chosen(bucket, merge), siblings)
            if (new := change(merged.value())) is None:
                raise InvalidArgument("change returned None; it must return the new value")
            return new, merged.changed(new, draw)

        def here(txn: Transaction, bucket: Container | None) -> Any:
            bucket = bucket or self._create(txn)
            state = store.read(txn, bucket, key)
            new, content = changed(bucket, list(state.siblings), txn)
            store.write(txn, bucket, key, content, state.seen())
            return new

        def there(replicas: Replicas) -> Any:
            siblings, seen = replicas.read(key, r)
            new, content = changed(replicas.bucket, siblings, None)
            replicas.write(key, content, seen, w, resolves=True)
            return new

        return self._run(lambda op: self._runner.write(op, long=True), needs, here, there)

    def _read(self, key: str, r: Quorum) -> tuple[Container | None, list[Version], Seen]:
        contents.check_key(key)
        _check_quorums(r, None)

        def here(
            txn: Transaction, bucket: Container | None
        ) -> tuple[Container | None, list[Version], Seen]:
            if bucket is None:
                return None, [], NOTHING
            state = store.read(txn, bucket, key)
            return bucket, list(state.siblings), state.seen()

        return self._run(
            self._runner.glance, (SELECT,), here, lambda ring: (ring.bucket, *ring.read(key, r))
        )

    def _write(
        self, key: str, content: bytes | None, seen: Seen, w: Quorum, needs: tuple[Privilege, ...]
    ) -> str:
        _check_quorums(None, w)

        def check(bucket: Container | None) -> None:
            if content is not None and seen.clock and _chosen(bucket, None) == "counter":
                raise InvalidArgument(
                    f"{bucket} holds counters, and a put would be counted twice beside another "
                    "change. Nothing was written; use update, or put without a context to add."
                )

        def there(replicas: Replicas) -> Seen:
            check(replicas.bucket)
            return replicas.write(key, content, seen, w)

        def here(txn: Transaction, bucket: Container | None) -> Seen:
            check(bucket)
            if bucket is None and content is None and not seen.clock:
                return seen
            return store.write(txn, bucket or self._create(txn), key, content, seen)

        after = self._run(self._runner.write, needs, here, there)
        return clocks.context(after, self._full_name, key)

    def _run(
        self,
        run: Callable[[Callable[[Transaction], Any]], Any],
        needs: tuple[Privilege, ...],
        here: Callable[[Transaction, Container | None], T],
        there: Callable[[Replicas], T],
    ) -> T:
        """A bucket that is known to be on a ring needs no transaction."""
        runner, permits = self._runner, self._runner.store.local(Permits)
        is_within = isinstance(runner, Within)

        def operation(txn: Transaction) -> tuple[T] | None:
            bucket = catalog.lookup(txn, self.namespace, self.name, MODEL, *needs)
            if bucket is None or definitions.of(bucket).ring is None:
                return (here(txn, bucket),)
            if is_within:
                raise not_in_transactions(bucket)
            permits.expect(self.namespace, self.name)
            return None

        while True:
            if not is_within and (
                replicas := permits.ring(runner, self.namespace, self.name, needs)
            ):
                return there(replicas)
            if (done := run(operation)) is not None:
                result: T = done[0]
                return result

    def _create(self, txn: Transaction) -> Container:
        return catalog.create(txn, self.namespace, self.name, MODEL, Definition()._asdict())


def not_in_transactions(bucket: Container) -> Unsupported:
    return Unsupported(
        f"{bucket} is on a Cassandra ring, which has no transactions: a write there could not be "
        "undone, nor a read kept from changing. Use it through db, before or after the transaction."
    )


def _chosen(bucket: Container | None, merge: Merge) -> Merge:
    return merge or (definitions.of(bucket).merge if bucket else None)


def _check_quorums(r: Quorum, w: Quorum) -> None:
    if r is not None or w is not None:
        from facetdb.models.buckets.ring import quorums

        quorums.check(r, w)
