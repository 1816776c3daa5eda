"""Users and roles, as `pg_catalog` lists them. No verifier is ever shown.

A user is told of the owner, of themselves and of their own roles. Whoever may read `admin.users`
is told of all, and with `admin.grants` of all their memberships.
"""

from __future__ import annotations

from typing import NamedTuple

from facetdb.core.access import SELECT
from facetdb.core.security import gate, policy, tables
from facetdb.errors import NotFound
from facetdb.sql.system.inventory import OWNER, Listing, hashed
from facetdb.sql.system.relations import Rows, relation

_ROLE = """oid:oid rolname rolsuper:bool rolinherit=true rolcreaterole:bool rolcreatedb=false
rolcanlogin:bool rolreplication=false rolconnlimit=-1 rolpassword=null
rolvaliduntil:timestamptz=null rolbypassrls:bool rolconfig:text[]=null"""
_USER = """usename usesysid:oid usecreatedb=false usesuper:bool userepl=false usebypassrls:bool
passwd=null valuntil:timestamptz=null useconfig:text[]=null"""


class Role(NamedTuple):
    oid: int
    name: str
    superuser: bool
    logs_in: bool


def known(listing: Listing) -> list[Role]:
    txn = listing.context.txn
    if gate.allows(txn, SELECT, tables.NAMESPACE, "users"):
        accounts = list(tables.accounts(txn))
    else:
        accounts = [each for name in sorted(own(listing)) if (each := tables.account(txn, name))]
    found = {OWNER: Role(OWNER, listing.owner, True, policy.of(txn).founding is None)}
    for name, proof, superuser, *_ in accounts:
        oid = hashed("role", name.casefold())
        while oid in found:
            oid += 1
        found[oid] = Role(oid, name, superuser, proof is not None)
    return list(found.values())


def own(listing: Listing) -> set[str]:
    """The user and their roles at any depth, case-folded."""
    return {listing.user.casefold(), *policy.rights(listing.context.txn).roles}


def find(listing: Listing, given: str) -> Role | None:
    """By its oid or by its name."""
    wanted = given.casefold()
    return next((r for r in listing.roles if wanted in (r.name.casefold(), str(r.oid))), None)


def named(listing: Listing, given: str) -> Role:
    if (found := find(listing, given)) is None:
        raise NotFound(f"there is no role named {given}").coded("42704")
    return found


@relation("pg_roles", _ROLE, lasting=False)
@relation("pg_authid", _ROLE, oid=1260, lasting=False)
def _roles(listing: Listing) -> Rows:
    for oid, name, superuser, logs_in in listing.roles:
        yield oid, name, superuser, superuser, logs_in, superuser


@relation("pg_user", _USER, lasting=False)
def _users(listing: Listing) -> Rows:
    for oid, name, superuser, logs_in in listing.roles:
        if logs_in:
            yield name, oid, superuser, superuser


@relation(
    "pg_auth_members",
    "roleid:oid member:oid grantor:oid=10 admin_option=false",
    oid=1261,
    lasting=False,
)
def _members(listing: Listing) -> Rows:
    txn, oids = listing.context.txn, {each.name.casefold(): each.oid for each in listing.roles}
    members = oids if gate.allows(txn, SELECT, tables.NAMESPACE, "grants") else own(listing)
    for member in sorted(oids.keys() & members):
        for grant in tables.grants(txn, member):
            if grant.privilege == tables.ROLE and grant.name in oids:
                yield oids[grant.name], oids[member]
