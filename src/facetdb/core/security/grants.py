"""GRANT and REVOKE: of privileges, of roles, and of labels' tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from facetdb.core import catalog
from facetdb.core.access import ADMINISTER, DEFINE, SELECT, Privilege
from facetdb.core.columns import literal
from facetdb.core.security import accounts, changes, gate, labels, policy, tables
from facetdb.core.security.tables import PUBLIC, ROLE, TOKEN, Grant
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack
from facetdb.errors import InvalidArgument

MAX_PATTERN = 1000

_STEM = re.compile(r"([^*?\[\\]*)\*+")
"""A pattern of keys that includes every pattern which begins as it does."""


class Target(NamedTuple):
    """As in a `Grant`."""

    namespace: str
    name: str = ""
    part: str = ""

    def __str__(self) -> str:
        if not self.name and self.part:
            if self.namespace == "kv":
                return f"KEYS {literal(self.part)}"
            return "RDF " + re.sub("<.*", lambda iri: literal(iri[0]), self.part)
        if not self.name:
            return f"SCHEMA {self.namespace}" if self.namespace else "ALL SCHEMAS"
        return ".".join(filter(None, self))


def set_privileges(
    txn: Transaction, grantee: str, privileges: Sequence[Privilege], target: Target, *, held: bool
) -> None:
    gate.require(txn, ADMINISTER)
    for name in filter(None, target[:2]):
        catalog.check_name(name)
    if len(target.part) > MAX_PATTERN:
        raise InvalidArgument(f"a pattern or an IRI may have {MAX_PATTERN:,} characters at most")
    where = tables.place(target.namespace, target.name)
    listed = "ALL" if DEFINE in privileges else ", ".join(each.name for each in privileges)
    if held and where[0] == tables.NAMESPACE and list(privileges) != [SELECT]:
        raise InvalidArgument("the tables of admin can only be read, so grant SELECT alone")
    wanted = [each for each in privileges if not (target.part and each is DEFINE)]
    grants = [Grant(_grantee(txn, grantee), each.name, *where, target.part) for each in wanted]
    _set(txn, grants, held, f"{listed} ON {target}")
    if not held:
        _revoke_within(txn, grants)
        _refuse_if_still_held(txn, grants, target)


def set_role(txn: Transaction, grantee: str, role: str, *, held: bool) -> None:
    gate.require(txn, ADMINISTER)
    grantee, account = _grantee(txn, grantee), accounts.named(txn, role)
    if account.proof is not None:
        raise InvalidArgument(f"{account.name} is a user, and only a role can be granted")
    within = {each.name for each in policy.grants_of(txn, role) if each.privilege == ROLE}
    if held and grantee in {*within, role.casefold()}:
        raise InvalidArgument(f"{grantee} would be a member of itself").coded("0LP01")
    _set(txn, [Grant(grantee, ROLE, "", role.casefold())], held, account.name)


def set_token(txn: Transaction, grantee: str, token: str, *, held: bool) -> None:
    gate.require(txn, ADMINISTER)
    labels.check_token(token)
    grant = Grant(_grantee(txn, grantee), TOKEN, "", token)
    _set(txn, [grant], held, f"LABEL {literal(token)}")


def _grantee(txn: Transaction, name: str) -> str:
    return PUBLIC if name.casefold() == PUBLIC else accounts.named(txn, name).name.casefold()


def _set(txn: Transaction, grants: Sequence[Grant], held: bool, what: str) -> None:
    for grant in grants:
        if held:
            txn.put(tables.GRANTS + pack(*grant), b"")
        else:
            txn.delete(tables.GRANTS + pack(*grant))
    grantee = grants[0].grantee
    said = f"GRANT {what} TO {grantee}" if held else f"REVOKE {what} FROM {grantee}"
    changes.note(txn, "grants", grantee, said)


def _revoke_within(txn: Transaction, revoked: Sequence[Grant]) -> None:
    """Revoking on a namespace, a container or a pattern also revokes on what is in it."""
    for grant in tables.grants(txn, revoked[0].grantee):
        if any(_includes(each, grant) for each in revoked):
            txn.delete(tables.GRANTS + pack(*grant))


def _refuse_if_still_held(txn: Transaction, revoked: Sequence[Grant], target: Target) -> None:
    """A revocation that would change nothing must not pass for one that did."""
    for grant in tables.grants(txn, revoked[0].grantee):
        if any(_includes(grant, each) for each in revoked):
            raise InvalidArgument(
                f"{grant.grantee} has {grant.privilege} on {Target(*grant[2:])}, which includes "
                f"{target}. Nothing was revoked; revoke that, and grant the rest."
            ).coded("0LP01")


def _includes(wide: Grant, narrow: Grant) -> bool:
    if narrow.namespace == tables.NAMESPACE and not wide.namespace:
        return False
    places = zip(wide[2:4], narrow[2:4], strict=True)
    if wide.privilege != narrow.privilege or not all(w in ("", n) for w, n in places):
        return False
    if wide.part in ("", narrow.part):
        return True
    stem = _STEM.fullmatch(wide.part) if wide.namespace == "kv" else None
    return stem is not None and narrow.part.startswith(stem[1]) and narrow.privilege != DEFINE.name
