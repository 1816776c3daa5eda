"""What each client last committed, so that a request which it sends again is applied once.

    (0, RECEIPTS, client) -> MessagePack [when it expires, request number, outcome]

A receipt is written in the commit that it speaks of, so it holds across servers and restarts.
The id of a client must tell its user too, or one user could be given another's outcome.
"""

from typing import NamedTuple

from facetdb.core import expiry, values
from facetdb.core.layout import RECEIPTS
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_bytes

KEPT_MINUTES = 30

_STEP = 600_000
"""The time of expiry moves in steps of this many milliseconds, so it is seldom scheduled anew."""


class Receipt(NamedTuple):
    expires: int
    number: int
    outcome: bytes


def latest(txn: Transaction, client: bytes) -> Receipt | None:
    stored = txn.get(RECEIPTS + pack_bytes(client))
    return None if stored is None else Receipt(*values.decode(stored))


def issue(
    txn: Transaction, client: bytes, previous: Receipt | None, number: int, outcome: bytes
) -> None:
    key = RECEIPTS + pack_bytes(client)
    expires = (txn.now + KEPT_MINUTES * 60_000) // _STEP * _STEP + _STEP
    if previous is None or previous.expires != expires:
        if previous is not None:
            expiry.cancel(txn, key, previous.expires)
        expiry.schedule(txn, key, expires)
    txn.put(key, values.encode((expires, number, outcome)))
