"""Making and dropping buckets.

A ring cannot take part in the catalog's commit. So its keyspace is made before the entry and
dropped before it too: a crash between the two leaves an empty keyspace, or an entry to drop again.
"""

from __future__ import annotations

import platform
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core import catalog
from facetdb.core.access import ADMINISTER, DEFINE, Privilege
from facetdb.core.catalog import Container
from facetdb.core.runners import Runner, Within
from facetdb.core.security import gate
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import (
    AccessDenied,
    CommitUnknown,
    Error,
    InvalidArgument,
    NotFound,
    StorageError,
    Unsupported,
    UsageError,
)
from facetdb.models.buckets import contents, merges
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.bucket import not_in_transactions
from facetdb.models.buckets.definition import MODEL, MOST_SIBLINGS, Definition
from facetdb.models.buckets.ring import address as addresses
from facetdb.models.buckets.ring import placement as placements
from facetdb.models.buckets.ring import quorums
from facetdb.models.buckets.ring.permits import Permits
from facetdb.models.buckets.ring.placement import Placement
from facetdb.models.buckets.ring.quorums import Quorum, Replication

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.layout import Layout


class Ring(NamedTuple):
    """The arguments of `create_bucket` that concern a ring."""

    url: str | None = None
    n: Replication | None = None
    r: Quorum | None = None
    w: Quorum | None = None
    plain: bool = False


_NO_RING = Ring()


def create(
    runner: Runner, namespace: str, name: str, definition: Definition, ring: Ring = _NO_RING
) -> None:
    if callable(definition.merge):
        raise InvalidArgument("a function cannot be stored; pass it as the merge of each update")
    merges.check(definition.merge)
    if type(definition.max_siblings) is not int or not 1 < definition.max_siblings <= MOST_SIBLINGS:
        raise InvalidArgument(f"max_siblings is from 2 to {MOST_SIBLINGS}")
    if ring.url is not None:
        _create_on_ring(runner, namespace, name, definition, ring)
    elif ring != _NO_RING:
        raise InvalidArgument("n, r, w and plain are for a bucket on a ring; name one with ring=")
    else:
        runner.write(lambda txn: catalog.create(txn, namespace, name, MODEL, definition._asdict()))


def drop(runner: Runner, namespace: str, name: str, keep_data: bool | None = None) -> None:
    def in_engine(txn: Transaction) -> Container | None:
        bucket = _require(txn, namespace, name, DEFINE)
        if definitions.of(bucket).ring is not None:
            return bucket
        if keep_data:
            raise InvalidArgument(f"{bucket} is not on a ring, so its data cannot outlast it")
        catalog.drop(txn, bucket)
        return None

    if keep_data is not None and type(keep_data) is not bool:
        raise InvalidArgument(f"keep_data is True or False, not {keep_data!r:.80}")
    if (bucket := runner.write(in_engine)) is None:
        return
    if isinstance(runner, Within):
        raise not_in_transactions(bucket)
    if _takes_its_data(runner.store, bucket, keep_data):
        _drop_keyspace(runner.store, bucket)

    def unlist(txn: Transaction) -> None:
        found = catalog.lookup(txn, namespace, name, MODEL, DEFINE)
        if found is not None and found.id == bucket.id:
            txn.private[release] = None
            catalog.drop(txn, found)

    runner.write(unlist)


def release(txn: Transaction, bucket: Container) -> None:
    """Whatever drops a container comes by here."""
    if definitions.of(bucket).ring is not None and release not in txn.private:
        raise Unsupported(
            f"{bucket} is on a Cassandra ring, where dropping cannot be part of a transaction. "
            f"Nothing was dropped; use db.drop_bucket({bucket.name!r}"
            f"{f', {bucket.namespace!r}' * (bucket.namespace != catalog.MAIN)})."
        )


def describe(runner: Runner, namespace: str, name: str, key: str | None) -> Layout:
    def find(txn: Transaction) -> Container:
        gate.require(txn, ADMINISTER)
        return _require(txn, namespace, name)

    if key is not None:
        contents.check_key(key)
    if definitions.of(bucket := runner.read(find)).ring is None:
        raise InvalidArgument(f"{bucket} is in the database itself, not on a ring")
    from facetdb.models.buckets.ring import layout

    return layout.describe(placements.of(bucket), key)


