"""Who may have a statement reach past the database: name a location, or run a program.

Either would let a user read what the policy hides, as the files of a table. So it is for whoever
opened the database, and for a superuser on a server that was started to allow it.
"""

from __future__ import annotations

from facetdb.core.access import OWNER
from facetdb.core.security import policy, trail
from facetdb.models.warehouse import places
from facetdb.sql.context import LOCATIONS, SCRIPTS, Context

_DOINGS = {LOCATIONS: "name a location", SCRIPTS: "run a script"}


def require(context: Context, permit: str) -> None:
    client, txn = context.client, context.txn
    if not client.confined and txn.principal.user == OWNER.user:
        return
    if permit not in client.permits:
        how = (
            f"the server was not started with --allow-{permit}"
            if client.served
            else "only the owner may"
        )
        raise trail.refusal(txn, f"permission denied to {_DOINGS[permit]}: {how}")
    if not policy.rights(txn).total:
        raise trail.refusal(txn, f"permission denied to {_DOINGS[permit]}: it takes a superuser")


def location(context: Context, written: str) -> str:
    """Every location that a statement names comes through here, before it is looked at."""
    require(context, LOCATIONS)
    return places.canonical(context.txn.store, written)
