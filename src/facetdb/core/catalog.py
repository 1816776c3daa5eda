"""Containers: their names, their definitions, and the gate through which models reach them.

Keys begin with a container's id, never its name, so rename, drop and replace change only the
catalog. Names are unique within a namespace ignoring case, because SQL ignores it.

A transaction depends on the entries that it looked up and on no others, so defining one container
does not disturb work on another.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from facetdb.core import layout, values
from facetdb.core.access import DEFINE, SELECT, Privilege
from facetdb.core.security import gate, policy, tables, trail
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack, pack_int, prefix_end, unpack_int
from facetdb.errors import AlreadyExists, InvalidArgument, NotFound

if TYPE_CHECKING:
    from facetdb.core.security.veils import Screen, Sight, Veil

T = TypeVar("T")

MAIN = "main"
STAGING = ""
"""The namespace of containers that are being filled and are not yet published."""
MAX_NAME = 255
SCHEMA = "schema"
"""The model of a namespace's own entry, which has no name. Any model may keep settings there, under
a key of its own in the definition."""

_RESERVED = {"kv", "graph", "rdf", "admin", "information_schema", "pg_catalog"}
_RESERVED |= {"memory", "system", "temp"}  # In SQL these name DuckDB's own catalogs.
_NOUNS = {"documents": "a collection", "wide": "a wide table", "cql": "a CQL table"}
_NOUNS |= {"hive": "a Hive table", "xml": "an XML collection"}
_NOUNS |= {tables.MODEL: "a table of the security policy"}
_NOUNS |= {model: f"a {model}" for model in ("table", "view", "sequence", "bucket")}


class Index(NamedTuple):
    """A secondary index. `core.indexes` keeps its entries; the model says what they mean."""

    id: int
    name: str
    fields: tuple[tuple[str, int], ...]
    """Each field's name or path, with 1 for ascending or -1 for descending."""
    unique: bool
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Container:
    """A catalog entry. Treat `definition`, which belongs to the model, as read-only."""

    id: int
    namespace: str
    name: str
    model: str
    definition: Mapping[str, Any] = field(default_factory=dict)
    indexes: tuple[Index, ...] = ()
    watch: bytes = b""
    """Random bytes while changes are logged with their values; new each time that starts."""
    veil: Veil | None = None
    """Set in what is handed to a principal from whom anything in it is hidden."""
    veiled: dict[Sight, tuple[Container, dict[bytes, Screen]]] = field(
        default_factory=dict, init=False, repr=False
    )
    """The gate's cache."""
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __str__(self) -> str:
        if not self.name:
            return self.namespace
        return self.name if self.namespace == MAIN else f"{self.namespace}.{self.name}"

    @property
    def whole(self) -> Container:
        """The entry beneath any veil, for use within `Transaction.as_system`."""
        return self if self.veil is None else self.veil.whole

    def space(self, number: int) -> bytes:
        """The prefix of the keys in one of this container's spaces."""
        return layout.space(self.id, number)

    def derived(self, make: Callable[[Container], T]) -> T:
        """`make(self)`, computed once for this version of the entry."""
        try:
            result: T = self._derived[make]
        except KeyError:
            result = self._derived[make] = make(self)
        return result


SHARED = {
    "kv": Container(1, "kv", "", "keys"),
    "graph": Container(2, "graph", "", "graph"),
    "rdf": Container(8, "rdf", "", "rdf"),
}
"""The containers that every database has, each a namespace by itself.

They have no entry until they are first altered.
"""
ADMIN = {
    name: Container(id, tables.NAMESPACE, name, tables.MODEL) for name, id in tables.IDS.items()
}
"""Every database has these too. They are listed once it has a policy."""


