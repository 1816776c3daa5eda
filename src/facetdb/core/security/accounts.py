"""Creating, changing and dropping users and roles. They share one set of names, ignoring case."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from facetdb.core import catalog, values
from facetdb.core.access import ADMINISTER, Principal, guest
from facetdb.core.columns import literal
from facetdb.core.security import changes, gate, passwords, tables
from facetdb.core.security.tables import ROLE, Account, Founding
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack
from facetdb.errors import AlreadyExists, InvalidArgument, NotFound

Options = Mapping[str, Any]
"""Any of "password", "kerberos" and "superuser". None takes the first two away."""

_RESERVED = ("owner", "anonymous", tables.PUBLIC)


def create(txn: Transaction, name: str, options: Options | None) -> None:
    """Without options, it is a role."""
    gate.require(txn, ADMINISTER)
    catalog.check_name(name)
    if name.casefold() in _RESERVED or not name.isprintable():
        raise InvalidArgument(f"a user or a role cannot be named {name!r}").coded("42939")
    if (holder := tables.account(txn, name)) is not None:
        raise AlreadyExists(f"the {_noun(holder)} {holder.name} already exists").coded("42710")
    proof = None if options is None else b"user" + os.urandom(16)
    _save(txn, "CREATE", Account(name, proof), options or {})


def alter(txn: Transaction, name: str, options: Options) -> None:
    """Anyone may give themselves a new password."""
    gate.require_login(txn)
    own = (found := tables.account(txn, name)) is not None and found.proof == txn.principal.proof
    if not (own and options.keys() == {"password"}):
        gate.require(txn, ADMINISTER)
    account = named(txn, name)
    if account.proof is None:
        raise InvalidArgument(f"{account.name} is a role, which does not log in")
    _save(txn, "ALTER", account, options)


def drop(txn: Transaction, name: str, *, missing_ok: bool = False) -> None:
    """With all that was granted to it, and every grant of it."""
    gate.require(txn, ADMINISTER)
    if missing_ok and tables.account(txn, name) is None:
        return
    account, folded = named(txn, name), name.casefold()
    for grant in tables.grants(txn):
        if grant.grantee == folded or (grant.privilege, grant.name) == (ROLE, folded):
            txn.delete(tables.GRANTS + pack(*grant))
    txn.delete(tables.USERS + pack(folded))
    for table in ("users", "grants"):
        changes.note(txn, table, account.name, f"DROP {_noun(account).upper()} {account.name}")


def named(txn: Transaction, name: str) -> Account:
    account = tables.account(txn, name)
    if account is None:
        raise NotFound(f"there is no user or role named {name:.255}").coded("42704")
    return account


def impersonate(txn: Transaction, name: str) -> Principal:
    gate.require(txn, ADMINISTER)
    catalog.check_name(name)
    account = named(txn, name)
    if account.proof is None:
        raise InvalidArgument(f"{account.name} is a role; name a user")
    return txn.principal._replace(user=account.name, proof=account.proof)


def _save(txn: Transaction, verb: str, account: Account, options: Options) -> None:
    said = [verb, _noun(account).upper(), account.name]
    if "password" in options:
        made = None if options["password"] is None else passwords.verifier(options["password"])
        account = account._replace(verifier=made)
        said.append("PASSWORD ..." if made else "PASSWORD NULL")
    if "kerberos" in options:
        account = account._replace(kerberos=_vacant_kerberos(txn, account, options["kerberos"]))
        said.append(f"KERBEROS {literal(account.kerberos) if account.kerberos else 'NULL'}")
    if "superuser" in options:
        account = account._replace(superuser=options["superuser"])
        said.append("SUPERUSER" if account.superuser else "NOSUPERUSER")
    txn.put(tables.USERS + pack(account.name.casefold()), values.encode(account))
    if account.proof is not None:
        _found(txn)
    changes.note(txn, "users", account.name, " ".join(said))


def _found(txn: Transaction) -> None:
    principal = txn.principal
    is_founder = principal.is_guest and principal.proof != guest("", "").proof
    founding = tables.founding(txn) or Founding(principal.proof * is_founder, os.urandom(32), [])
    used = {each.verifier.iterations for each in tables.accounts(txn) if each.verifier}
    founding = founding._replace(iterations=sorted(used) or [passwords.ITERATIONS])
    txn.put(tables.FOUNDING, values.encode(founding))


def _vacant_kerberos(txn: Transaction, account: Account, name: str | None) -> str | None:
    if name is not None:
        catalog.check_name(name, "Kerberos name")
        if "@" not in name:
            raise InvalidArgument(f"a Kerberos name has its realm, as in {name}@EXAMPLE.COM")
        for other in tables.accounts(txn):
            if other.kerberos == name and other.proof != account.proof:
                raise AlreadyExists(f"{other.name} already logs in as {name}").coded("42710")
    return name


def _noun(account: Account) -> str:
    return "role" if account.proof is None else "user"
