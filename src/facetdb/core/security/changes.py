"""What every change to the policy does besides its own writes."""

import os

from facetdb.core import catalog
from facetdb.core.layout import POLICY_VERSION
from facetdb.core.security import tables, trail
from facetdb.core.transaction import Transaction


def note(txn: Transaction, table: str, what: str, said: str) -> None:
    """Call it after writing to one of `tables.IDS`. `said` is the change as a statement."""
    with txn.as_system():
        catalog.find(txn, tables.NAMESPACE, table)  # It may be watched.
    txn.write_catalog(POLICY_VERSION, os.urandom(16), os.urandom(8))
    trail.with_commit(txn, "policy", what, said)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
