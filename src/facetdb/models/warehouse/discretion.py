"""Who is shown the paths of tables' files, in errors and reports.

A path tells of the machine, and the name of a partition's folder may tell of hidden rows. So it
is for the owner alone, unless whoever serves a client has decided otherwise.
"""

from facetdb.core.access import OWNER
from facetdb.core.transaction import Transaction

UNNAMED = "a path of the table"
"""What the others read in its place."""


def shows_paths(txn: Transaction) -> bool:
    return bool(txn.private.get(decide, txn.principal.user == OWNER.user))


def decide(txn: Transaction, *, shown: bool) -> None:
    txn.private[decide] = shown
