"""The aggregate command."""

from typing import Any, NamedTuple

from facetdb.models.documents import changes, cursors, sessions
from facetdb.models.documents.commands.table import Call, Trait, command
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.pipeline import aggregation
from facetdb.models.documents.pipeline.aggregation import Choices
from facetdb.models.documents.values import numbers
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import NUMBERS

_NOT_IN_TRANSACTIONS = frozenset({"$out", "$merge", "$collStats", "$indexStats"})


class _Asked(NamedTuple):
    name: str | None
    stages: list[Any]
    choices: Choices


@command("aggregate", Trait.IN_TRANSACTION)
def aggregate(call: Call) -> Document:
    if (reply := changes.begin_if_change_stream(call)) is not None:
        return reply
    if call.fields.flag("explain"):
        return explain(call)
    if "cursor" not in call.fields.rest:
        raise OperationFailure("aggregate needs the option cursor, like {}", Reason.FailedToParse)
    if call.fields.rest["cursor"] is None:
        raise call.fields.mismatch("cursor", None, "object")
    batch_size = _batch_size(call.fields)
    name, stages, choices = _read(call)
    cursor_name = name or "$cmd.aggregate"
    if not aggregation.writes(stages):
        return call.cursor(
            cursor_name,
            lambda run: aggregation.aggregate(run, call.namespace, name, stages, **choices),
            batch_size,
        )
    call.leave_group()
    aggregation.execute(call.runner, call.namespace, name, stages, seconds=call.seconds, **choices)
    return cursors.only_batch(f"{call.namespace}.{cursor_name}", (), None, single=True)


def explain(call: Call) -> Document:
    """The reply to an aggregate command that is only to be explained."""
    _batch_size(call.fields)
    name, stages, choices = _read(call)
    return call.runner.read(
        lambda txn: aggregation.explain(call.start(txn), call.namespace, name, stages, **choices)
    )


def _batch_size(fields: Fields) -> int | None:
    cursor = Fields(fields.document("cursor") or {}, "cursor")
    size = cursor.integer("batchSize", 0)
    cursor.done()
    return size


def _read(call: Call) -> _Asked:
    fields = call.fields
    name = _name(call)
    if "pipeline" not in fields.rest:
        fields.require("pipeline")
    stages = fields.anything("pipeline")
    if type(stages) is not list:
        raise fields.mismatch("pipeline", stages, "array")
    if fields.rest.get("allowDiskUse", True) is None:
        raise fields.mismatch("allowDiskUse", None, "bool")
    choices = Choices(
        collation=fields.document("collation"),
        let=fields.document("let"),
        hint=fields.hint(),
        allow_disk=fields.flag("allowDiskUse") is not False,
        validate=not fields.truth("bypassDocumentValidation"),
    )
    fields.done()
    if isinstance(call.session, sessions.OpenTransaction):
        _check_in_transaction(stages)
    return _Asked(name, stages, choices)


def _name(call: Call) -> str | None:
    if type(call.argument) not in NUMBERS:
        return call.collection()
    if numbers.is_nan(call.argument) or float(call.argument) != 1:
        raise bad_value(f"aggregate takes a collection's name or 1, not {show(call.argument)}")
    return None


def _check_in_transaction(stages: list[Any]) -> None:
    for written in stages:
        if type(written) is dict and not _NOT_IN_TRANSACTIONS.isdisjoint(written):
            raise OperationFailure(
                f"{next(iter(written))} cannot be used in a transaction",
                Reason.OperationNotSupportedInTransaction,
            )
