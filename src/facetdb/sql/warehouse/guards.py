"""Who may have a statement reach past the database: name a location, or run a program.

Either would let a user read what the policy hides, as the files of a table. So it is for whoever
opened the database, and for a superuser on a server that was started to allow it.
"""

from __future__ import annotations

from facetdb.core.security import policy, trail
from facetdb.models.warehouse import places
from facetdb.sql.context import LOCATIONS, SCRIPTS, Context

_DOINGS = {LOCATIONS: "name a location", SCRIPTS: "run a script"}


def allows(context: Context, permit: str) -> bool:
    """For choosing what to show. A no is not a refusal, and is not recorded."""
    is_permitted = permit in context.client.permits
    return not context.is_confined or (is_permitted and policy.rights(context.txn).total)


def require(context: Context, permit: str) -> None:
    client, txn = context.client, context.txn
    if allows(context, permit):
        return
    if permit not in client.permits:
        how = (
            f"the server was not started with --allow-{permit}"
            if client.served
            else "only the owner may"
        )
        raise trail.refusal(txn, f"permission denied to {_DOINGS[permit]}: {how}")
    raise trail.refusal(txn, f"permission denied to {_DOINGS[permit]}: it takes a superuser")


def location(context: Context, written: str) -> str:
    """Every location that a statement names comes through here, before it is looked at."""
    require(context, LOCATIONS)
    return places.canonical(context.txn.store, written)
