"""One version of the policy in memory, and what each principal may do and see under it.

Both are immutable but for their caches, and are shared by every transaction that has that version.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from facetdb.core.access import ADMINISTER, DEFINE, OWNER, SYSTEM, Principal, Privilege
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.security import tables
from facetdb.core.security.tables import AS, BY, CELLS, PUBLIC, ROLE, TOKEN, Grant, Label, Place
from facetdb.core.security.veils import Sight

if TYPE_CHECKING:
    from facetdb.core.transaction import Transaction

ALL = tuple(privilege for privilege in Privilege if privilege is not ADMINISTER)
"""What GRANT ALL gives."""

_KEPT_VERSIONS, _KEPT_PRINCIPALS = 8, 10_000
_NONE: frozenset[Privilege] = frozenset()


class Rights:
    """What one principal may do. Get it with `rights`."""

    def __init__(
        self,
        policy: Policy,
        grants: Iterable[Grant] = (),
        *,
        total: bool = False,
        logged_in: bool = True,
    ) -> None:
        self.policy = policy
        self.total = total
        """Whether this is the owner or a superuser, who may do and see anything."""
        self.logged_in = logged_in
        """False for a guest once there are users, and for a user who has been dropped."""
        self.grants = frozenset(grant._replace(grantee="") for grant in grants)
        self.roles = frozenset(each.name for each in self.grants if each.privilege == ROLE)
        self.tokens = frozenset(each.name for each in self.grants if each.privilege == TOKEN)
        self.stamp = "" if total else _digest(sorted(self.grants), sorted(policy.labels.items()))
        """Equal for those who may do and see the same."""
        self.passed: dict[Any, Any] = {}
        """For the gate to remember its decisions in."""
        self._whole: dict[Place, set[Privilege]] = defaultdict(set)
        self._parts: dict[Place, dict[Privilege, set[str]]] = defaultdict(dict)
        for _, privilege, namespace, name, part in self.grants:
            if part:
                self._parts[namespace, name].setdefault(Privilege[privilege], set()).add(part)
            elif privilege not in (ROLE, TOKEN):
                self._whole[namespace, name].add(Privilege[privilege])

    def allows(self, privilege: Privilege, namespace: str, name: str) -> bool:
        """On the whole of a container or on a part, whether or not the container exists."""
        if self.total:
            return True
        if privilege is ADMINISTER or not self.logged_in:
            return False
        if name and not namespace:  # A staged container, whose name only its loader knows.
            return True
        where = tables.place(namespace, name)
        if privilege is DEFINE:  # Or renaming, dropping or indexing would get at what is hidden.
            return self._held(where).issuperset(ALL) and self.sight(where) is None
        return privilege in self._held(where) or privilege in self._parts.get(where, ())

    def reaches(self, namespace: str) -> bool:
        """Whether it may do anything in a namespace, and so may know of it."""
        folded = namespace.casefold()
        places = (*self._whole, *self._parts)
        return self.total or any(each in (folded, "") for each, _ in places)

    def sight(self, where: Place) -> Sight | None:
        """None if nothing in the container is hidden or out of reach."""
        if self.total:
            return None
        labels, held = self.policy.labels.get(where, ()), self._held(where)
        tokens = self.tokens if any(label.kind != AS for label in labels) else frozenset()
        parts = self._parts.get(where, {})
        sight = Sight(
            frozenset(label.path for label in labels if label.hides_from(self.tokens)),
            frozenset(label.path for label in labels if label.kind == BY),
            any(label.kind == CELLS for label in labels),
            tokens,
            frozenset((need, part) for need in parts.keys() - held for part in parts[need]),
        )
        return sight if sight.hidden or sight.by or sight.cells or sight.parts else None

    def covers(self, earlier: Rights) -> bool:
        """Whether nothing that `earlier` allowed or showed has been taken away."""
        if self.total or earlier.total or not self.logged_in:
            return self.total or not earlier.logged_in
        return self.grants >= earlier.grants and all(
            label in earlier.policy.labels.get(where, ())
            or (label.kind == AS and not label.hides_from(self.tokens))
            for where, labels in self.policy.labels.items()
            if self._held(where) or where in self._parts
            for label in labels
        )

    def _held(self, where: Place) -> set[Privilege]:
        wider = [(where[0], "")] + [("", "")] * (where[0] != tables.NAMESPACE)
        return set().union(*(self._whole.get(each, _NONE) for each in (where, *wider)))


class Policy:
    def __init__(self, txn: Transaction | None, version: bytes | None) -> None:
        self.version = version
        self.founding = tables.founding(txn) if txn else None
        self.labels: dict[Place, list[Label]] = {}
        self.audited: dict[Place, set[Privilege]] = {}
        for where, label in tables.labels(txn) if txn else ():
            self.labels.setdefault(where, []).append(label)
        for where, privilege in tables.audited(txn) if txn else ():
            self.audited.setdefault(where, set()).add(Privilege[privilege])
        self.by_proof: dict[bytes, Rights] = {}

    def rights(self, txn: Transaction, principal: Principal) -> Rights:
        """`txn` must have this version."""
        found = self.by_proof.get(principal.proof)
        if found is None:
            if len(self.by_proof) >= _KEPT_PRINCIPALS:
                self.by_proof.clear()
            found = self.by_proof[principal.proof] = self._work_out(txn, principal)
        return found

    def _work_out(self, txn: Transaction, principal: Principal) -> Rights:
        if principal.proof in (OWNER.proof, SYSTEM.proof):
            return Rights(self, total=True)
        if principal.is_guest:
            owns = self.founding is None or self.founding.founder == principal.proof
            return Rights(self, total=owns, logged_in=owns)
        account = tables.account(txn, principal.user)
        if account is None or account.proof != principal.proof:
            return Rights(self, logged_in=False)
        return Rights(self, grants_of(txn, account.name, PUBLIC), total=account.superuser)


_NO_POLICY = Policy(None, None)


def of(txn: Transaction) -> Policy:
    version = txn.read_catalog(POLICY_VERSION)
    if version is None:
        return _NO_POLICY
    known = txn.store.policies
    policy = known.get(version)
    if policy is None:
        if len(known) >= _KEPT_VERSIONS:
            known.clear()
        policy = known[version] = Policy(txn, version)
    return policy


def rights(txn: Transaction) -> Rights:
    """Those of the transaction's principal, in its snapshot."""
    return of(txn).rights(txn, txn.principal)


def grants_of(txn: Transaction, *grantees: str) -> list[Grant]:
    """Their own, and those of their roles at any depth."""
    waiting = [grantee.casefold() for grantee in grantees]
    found: list[Grant] = []
    for grantee in waiting:
        found += (own := tables.grants(txn, grantee))
        waiting += [g.name for g in own if g.privilege == ROLE and g.name not in waiting]
    return found


def _digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()
