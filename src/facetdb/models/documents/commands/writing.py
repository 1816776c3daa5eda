"""The commands that write documents. Each is one commit."""

from collections.abc import Sequence
from typing import Any

from bson.raw_bson import RawBSONDocument

from facetdb.models.documents import statements, store, writes
from facetdb.models.documents.commands.table import Call, Trait, command
from facetdb.models.documents.errors import (
    DocumentTooLarge,
    OperationFailure,
    Reason,
    Refusal,
    WriteError,
)
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.reads import Find
from facetdb.models.documents.statements import Batch, Request, Statement, Tally
from facetdb.models.documents.values import paths
from facetdb.models.documents.values.codec import Document

MAX_REQUESTS = 100_000

_TRAITS = Trait.WRITES | Trait.IN_TRANSACTION | Trait.RETRYABLE
_DECODED_AT_ONCE, _KEPT_DECODED = 64, 2048
_MAX_DESCRIBED = 1000
"""Further errors of one batch are reported by their codes alone, so that the reply stays small."""


@command("insert", _TRAITS)
def insert(call: Call) -> Document:
    tally = _commit(call, _prepared(_requests(call.fields, "documents")))
    return _with_errors({"n": tally.inserted}, tally)


def _prepared(documents: list[Any]) -> list[Request]:
    new: list[store.Prepared] = []
    requests: list[Request] = [new]
    for start in range(0, len(documents), _DECODED_AT_ONCE):
        part = documents[start : start + _DECODED_AT_ONCE]
        try:
            new += store.prepare_sent(part, keep=start < _KEPT_DECODED)
        except Refusal:
            for document in part:
                try:
                    new += store.prepare_sent([document])
                except DocumentTooLarge as error:
                    requests += OperationFailure(str(error), Reason.BSONObjectTooLarge), (new := [])
                except WriteError as error:
                    requests += error, (new := [])
    return [request for request in requests if request != []]


@command("update", _TRAITS)
def update(call: Call) -> Document:
    tally = _commit(call, parse_updates(call.fields))
    reply: Document = {"n": tally.matched + len(tally.upserted), "nModified": tally.modified}
    if tally.upserted:
        reply["upserted"] = [{"index": at, "_id": value} for at, value in tally.upserted.items()]
    return _with_errors(reply, tally)


@command("delete", _TRAITS)
def delete(call: Call) -> Document:
    tally = _commit(call, parse_deletes(call.fields))
    return _with_errors({"n": tally.deleted}, tally)


@command("findandmodify", _TRAITS)
@command("findAndModify", _TRAITS)
def find_and_modify(call: Call) -> Document:
    target, fields = writes.target(call.namespace, call.collection()), call.fields
    statement, new = parse_find_and_modify(fields)
    validate = not fields.truth("bypassDocumentValidation")
    fields.done()
    outcome = call.runner.write(lambda txn: statement.run(call.start(txn), target, validate, new))
    last: Document = {"n": outcome.matched + outcome.upserted}
    if statement.update is not None:
        last["updatedExisting"] = outcome.matched > 0
    if outcome.upserted and outcome.after is not None:
        last["upserted"] = outcome.after["_id"]
    stored = outcome.stored[new]
    value = outcome.value if statement.find.projection or not stored else RawBSONDocument(stored)
    return {"lastErrorObject": last, "value": value}


def parse_updates(fields: Fields) -> list[Statement]:
    let = fields.document("let")
    return [statements.parse_update(each, let) for each in _requests(fields, "updates")]


def parse_deletes(fields: Fields) -> list[Statement]:
    let = fields.document("let")
    return [statements.parse_delete(each, let) for each in _requests(fields, "deletes")]


def parse_find_and_modify(fields: Fields) -> tuple[Statement, bool]:
    """The statement, and whether the document is to be returned as it has become."""
    filter, projection, sort, collation, let = map(
        fields.document, ("query", "fields", "sort", "collation", "let")
    )
    find = Find(filter or {}, projection, sort, 0, 1, collation, fields.hint(), let)
    remove, new, upsert = (bool(fields.truth(name)) for name in ("remove", "new", "upsert"))
    change, filters = statements.take_update(fields, "update"), fields.documents("arrayFilters")
    if remove == (change is not None):
        raise OperationFailure("give either an update or remove: true", Reason.FailedToParse)
    if remove and (new or upsert or filters is not None):
        raise OperationFailure(
            "remove: true cannot go with new, upsert or arrayFilters", Reason.FailedToParse
        )
    return Statement(find, change, upsert, filters), new


def _requests(fields: Fields, name: str) -> list[Any]:
    fields.require(name)
    requests = fields.array(name) or []
    if not 0 < len(requests) <= MAX_REQUESTS:
        raise OperationFailure(
            f"a write has 1 to {MAX_REQUESTS:,} {name}, not {len(requests):,}", Reason.InvalidLength
        )
    for at, each in enumerate(requests):
        if type(each) is not RawBSONDocument and type(each) is not dict:
            if (found := paths.fields_of(each)) is None:
                raise fields.mismatch(f"{name}.{at}", each, "object")
            requests[at] = found
    return requests


def _commit(call: Call, requests: Sequence[Request]) -> Tally:
    target, fields = writes.target(call.namespace, call.collection()), call.fields
    ordered = fields.flag("ordered") is not False
    validate = not fields.truth("bypassDocumentValidation")
    fields.done()
    return Batch(target, requests, ordered, validate, call.seconds).commit(call.runner)


def _with_errors(reply: Document, tally: Tally) -> Document:
    if tally.errors:
        reply["writeErrors"] = [error.details for error in tally.errors[:_MAX_DESCRIBED]] + [
            {"index": error.position, "code": error.code, "errmsg": ""}
            for error in tally.errors[_MAX_DESCRIBED:]
        ]
    return reply
