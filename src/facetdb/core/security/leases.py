"""How a revocation reaches a transaction, a cursor or a feed that began before it.

Each goes on reading an old snapshot, or what it fetched earlier. So it begins with a lease, and
confirms that before each step, against the newest policy that any process has committed.
"""

from __future__ import annotations

from facetdb.core.access import OWNER, SYSTEM
from facetdb.core.attempts import reread
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.modes import Mode
from facetdb.core.security import policy, trail
from facetdb.core.transaction import Transaction
from facetdb.engine.contract import SnapshotLost


class Lease:
    __slots__ = ("_principal", "_rights", "_store", "_version")

    def __init__(self, txn: Transaction) -> None:
        self._store, self._principal = txn.store, txn.principal
        self._rights = policy.rights(txn)
        self._version = self._rights.policy.version

    def confirm(self) -> None:
        """Raise `AccessDenied` if the principal has lost a right, or anything was hidden from it.

        It reads the engine once, so on a networked one it may wait.
        """
        try:
            newest, _ = self._store.engine.glance(POLICY_VERSION, POLICY_VERSION, False)
            if newest == self._version:
                return
        except SnapshotLost:
            pass
        reread(self._store, self._compare)

    def _compare(self) -> None:
        txn = Transaction(self._store, self._principal, Mode.READ)
        try:
            now = policy.rights(txn)
            if not now.covers(self._rights):
                said = "permission denied: your rights have been narrowed since this began"
                raise trail.refusal(txn, f"{said}; begin again")
            self._version = now.policy.version
        finally:
            txn.rollback()


def take(txn: Transaction) -> Lease | None:
    """None for the owner, whose rights never change."""
    return None if txn.principal.proof in (OWNER.proof, SYSTEM.proof) else Lease(txn)
