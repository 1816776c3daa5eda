"""The commands that read documents, `aggregate` apart, and `explain`."""

from collections.abc import Callable

from facetdb.models.documents import reads, sessions
from facetdb.models.documents.commands import aggregating, writing
from facetdb.models.documents.commands.table import COMMANDS, Call, Trait, command
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show, unsupported
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.reads import Find
from facetdb.models.documents.statements import Statement
from facetdb.models.documents.tailing import Tail
from facetdb.models.documents.values import numbers, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import NUMBERS
from facetdb.models.documents.writes import Target

_VERBOSITIES = ("queryPlanner", "executionStats", "allPlansExecution")
_NEVER_NULL = {"filter": "object", "projection": "object", "sort": "object", "singleBatch": "bool"}


@command("find", Trait.IN_TRANSACTION)
def find(call: Call) -> Document:
    fields = call.fields
    if type(call.argument) is not str:
        raise fields.mismatch("find", call.argument, "string")
    for name, value in fields.rest.items():
        if value is None and name in _NEVER_NULL:
            raise fields.mismatch(name, value, _NEVER_NULL[name])
    target = _target(call)
    size, single = fields.integer("batchSize", 0), bool(fields.flag("singleBatch"))
    asked = reads.parse_find(fields)
    if fields.rest:
        tails, waits = parse_tailing(fields)
        if tails:
            return _tail(call, Tail(call.runner, target, asked, waits=waits), size, single)
    return call.cursor(
        target.name,
        lambda run: reads.find(run, target, asked, stored=True),
        size,
        single_batch=single,
    )


def parse_tailing(fields: Fields) -> tuple[bool, bool]:
    """The last fields of a `find`: whether it is tailable, and whether it then waits for data."""
    tails, waits = bool(fields.flag("tailable")), bool(fields.flag("awaitData"))
    fields.flag("noCursorTimeout")  # As in MongoDB, an idle cursor ends with its session anyway.
    fields.done()
    if waits and not tails:
        raise OperationFailure("awaitData needs tailable", Reason.FailedToParse)
    return tails, waits


def _tail(call: Call, tail: Tail, size: int | None, single: bool) -> Document:
    if single:
        raise bad_value("a tailable cursor cannot have singleBatch")
    if isinstance(call.session, sessions.OpenTransaction):
        raise OperationFailure(
            "a transaction cannot have a tailable cursor", Reason.OperationNotSupportedInTransaction
        )
    call.leave_group()
    return call.keep(call.argument, tail, size)


@command("count")
def count(call: Call) -> Document:
    target, asked = _target(call), _parse_count(call.fields)
    call.fields.done()
    return {"n": call.runner.read(lambda txn: reads.count(call.start(txn), target, asked))}


def _parse_count(fields: Fields) -> Find:
    limit = fields.anything("limit", 0)
    if type(limit) not in NUMBERS:
        raise bad_value(f"the limit of a count is a number, not {show(limit)}")
    if (most := numbers.whole(limit)) is None:
        raise OperationFailure(f"the limit {limit} is not a whole number", Reason.FailedToParse)
    fields.anything("fields")  # Old shells send it, and MongoDB gives it no meaning.
    skip = reads.window(fields.integer("skip", 0))
    return _parse_query(fields)._replace(skip=skip, limit=reads.window(abs(most)))


@command("distinct", Trait.IN_TRANSACTION)
def distinct(call: Call) -> Document:
    target, fields = _target(call), call.fields
    fields.require("key")
    key, asked = fields.text("key") or "", _parse_query(fields)
    fields.done()
    if "\x00" in key:
        raise OperationFailure("the key of distinct cannot have a null character", 31032)
    paths.split_strictly(key, "key of distinct")
    values = call.runner.read(lambda txn: reads.distinct(call.start(txn), target, asked, key))
    return {"values": values}


def _parse_query(fields: Fields) -> Find:
    filter = fields.document("query") or {}
    return Find(filter, collation=fields.document("collation"), hint=fields.hint())


@command("explain")
def explain(call: Call) -> Document:
    """A write is explained by the search that it would make, and changes nothing."""
    if type(call.argument) is not dict or not call.argument:
        raise call.fields.mismatch("explain", call.argument, "object")
    verbosity = call.fields.text("verbosity") or _VERBOSITIES[-1]
    call.fields.done()
    if verbosity not in _VERBOSITIES:
        raise bad_value(f"verbosity is one of {', '.join(_VERBOSITIES)}, not {show(verbosity)}")
    name = next(iter(call.argument))
    fields = Fields(call.argument, name)
    inner = Call(call.runner, call.namespace, fields, fields.anything(name))
    inner.seconds, inner.grouped = call.seconds, call.grouped
    for each in _NOT_OF_THE_PLAN:
        fields.anything(each)
    if COMMANDS.get(name) is None:
        raise OperationFailure(f"no such command: {show(name)}", Reason.CommandNotFound)
    if name == "aggregate":
        return aggregating.explain(inner) | {"command": call.argument}
    if name not in _EXPLAINED:
        raise unsupported(f"explaining {name}")
    target, asked = _target(inner), _EXPLAINED[name](fields)
    fields.done()
    execute = verbosity != "queryPlanner"
    reply = call.runner.read(
        lambda txn: reads.explain(call.start(txn), target, asked, execute=execute)
    )
    return reply | {"command": call.argument}


def _only(statements: list[Statement]) -> Find:
    if len(statements) > 1:
        raise OperationFailure("only one statement can be explained", Reason.InvalidLength)
    return statements[0].find


_EXPLAINED: dict[str, Callable[[Fields], Find]] = {
    "count": _parse_count,
    "delete": lambda fields: _only(writing.parse_deletes(fields)),
    "distinct": _parse_query,
    "find": reads.parse_find,
    "findAndModify": lambda fields: writing.parse_find_and_modify(fields)[0].find,
    "update": lambda fields: _only(writing.parse_updates(fields)),
}
_NOT_OF_THE_PLAN = (
    *("$db", "awaitData", "batchSize", "bypassDocumentValidation", "comment", "key", "lsid"),
    *("maxTimeMS", "noCursorTimeout", "ordered", "readConcern", "singleBatch", "tailable"),
    "writeConcern",
)


def _target(call: Call) -> Target:
    name = call.collection()
    if "$" in name:
        raise OperationFailure(f"{show(name)} cannot name a collection", Reason.InvalidNamespace)
    return Target(call.namespace, name)
