"""The containers of `admin` as core sees them: a `records.Model`. Only core writes them."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.columns import BIGINT, BOOLEAN, TIMESTAMPTZ, VARCHAR, Column, ColumnType
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.records import Record, Source
from facetdb.core.security import audit, tables
from facetdb.core.security.tables import Account
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import unpack
from facetdb.errors import InvalidArgument

Cells = tuple[Any, ...]

_EPOCH = datetime.fromtimestamp(0, UTC)


def _event(key: bytes, stored: bytes) -> Cells:
    time, *others, digest = audit.decode(key, stored)
    return _EPOCH + timedelta(milliseconds=time), *others, digest.hex()


def _account(key: bytes, stored: bytes) -> Cells:
    name, proof, superuser, verifier, kerberos = Account.load(stored)
    return name, "user" if proof else "role", superuser, verifier is not None, kerberos


def _label(key: bytes, stored: bytes) -> Cells:
    where, (kind, path, expression) = tables.label_of(_parts(key, stored), stored)
    return *where, kind, ".".join(path), expression


def _parts(key: bytes, stored: bytes) -> Cells:
    return tuple(unpack(key, SPACE_BYTES))


_TYPES: dict[str, ColumnType] = {
    "time": TIMESTAMPTZ,
    **dict.fromkeys(("times", "chain", "number"), BIGINT),
    **dict.fromkeys(("superuser", "has_password"), BOOLEAN),
}
_TABLES: dict[str, tuple[Callable[[bytes, bytes], Cells], str]] = {
    "audit": (_event, "time who protocol address event object detail times *chain *number hash"),
    "users": (_account, "*name kind superuser has_password kerberos"),
    "grants": (_parts, "*grantee *privilege *namespace *name *part"),
    "labels": (_label, "*namespace *name *kind *path expression"),
    "audited": (_parts, "*namespace *name *privilege"),
}
"""A star marks the columns that identify a record."""


class _Table(Source):
    def __init__(self, container: Container) -> None:
        self.container, self.name, self.prefix = container, container.name, container.space(0)
        self._cells, listed = _TABLES[container.name]
        self._names = listed.replace("*", "").split()
        self.identity = tuple(name[1:] for name in listed.split() if name[0] == "*")
        self.columns = tuple(Column(name, _TYPES.get(name, VARCHAR)) for name in self._names)

    def decode(self, key: bytes, value: bytes) -> Record:
        cells = (None if cell == "" else cell for cell in self._cells(key, value))
        return dict(zip(self._names, cells, strict=True))


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(_Table)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    container.derived(_Table).count(txn)  # Which decodes every record.
    if container.name == "audit":
        yield from audit.faults(txn)
    for grant in tables.grants(txn) if container.name == "grants" else ():
        named = [grant.grantee] + [grant.name] * (grant.privilege == tables.ROLE)
        for name in named:
            if name != tables.PUBLIC and tables.account(txn, name) is None:
                yield f"a grant names {name}, who does not exist"


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Nothing here expires."""


def veil(container: Container, sight: Sight) -> Veil:
    raise InvalidArgument("the tables of admin take no labels")
