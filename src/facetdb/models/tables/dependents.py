"""Tables and views that a statement reaches without naming them: by a foreign key, or a CASCADE.

The user may have no grant on one. It is then refused like any other, and is never named.
"""

from __future__ import annotations

from facetdb.core.access import Privilege
from facetdb.core.security import gate, trail
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied
from facetdb.models.tables.language.cursor import Name


def require(txn: Transaction, dependent: Name, subject: object, *needs: Privilege) -> None:
    """Raise unless the user may do this to what depends on `subject`."""
    if not gate.knows(txn, *dependent):
        raise collision(txn, subject)
    for privilege in needs:
        gate.require(txn, privilege, *dependent)


def collision(txn: Transaction, subject: object) -> AccessDenied:
    said = f"permission denied to change {subject}: it collides with data that is hidden from you"
    return trail.refusal(txn, f"{said}. This write was not applied.", str(subject))
