"""A collection as mongodump writes it: the stored bytes, and its options and indexes beside."""

from contextlib import ExitStack

from bson import json_util
from bson.raw_bson import RawBSONDocument

from facetdb.models.documents import options, store
from facetdb.models.documents.values import codec
from facetdb.transfer.batches import DOCUMENTS
from facetdb.transfer.native import Job, Written


def export(job: Job) -> Written:
    container = job.source(store.MODEL, "bson", "a collection").container
    documents, written = store.of(container), 0
    with ExitStack() as files:
        stream = files.enter_context(job.output())
        if job.beside is not None:
            indexes = [each.describe() for each in documents.by_name.values() if not each.building]
            whole = {"collectionName": container.name, "type": "collection"}
            stored = codec.encode(whole | {"options": options.of(container), "indexes": indexes})
            text = json_util.dumps(
                RawBSONDocument(stored), json_options=json_util.CANONICAL_JSON_OPTIONS
            )
            files.enter_context(job.beside(".metadata.json")[1]).write(text.encode())
        for pairs in job.txn.pages(*documents.span):
            stream.writelines(value for _, value in pairs)
            job.tell(written := written + len(pairs))
    return Written(DOCUMENTS, written)
