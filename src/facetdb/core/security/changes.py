"""What every change to the policy does besides its own writes."""

import os

from facetdb.core import catalog
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.security import tables, trail
from facetdb.core.transaction import Transaction


def note(txn: Transaction, table: str, what: str, said: str) -> None:
    """Call it after writing to one of `tables.IDS`. `said` is the change as a statement."""
    # No policy may be read before this, or the change would be cached under the old version.
    txn.write_catalog(POLICY_VERSION, os.urandom(16), os.urandom(8))
    catalog.entry(txn, tables.NAMESPACE, table)  # It may be watched.
    trail.with_commit(txn, trail.POLICY, what, said)