def _create_on_ring(
    runner: Runner, namespace: str, name: str, definition: Definition, ring: Ring
) -> None:
    def admit(txn: Transaction) -> None:
        gate.require(txn, ADMINISTER)  # A URL reaches the network, files and the environment.
        catalog.check_vacant(txn, namespace, name)

    if isinstance(runner, Within):
        raise Unsupported(
            "a bucket on a ring cannot be created in a transaction, which could not undo it "
            "there; use db.create_bucket"
        )
    runner.read(admit)
    store, (address, named) = runner.store, addresses.parse(ring.url)
    address.check_storable()
    quorums.check(ring.r, ring.w)
    if ring.n is not None:
        quorums.check_replication(ring.n)
    if store.key is not None and ring.plain is not True:
        raise Unsupported(
            "this database is encrypted, and a ring would hold the bucket's keys and values "
            "outside that encryption. If that is meant, pass plain=True."
        )
    from facetdb.models.buckets.ring import keyspaces
    from facetdb.models.buckets.ring.connections import Connections

    connection = store.owned(Connections).to(address)
    table, home = keyspaces.table_name(namespace, name), None if named else _home(store)
    keyspace = named or keyspaces.private_name(table)
    n, r, w = keyspaces.replication(connection, keyspace, ring.n), ring.r, ring.w
    placement = Placement(address, keyspace, table, n, r or "quorum", w or "quorum", home)
    for letter, given in ("r", placement.r), ("w", placement.w):
        quorums.level(letter, given, n, address.local_dc())
    stored = definition._replace(ring=placement.dump())._asdict()

    def enter(txn: Transaction) -> None:
        gate.require(txn, ADMINISTER)
        catalog.create(txn, namespace, name, MODEL, stored)

    try:
        keyspaces.create(connection, placement)
        runner.write(enter)
    except Error as error:
        if not named and not isinstance(error, CommitUnknown):
            try:
                keyspaces.drop(connection, placement)
            except AccessDenied:
                pass  # Whoever made a keyspace may drop it, so none was made.
            except Error:
                said = f"{error}. The empty keyspace {keyspace} may be left on the ring."
                raise StorageError(said) from None
        raise
    permits = store.local(Permits)
    permits.expect(namespace, name)
    with suppress(StorageError):
        permits.ring(runner, namespace, name, ())  # From now on it needs no engine.


def _takes_its_data(store: Store, bucket: Container, keep_data: bool | None) -> bool:
    placement = placements.of(bucket)
    if placement.home is None and keep_data is False:
        raise Unsupported(
            f"the keyspace {placement.keyspace} was named, so others may use it, and FacetDB never "
            "drops it. Drop the bucket without keep_data, and then its table with CQL."
        )
    if keep_data is None and placement.home not in (None, _home(store)):
        raise UsageError(
            f"{bucket} was created in another database, of which this one is a copy, or before "
            f"this one was moved. Both would use the same data at {placement}, so nothing was "
            "dropped. Pass keep_data=True to forget it here, or keep_data=False to destroy it."
        )
    return placement.home is not None and not keep_data


def _drop_keyspace(store: Store, bucket: Container) -> None:
    from facetdb.models.buckets.ring import keyspaces
    from facetdb.models.buckets.ring.connections import Connections

    placement = placements.of(bucket)
    try:
        keyspaces.drop(store.owned(Connections).to(placement.address), placement)
    except StorageError as error:
        raise StorageError(
            f"{error}. {bucket} is still listed; drop it again later, or pass keep_data=True to "
            f"forget it and leave the keyspace {placement.keyspace} behind."
        ) from None


def _home(store: Store) -> bytes:
    """Differs in every copy, however it was made. So it goes by where the database lies."""
    path = store.engine.path
    if path is None:
        place: tuple[object, ...] = store.name, store.cache_folder.name
    else:
        place = platform.node(), path.resolve(), path.stat().st_ino if path.exists() else None
    return blake2b(repr(place).encode(), digest_size=16).digest()


def _require(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Container:
    catalog.check_name(namespace, "namespace")
    catalog.check_name(name)
    if (bucket := catalog.lookup(txn, namespace, name, MODEL, *needs)) is None:
        raise NotFound(f"there is no bucket named {name}")
    return bucket
