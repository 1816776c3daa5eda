"""The commands that report on what is stored. Sizes are bytes of keys and values, uncompressed."""

from itertools import islice

from bson import Int64

from facetdb.core import catalog, indexes
from facetdb.core.access import DEFINE, SELECT
from facetdb.core.catalog import Container
from facetdb.core.security import gate
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.documents import lifecycle, options, reads, store
from facetdb.models.documents.commands.table import Call, Trait, command
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Target

_MAX_FAULTS = 100


@command("listDatabases", Trait.ADMIN)
def list_databases(call: Call) -> Document:
    fields = call.fields
    filter, name_only = fields.document("filter") or {}, fields.truth("nameOnly")
    fields.truth("authorizedDatabases")  # No others are ever listed.
    fields.done()

    def entries(txn: Transaction) -> list[Document]:
        found: dict[str, Document] = {}
        for container in lifecycle.listed(txn):
            entry = found.setdefault(container.namespace, {"name": container.namespace})
            if not name_only:
                size = entry.get("sizeOnDisk", 0) + _statistics(txn, container, 1)["totalSize"]
                entry.update(sizeOnDisk=Int64(size), empty=False)
        node = filters.parse(filter, Scope(call.start(txn), call.namespace))
        return [entry for entry in found.values() if filters.compile_filter(node)(entry)]

    databases = call.runner.read(entries)
    if name_only:
        return {"databases": databases}
    total = sum(entry["sizeOnDisk"] for entry in databases)
    return {"databases": databases, "totalSize": Int64(total), "totalSizeMb": Int64(total >> 20)}


@command("dbstats")
@command("dbStats")
def database_statistics(call: Call) -> Document:
    scale = call.fields.integer("scale", 1) or 1
    call.fields.refuse("freeStorage")
    call.fields.done()

    def measure(txn: Transaction) -> tuple[int, list[Document]]:
        listed = lifecycle.listed(txn, call.namespace)
        return len(listed), [_statistics(txn, each, 1) for each in listed if not _is_view(each)]

    containers, parts = call.runner.read(measure)
    count, size, storage, index_count, index_size = (
        sum(part[name] for part in parts)
        for name in ("count", "size", "storageSize", "nindexes", "totalIndexSize")
    )
    return {
        "db": call.namespace,
        "collections": Int64(len(parts)),
        "views": Int64(containers - len(parts)),
        "objects": Int64(count),
        "avgObjSize": size / (count or 1),
        "dataSize": size / scale,
        "storageSize": storage / scale,
        "indexes": Int64(index_count),
        "indexSize": index_size / scale,
        "totalSize": (storage + index_size) / scale,
        "scaleFactor": Int64(scale),
    }


@command("collstats")
@command("collStats")
def collection_statistics(call: Call) -> Document:
    target, scale = Target(call.namespace, call.collection()), call.fields.integer("scale", 1) or 1
    call.fields.truth("verbose")
    call.fields.done()

    def measure(txn: Transaction) -> Document:
        container = reads.container_of(txn, target)
        if container is not None and container.model == store.MODEL:
            store.of(container)  # Refuses a view.
        return _statistics(txn, container, scale)

    return {"ns": ".".join(target), **call.runner.read(measure)}


@command("validate")
def validate(call: Call) -> Document:
    """Compare every document with every index. There is no lesser check, so `full` adds nothing."""
    target, fields = Target(call.namespace, call.collection()), call.fields
    fields.refuse("repair")
    for name in ("full", "scandata", "background", "metadata", "checkBSONConformance"):
        fields.truth(name)
    fields.done()

    def check(txn: Transaction) -> Document:
        txn.spend(UNBOUNDED)
        gate.require(txn, DEFINE, *target)  # A verdict on a part would pass for one on the whole.
        container = catalog.lookup(txn, *target, store.MODEL, SELECT)
        if container is None:
            raise OperationFailure(
                f"there is no collection {target.name}", Reason.NamespaceNotFound
            )
        documents = store.of(container)
        faults = list(islice(documents.check(txn), _MAX_FAULTS))
        return {
            "ns": ".".join(target),
            "uuid": lifecycle.uuid_of(container),
            "nrecords": documents.count(txn),
            "nIndexes": len(container.indexes),
            "valid": not faults,
            "repaired": False,
            "warnings": [],
            "errors": faults,
        }

    return call.runner.read(check)


def _is_view(container: Container) -> bool:
    return container.model == store.MODEL and options.is_view(container)


def _statistics(txn: Transaction, container: Container | None, scale: int) -> Document:
    count = stored = size = 0
    index_sizes, cap = {}, {}
    if container is not None and not _is_view(container):
        [source] = txn.store.model(container.model).sources(txn, container)
        count, stored = txn.measure(*source.span)
        size = stored
        for index in container.indexes:
            prefix = indexes.prefix(index)
            index_sizes[index.name] = txn.measure(prefix, prefix_end(prefix))[1]
        if container.model == store.MODEL:
            for key, _ in txn.scan(*source.span, limit=1):
                size = max(0, stored - count * len(key))  # Record ids differ little in length.
            if (chosen := options.of(container)).get("capped"):
                cap = {"max": chosen.get("max", 0), "maxSize": chosen["size"] // scale}
    return {
        "size": size // scale,
        "count": count,
        "avgObjSize": size // (count or 1),
        "storageSize": stored // scale,
        "capped": bool(cap),
        **cap,
        "nindexes": len(index_sizes),
        "totalIndexSize": sum(index_sizes.values()) // scale,
        "totalSize": (stored + sum(index_sizes.values())) // scale,
        "indexSizes": {name: each // scale for name, each in index_sizes.items()},
        "scaleFactor": scale,
    }
