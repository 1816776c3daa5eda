"""TTL indexes: deleting the documents whose time has come.

The index itself says which are due, so a write schedules nothing. Each TTL index has one entry in
`core.expiry`, under a key that is never stored, and each visit schedules the next:

    (collection, 0) | pack_int(the index's id)
"""

from bson import DatetimeMS

from facetdb.core import catalog, expiry
from facetdb.core.access import DELETE
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int
from facetdb.models.documents import options
from facetdb.models.documents.indexes import planner
from facetdb.models.documents.indexes.bounds import Stretch
from facetdb.models.documents.indexes.indexing import DocumentIndex
from facetdb.models.documents.store import MODEL, Documents, of
from facetdb.models.documents.values import codec, ordering

PERIOD_MS = 30_000
_STEP_DOCUMENTS, _STEP_BYTES = 256, 4 << 20
_FETCH = 16


def begin(txn: Transaction, documents: Documents, index: DocumentIndex) -> None:
    """Call it once, when an index is both complete and has `expireAfterSeconds`."""
    expiry.schedule(txn, _key(documents, index), txn.now + PERIOD_MS)


def visit(txn: Transaction, documents: Documents, key: bytes) -> None:
    for index in documents.by_name.values():
        if _key(documents, index) == key and index.special is None:
            finished = _delete_some(txn, documents, index)
            expiry.schedule(txn, key, txn.now + (PERIOD_MS if finished else 0))


def delete_all_due(txn: Transaction) -> None:
    """Without waiting for the next visits, for when the clock has jumped."""
    for container in catalog.containers(txn):
        if container.model == MODEL and not options.is_view(container):
            catalog.find(txn, container.namespace, container.name, DELETE)  # For its change feed.
            documents = of(container)
            for index in documents.by_name.values():
                if "expireAfterSeconds" in index.specification and index.special is None:
                    while not _delete_some(txn, documents, index):
                        pass


def _delete_some(txn: Transaction, documents: Documents, index: DocumentIndex) -> bool:
    """Say whether that was all."""
    latest = DatetimeMS(txn.now - index.specification["expireAfterSeconds"] * 1000)
    due = Stretch(ordering.DATE, ordering.sort_key(latest))
    [span] = planner.spans_of([due], index.pattern.directions[0])
    entries = txn.scan(index.prefix + span.start, index.prefix + span.end, limit=_STEP_DOCUMENTS)
    keys, weight = [key for _, key in entries], 0
    for at in range(0, len(keys), _FETCH):
        for key, stored in txn.get_many(keys[at : at + _FETCH]).items():
            documents.delete(txn, key, codec.decode(stored))
            weight += len(stored)
        if weight > _STEP_BYTES:
            return False
    return len(keys) < _STEP_DOCUMENTS


def _key(documents: Documents, index: DocumentIndex) -> bytes:
    return documents.prefix + pack_int(index.entry.id)