def find(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Container | None:
    """The container of this name, ignoring case, whatever its model."""
    container = entry(txn, namespace, name)
    if container is not None and container.model == tables.MODEL:
        _open_admin(txn, container, needs)
    if (version := txn.read_catalog(layout.POLICY_VERSION)) is None:
        return container
    return gate.admit(txn, version, namespace, name, container, needs)


def entry(txn: Transaction, namespace: str, name: str) -> Container | None:
    """`find`, whoever may read it and with no veil: like `within`, for keeping it consistent."""
    stored = txn.read_catalog(key := _key(namespace, name))
    if stored is None:
        return _BUILT_IN.get(key)
    container = _decode(stored)
    return _noted(txn, container) if container.watch else container


def lookup(
    txn: Transaction, namespace: str, name: str, model: str, *needs: Privilege
) -> Container | None:
    """The container of exactly this name. One of another model is an error."""
    container = find(txn, namespace, name, *needs)
    if container is None or container.name != name or container.namespace != namespace:
        return None
    if container.model != model:
        raise InvalidArgument(f"{container} is {noun(container.model)}, not {noun(model)}")
    return container


def shared(txn: Transaction, namespace: str, *needs: Privilege) -> Container:
    """The container behind "kv", "graph" or "rdf"."""
    container = find(txn, namespace, "", *needs)
    assert container is not None
    return container


def unscreened(txn: Transaction, namespace: str, needs: tuple[Privilege, ...]) -> Container:
    """`shared`, but the transaction gets no veil: the caller must enforce `Container.veil`."""
    container = entry(txn, namespace, "")
    if (version := txn.read_catalog(layout.POLICY_VERSION)) is not None:
        container = gate.admit(txn, version, namespace, "", container, needs, False)
    assert container is not None
    return container


def containers(txn: Transaction, *, staged: bool = False) -> list[Container]:
    """Every container that the principal may read, shared ones included, in order of name."""
    # A refusal may be recorded before there is a policy, so upkeep always sees the audit log.
    has_admin = staged or txn.read_catalog(layout.POLICY_VERSION) is not None
    found = {key: each for key, each in _BUILT_IN.items() if has_admin or not each.name}
    for key, stored in txn.scan(layout.CATALOG, prefix_end(layout.CATALOG)):
        found[key] = _decode(stored)
    entries = [each for _, each in sorted(found.items()) if staged or each.namespace != STAGING]
    return gate.listed(txn, entries)


def within(txn: Transaction, namespace: str | None = None) -> list[Container]:
    """The entries of a namespace, or of all, whoever may read them: for keeping them consistent."""
    prefix = layout.CATALOG + (b"" if namespace is None else pack(namespace.casefold()))
    found = (_decode(stored) for _, stored in txn.scan(prefix, prefix_end(prefix)))
    return [container for container in found if container.namespace != STAGING]


def create_namespace(txn: Transaction, namespace: str) -> Container:
    """Make an entry without a name, which keeps a namespace in being while it is empty."""
    _check_namespace(namespace)
    gate.require(txn, DEFINE, namespace)
    if namespace.casefold() == MAIN or within(txn, namespace):
        raise AlreadyExists(f"the namespace {namespace} already exists").coded("42P06")
    return namespace_entry(txn, namespace)


def namespace_entry(txn: Transaction, namespace: str) -> Container:
    """A namespace's own entry, for changing. It is made if need be, even beside containers."""
    _check_namespace(namespace)
    found = find(txn, namespace, "", DEFINE)
    return found or save(txn, Container(_new_owner(txn), namespace, "", SCHEMA))


def create(
    txn: Transaction, namespace: str, name: str, model: str, definition: Mapping[str, Any]
) -> Container:
    check_vacant(txn, namespace, name)
    container = Container(_new_owner(txn), namespace, name, model, definition)
    return save(txn, _watched_if_followed(txn, container))


def save(txn: Transaction, container: Container) -> Container:
    """Store a changed entry, such as one made with `dataclasses.replace`."""
    gate.require(txn, DEFINE, container.namespace, container.name)
    assert container.veil is None, "a veiled entry lacks indexes, and must never be stored"
    stored = values.encode(
        [
            container.id,
            container.namespace,
            container.name,
            container.model,
            container.definition,
            container.indexes,
            container.watch,
        ]
    )
    txn.write_catalog(_key(container.namespace, container.name), stored, os.urandom(8))
    return _noted(txn, _decode(stored)) if container.watch else _decode(stored)


def rename(txn: Transaction, container: Container, namespace: str, name: str) -> Container:
    _unlist(txn, container)
    check_vacant(txn, namespace, name)
    renamed = _watched_if_followed(txn, replace(container, namespace=namespace, name=name))
    if renamed.watch:
        _announce(txn, "rename", container, namespace, name)
    if txn.read_catalog(layout.POLICY_VERSION) is not None and namespace != STAGING:
        from facetdb.core.security import marks

        marks.carry(txn, container, namespace, name)
    return save(txn, renamed)


def drop(txn: Transaction, container: Container) -> None:
    """Remove a container at once, whatever its size. Its space is reclaimed later."""
    _unlist(txn, container)
    if txn.read_catalog(layout.POLICY_VERSION) is not None:
        from facetdb.core.security import marks

        marks.forget_labelled_cells(txn, container)
    if release := getattr(txn.store.model(container.model), "release", None):
        release(txn, container)
    if container.watch:
        _announce(txn, "drop", container)
    for owner in (container.id, *(index.id for index in container.indexes)):
        _discard(txn, owner)


def unwatch(txn: Transaction, container: Container) -> None:
    """Stop logging a container's values, until someone asks again. Its readers are told."""
    for key in followed_keys(container.model, container.namespace, container.name):
        txn.delete(key)
    _announce(txn, "unwatch", container)
    save(txn, replace(container, watch=b""))


def followed_keys(model: str, namespace: str, name: str) -> list[bytes]:
    """If any exists, a container of this name is watched from its start. See `history`."""
    names = (namespace, name), (namespace, ""), ("", "")
    return [layout.STATE + pack("followed", model, *each) for each in names]


def add_index(
    txn: Transaction,
    container: Container,
    name: str,
    fields: tuple[tuple[str, int], ...],
    *,
    unique: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Container:
    """List a new, empty index last among the container's. `IndexedSource.build` fills it."""
    if any(index.name == name for index in container.indexes):
        raise AlreadyExists(f"{container} already has an index named {name}")
    index = Index(_new_owner(txn), name, fields, unique, options or {})
    return save(txn, replace(container, indexes=(*container.indexes, index)))


def drop_index(txn: Transaction, container: Container, name: str) -> Container:
    doomed = [index for index in container.indexes if index.name == name]
    if not doomed:
        raise NotFound(f"{container} has no index named {name}")
    _discard(txn, doomed[0].id)
    kept = tuple(index for index in container.indexes if index.name != name)
    return save(txn, replace(container, indexes=kept))


def spelling(txn: Transaction, namespace: str) -> str:
    """A namespace in the case that its containers already use, if the principal may know of any."""
    if namespace.casefold() == MAIN:
        return MAIN
    if not policy.rights(txn).reaches(namespace):
        return namespace
    prefix = layout.CATALOG + pack(namespace.casefold())
    for _, stored in txn.scan(prefix, prefix_end(prefix), limit=1):
        return _decode(stored).namespace
    return namespace


def next_owner(txn: Transaction) -> int:
    """No container or index has had this id, or any above it."""
    stored = txn.get(layout.NEXT_OWNER)
    return unpack_int(stored, 0) if stored else layout.FIRST_OWNER


def dropped_ids(txn: Transaction, ids: Iterable[int]) -> set[int]:
    """Those of `ids` that were given out, and belong to no container now."""
    entries = txn.scan(layout.CATALOG, prefix_end(layout.CATALOG))
    live, limit = {_decode(stored).id for _, stored in entries}, next_owner(txn)
    return {owner for owner in ids if layout.FIRST_OWNER <= owner < limit} - live


def check_name(name: str, what: str = "name") -> None:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or "\x00" in name:
        raise InvalidArgument(f"a {what} is text of 1 to {MAX_NAME} characters, not {name!r}")


def check_vacant(txn: Transaction, namespace: str, name: str) -> None:
    """Raise unless a new container could have this name."""
    check_name(name)
    if namespace != STAGING:
        _check_namespace(namespace)
    holder = find(txn, namespace, name, DEFINE)
    if holder is not None:
        raise AlreadyExists(f"{holder} already exists, as {noun(holder.model)}")
    if (spelled := spelling(txn, namespace)) != namespace:
        raise AlreadyExists(f"the namespace {spelled} exists; spell {namespace} the same way")


def _check_namespace(namespace: str) -> None:
    check_name(namespace, "namespace")
    if namespace.casefold() in _RESERVED:
        raise InvalidArgument(f"the namespace {namespace} is reserved; choose another")


def _watched_if_followed(txn: Transaction, container: Container) -> Container:
    if container.watch or container.namespace == STAGING:
        return container
    followed = txn.get_many(followed_keys(container.model, container.namespace, container.name))
    return replace(container, watch=os.urandom(8)) if followed else container


def _noted(txn: Transaction, container: Container) -> Container:
    """Have the transaction log its writes to a container with their values, and its name."""
    txn.watched[container.id.to_bytes(layout.OWNER_BYTES)] = _notice("write", container)
    return container


def _announce(txn: Transaction, kind: str, container: Container, *new_name: str) -> None:
    txn.announce(0, (*_notice(kind, container), *new_name), 0)


def _notice(kind: str, container: Container) -> tuple[Any, ...]:
    return kind, container.id, container.model, container.namespace, container.name


def _unlist(txn: Transaction, container: Container) -> None:
    gate.require(txn, DEFINE, container.namespace, container.name)
    txn.write_catalog(_key(container.namespace, container.name), None, os.urandom(8))


def _discard(txn: Transaction, owner: int) -> None:
    txn.put(layout.GARBAGE + pack_int(owner), b"")
    txn.store.upkeep_due = 0.0


def _new_owner(txn: Transaction) -> int:
    owner = next_owner(txn)
    txn.put(layout.NEXT_OWNER, pack_int(owner + 1))
    return owner


def _open_admin(txn: Transaction, container: Container, needs: tuple[Privilege, ...]) -> None:
    if any(privilege is not SELECT for privilege in needs):
        raise trail.refusal(txn, f"permission denied: {container} can only be read", str(container))
    if needs and container.name == "audit":
        trail.expect_current(txn)


def noun(model: str) -> str:
    return _NOUNS.get(model, f"the {model} container")


@lru_cache(maxsize=4096)
def _key(namespace: str, name: str) -> bytes:
    return layout.CATALOG + pack(namespace.casefold(), name.casefold())


@lru_cache(maxsize=16_384)
def _decode(stored: bytes) -> Container:
    """Equal entries share one object, and so keep what was derived from them."""
    owner, namespace, name, model, definition, indexes, watch = values.decode(stored)
    return Container(
        owner,
        namespace,
        name,
        model,
        definition,
        tuple(
            Index(number, label, tuple((path, way) for path, way in fields), unique, options)
            for number, label, fields, unique, options in indexes
        ),
        watch,
    )


_BUILT_IN = {_key(c.namespace, c.name): c for c in (*SHARED.values(), *ADMIN.values())}
