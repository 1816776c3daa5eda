"""What the catalog asks before it hands out a container: may they, what is hidden, is it audited.

A refusal never depends on whether the container exists.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core.access import ADMINISTER, DEFINE, SELECT, SYSTEM, Principal, Privilege
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.security import policy, tables, trail, veils
from facetdb.core.security.policy import Rights
from facetdb.core.security.veils import Sight
from facetdb.errors import AccessDenied, InvalidArgument

if TYPE_CHECKING:
    from facetdb.core.catalog import Container
    from facetdb.core.transaction import Transaction

_KEPT_DECISIONS = 10_000


class _Terms(NamedTuple):
    sight: Sight | None
    audited: tuple[Privilege, ...]


_FREELY = _Terms(None, ())


def allows(txn: Transaction, privilege: Privilege, namespace: str, name: str) -> bool:
    """For listing what may be used. A no is not a refusal, and is not recorded."""
    return policy.rights(txn).allows(privilege, namespace, name)


def knows(txn: Transaction, namespace: str, name: str) -> bool:
    """Whether anything is granted on a name, so that its user may be told what has it."""
    rights = policy.rights(txn)
    return any(rights.allows(privilege, namespace, name) for privilege in policy.ALL)


def require(txn: Transaction, privilege: Privilege, namespace: str = "", name: str = "") -> None:
    """For work that opens no container. An empty name stands for the whole namespace."""
    rights = policy.rights(txn)
    if not rights.allows(privilege, namespace, name):
        raise _refusal(txn, rights, privilege, namespace, name)


def require_login(txn: Transaction) -> Rights:
    """For work that needs no grant."""
    rights = policy.rights(txn)
    if not rights.logged_in:
        raise _refusal(txn, rights, SELECT, "", "")
    return rights


def glance_at_login(txn: Transaction) -> None:
    """`require_login` for `Runner.glance`, whose one read is what confirms the cached policy."""
    require_login(txn)
    txn.get(POLICY_VERSION)


def admit(
    txn: Transaction,
    version: bytes,
    namespace: str,
    name: str,
    container: Container | None,
    needs: tuple[Privilege, ...],
    screened: bool = True,
) -> Container | None:
    """The container as the principal may have it. With no `needs`, it is only veiled."""
    try:  # Every operation comes by here, so it makes no call.
        terms = (
            txn.store.policies[version].by_proof[txn.principal.proof].passed[namespace, name, needs]
        )
    except KeyError:
        terms = None
    terms = terms or _decide(txn, policy.rights(txn), namespace, name, needs)
    if terms is _FREELY:
        return container
    sight, audited = terms
    if screened or audited:
        txn.opened = None  # Each use must come here.
    if audited:
        trail.use(txn, audited, spelled(namespace, name))
    if sight is None or container is None:
        return container
    if not screened and (drawn := container.veiled.get(sight)):
        return drawn[0]
    try:
        return _veiled(txn, container, sight, screened)
    except InvalidArgument as error:
        said = f"permission denied: the policy cannot be applied to {container}, as {error}"
        raise trail.refusal(txn, said, str(container)) from None


def listed(txn: Transaction, containers: list[Container]) -> list[Container]:
    """Those that the principal may read, as `admit` would give them."""
    rights, found = policy.rights(txn), []
    if rights.total:
        return containers
    for each in containers:
        if rights.allows(SELECT, each.namespace, each.name):
            sight = rights.sight(tables.place(each.namespace, each.name))
            try:
                found.append(each if sight is None else _veiled(txn, each, sight))
            except InvalidArgument:
                continue
    return found


def spelled(namespace: str, name: str) -> str:
    return ".".join(filter(None, (namespace, name)))


def _decide(
    txn: Transaction, rights: Rights, namespace: str, name: str, needs: tuple[Privilege, ...]
) -> _Terms:
    for privilege in needs:
        if not rights.allows(privilege, namespace, name):
            raise _refusal(txn, rights, privilege, namespace, name)
    where = tables.place(namespace, name)
    chosen = rights.policy.audited.get(where, ()) if txn.principal.proof != SYSTEM.proof else ()
    terms = _Terms(rights.sight(where), tuple(need for need in needs if need in chosen))
    if len(rights.passed) >= _KEPT_DECISIONS:
        rights.passed.clear()
    terms = rights.passed[namespace, name, needs] = _FREELY if terms == _FREELY else terms
    return terms


def _veiled(
    txn: Transaction, container: Container, sight: Sight, screened: bool = True
) -> Container:
    drawn = container.veiled.get(sight)
    if drawn is None:
        veil = txn.store.model(container.model).veil(container, sight)
        drawn = container.veiled[sight] = veils.draw(veil)
    if screened:
        txn.veils = {**txn.veils, **drawn[1]} if txn.veils else drawn[1]
    return drawn[0]


def _refusal(
    txn: Transaction, rights: Rights, privilege: Privilege, namespace: str, name: str
) -> AccessDenied:
    return refusal_of(
        partial(trail.refusal, txn), txn.principal, rights, privilege, namespace, name
    )


def refusal_of(
    refuse: Callable[..., AccessDenied],
    who: Principal,
    rights: Rights,
    privilege: Privilege,
    namespace: str,
    name: str,
) -> AccessDenied:
    """The error for a privilege that these rights lack. `refuse` records it, and makes it."""
    user, what = who.user, spelled(namespace, name)
    if not rights.logged_in:
        why = "log in first" if who.is_guest else f"the user {user} has been dropped"
        # Without `what`, which a stranger chooses, a flood of these shares entries of the log.
        return refuse(f"permission denied: {why}").coded("28000")
    if privilege is ADMINISTER:
        why = f"this takes a superuser, and {user} is none"
    elif privilege is not DEFINE:
        why = f"{user} has not been granted {privilege.name} on {what or 'all schemas'}"
    else:
        why = f"to create, alter or drop {what}, {user} needs ALL on it, and nothing in it hidden"
    return refuse(f"permission denied: {why}", what)
