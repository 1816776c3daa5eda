"""Changing the documents that a search has found, as a step of a transaction.

A step that raises may be half done, so its operation must fail or be undone.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from facetdb.core.access import DEFINE, INSERT, Privilege
from facetdb.core.transaction import Transaction
from facetdb.models.documents import store
from facetdb.models.documents.language.scope import META
from facetdb.models.documents.language.updates import Replacement, Update
from facetdb.models.documents.queries import Match
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

BYPASS: dict[bool, tuple[Privilege, ...]] = {True: (), False: (DEFINE,)}
"""What else a write needs, by whether it is validated: to skip a validator is as to remove it."""


class Target(NamedTuple):
    """A collection by name. It need not exist."""

    namespace: str
    name: str

    def for_insert(self, txn: Transaction, validate: bool = True) -> Documents:
        if (documents := store.lookup(txn, *self, INSERT, *BYPASS[validate])) is None:
            with txn.as_system():  # Whoever may insert may make the collection, as in MongoDB.
                store.create(txn, *self)
        return documents or self.for_insert(txn)

    def add_one(self, txn: Transaction, prepared: store.Prepared, validate: bool) -> None:
        self.for_insert(txn, validate).add_one(txn, prepared, validate=validate)


@lru_cache(maxsize=1024)
def target(namespace: str, name: str) -> Target:
    store.check_name(name)
    return Target(namespace, name)


@dataclass(slots=True)
class Outcome:
    matched: int = 0
    modified: int = 0
    upserted: bool = False
    before: Document | None = None
    """The last document that was matched, as it was. It may have `scope.META`."""
    after: Document | None = None
    """That document as it is now, or the one that was upserted."""
    stored: tuple[bytes | None, bytes | None] = (None, None)
    """The BSON of those two."""
    value: Document | None = None
    """One of them, projected."""


def update(
    txn: Transaction, documents: Documents, found: Iterable[Match], change: Update, validate: bool
) -> Outcome:
    outcome = Outcome()
    for (key, stored), match in found:
        old = new = codec.decode(stored) if META in match else match
        value = change.revise(old, stored, txn.now)
        if value is not None and value != stored:
            new = codec.decode(value)
            documents.update(txn, key, value, old, new, validate=validate)
            if documents.container.watch and isinstance(change, Replacement):
                txn.announce(documents.container.id, key, len(key))  # A change stream says so.
            if documents.container.veil is not None:  # What may hold hidden fields is only emptied.
                value, new = documents.stored(txn, key)
                value = None if value == stored else value
        outcome.modified += value is not None
        outcome.matched += 1
        outcome.before, outcome.stored = match, (stored, value or stored)
        outcome.after = new | {META: match[META]} if META in match else new
    return outcome


def upsert(txn: Transaction, target: Target, document: Document, validate: bool) -> Outcome:
    identifier, value, _ = prepared = store.prepare(document)
    documents = target.for_insert(txn)
    for refusal in documents.add_prepared(txn, [prepared], validate=validate):
        raise refusal
    if documents.container.veil is not None:
        value = documents.stored_under(txn, identifier) or value
    return Outcome(upserted=True, after=codec.decode(value), stored=(None, value))


def delete(txn: Transaction, documents: Documents, found: Iterable[Match]) -> Outcome:
    outcome = Outcome()
    for (key, stored), match in found:
        documents.delete(txn, key, codec.decode(stored) if META in match else match)
        outcome.matched += 1
        outcome.before, outcome.stored = match, (stored, None)
    return outcome
