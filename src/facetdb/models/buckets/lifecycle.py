"""Making and dropping buckets."""

from __future__ import annotations

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.buckets import merges
from facetdb.models.buckets.definition import MODEL, MOST_SIBLINGS, Definition


def create(runner: Runner, namespace: str, name: str, definition: Definition) -> None:
    if callable(definition.merge):
        raise InvalidArgument("a function cannot be stored; pass it as the merge of each update")
    merges.check(definition.merge)
    if type(definition.max_siblings) is not int or not 1 < definition.max_siblings <= MOST_SIBLINGS:
        raise InvalidArgument(f"max_siblings is from 2 to {MOST_SIBLINGS}")
    runner.write(lambda txn: catalog.create(txn, namespace, name, MODEL, definition._asdict()))


def drop(runner: Runner, namespace: str, name: str) -> None:
    def operation(txn: Transaction) -> None:
        if (bucket := catalog.lookup(txn, namespace, name, MODEL, DEFINE)) is None:
            raise NotFound(f"there is no bucket named {name}")
        catalog.drop(txn, bucket)

    runner.write(operation)
