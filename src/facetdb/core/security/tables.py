"""How the policy is stored. Each of these containers is a table of the namespace `admin`.

    (users,   0, name)                                         -> an `Account`
    (users,   1)                                               -> the `Founding`
    (grants,  0, grantee, privilege, namespace, name, part)    -> empty
    (labels,  0, namespace, name, kind, path...)               -> the expression, for the kind AS
    (audited, 0, namespace, name, privilege)                   -> empty

Names and paths are case-folded; parts, tokens, patterns of keys and IRIs are not. Grants and
labels belong to names and not to containers, so nothing that rebuilds a container can shed them.

Invariant: every change replaces `layout.POLICY_VERSION`, which the catalog's cache covers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core import layout, values
from facetdb.core.security.labels import satisfied
from facetdb.core.tuples import pack, prefix_end, unpack

if TYPE_CHECKING:
    from facetdb.core.transaction import Transaction

NAMESPACE = MODEL = "admin"
IDS = {"audit": 3, "users": 4, "grants": 5, "labels": 6, "audited": 7}
USERS, GRANTS, LABELS, AUDITED = (layout.space(IDS[name], 0) for name in list(IDS)[1:])
FOUNDING = layout.space(IDS["users"], 1)

PUBLIC = "public"
"""The role that every user has."""
ROLE, TOKEN = "ROLE", "LABEL"
"""In place of a privilege. The grant's name is then that of the role, or the token."""
AS, BY, CELLS = "AS", "BY", "CELLS"
"""The kinds of label: a fixed one; one that each record holds in a field; one on each cell."""

Path = tuple[str, ...]
Place = tuple[str, str]
"""A namespace and a name, case-folded."""


class Verifier(NamedTuple):
    """SCRAM-SHA-256's, from which the password cannot be told and with which none can log in."""

    salt: bytes
    stored_key: bytes
    server_key: bytes
    iterations: int


class Account(NamedTuple):
    """A user or a role."""

    name: str
    proof: bytes | None
    """Random bytes for a user, and None for a role."""
    superuser: bool = False
    verifier: Verifier | None = None
    kerberos: str | None = None

    @classmethod
    def load(cls, stored: bytes) -> Account:
        name, proof, superuser, verifier, kerberos = values.decode(stored)
        return cls(name, proof, superuser, verifier and Verifier(*verifier), kerberos)


class Founding(NamedTuple):
    """It exists from when the first user does, for ever: dropping the last opens nothing."""

    founder: bytes
    """The proof of the guest who created that user, if one did."""
    secret: bytes
    iterations: list[int]
    """Those two make a user who does not exist look like one who does."""


class Grant(NamedTuple):
    grantee: str
    privilege: str
    namespace: str
    """Empty for every namespace but `admin`."""
    name: str
    """Empty for every container of the namespace."""
    part: str = ""
    """A column family, a pattern of keys, or a graph or predicate of RDF."""


class Label(NamedTuple):
    kind: str
    path: Path
    """Empty for every record. In the graph it begins with a label or type, which may be empty for
    any; in `kv` it is one pattern, and in `rdf` one part."""
    expression: str = ""

    def hides_from(self, tokens: frozenset[str]) -> bool:
        return self.kind == AS and not satisfied(self.expression, tokens)


def place(namespace: str, name: str) -> Place:
    return namespace.casefold(), name.casefold()


def account(txn: Transaction, name: str) -> Account | None:
    stored = txn.get(USERS + pack(name.casefold()))
    return None if stored is None else Account.load(stored)


def accounts(txn: Transaction) -> Iterator[Account]:
    return (Account.load(stored) for _, stored in txn.scan(USERS, prefix_end(USERS)))


def founding(txn: Transaction) -> Founding | None:
    stored = txn.get(FOUNDING)
    return None if stored is None else Founding(*values.decode(stored))


def grants(txn: Transaction, *grantee: str) -> list[Grant]:
    """Those of one grantee, or all."""
    return [Grant(*parts) for parts, _ in _rows(txn, GRANTS, grantee)]


def labels(txn: Transaction, *where: str) -> list[tuple[Place, Label]]:
    """Those of one place, or all."""
    return [label_of(*row) for row in _rows(txn, LABELS, where)]


def label_of(parts: tuple[Any, ...], stored: bytes) -> tuple[Place, Label]:
    return (parts[0], parts[1]), Label(parts[2], parts[3:], stored.decode())


def label_key(where: Place, label: Label) -> bytes:
    return LABELS + pack(*where, label.kind, *label.path)


def audited(txn: Transaction, *where: str) -> list[tuple[Place, str]]:
    return [((row[0], row[1]), row[2]) for row, _ in _rows(txn, AUDITED, where)]


def _rows(txn: Transaction, space: bytes, head: Path) -> Iterator[tuple[tuple[Any, ...], bytes]]:
    prefix = space + pack(*head)
    for key, stored in txn.scan(prefix, prefix_end(prefix)):
        yield tuple(unpack(key, len(space))), stored
