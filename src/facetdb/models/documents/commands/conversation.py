"""The commands that go on with what an earlier one began: cursors, sessions and transactions."""

from uuid import uuid4

from bson import Int64

from facetdb.core.receipts import KEPT_MINUTES
from facetdb.models.documents.commands.common import session_id
from facetdb.models.documents.commands.table import Call, Trait, command
from facetdb.models.documents.cursors import Cursors
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value
from facetdb.models.documents.sessions import Sessions, owned
from facetdb.models.documents.values.codec import Document

PATIENCE = "\x00patience"
"""In the empty reply of a cursor that waits for data: for how many seconds it should."""

_DEFAULT_PATIENCE = 1.0
_ENDING = Trait.ALONE | Trait.ADMIN | Trait.WRITES


@command("getMore", Trait.ALONE | Trait.IN_TRANSACTION)
def get_more(call: Call) -> Document:
    fields = call.fields
    if call.argument is None:
        fields.require("getMore")
    if type(call.argument) is not Int64:
        raise fields.mismatch("getMore", call.argument, "long")
    fields.require("collection")
    name, size = fields.text("collection"), fields.integer("batchSize", 0)
    fields.done()
    if not name or name[0] == "." or "\x00" in name:
        raise OperationFailure("getMore needs the name of a collection", Reason.InvalidNamespace)
    cursors, who = call.runner.store.local(Cursors), call.runner.principal
    full_name, waits = f"{call.namespace}.{name}", cursors.waits(who, call.argument)
    if call.seconds and waits is False:
        raise bad_value("cannot set maxTimeMS on getMore command for a non-awaitData cursor")
    reply = cursors.more(who, call.argument, full_name, size)
    if waits and reply["cursor"]["id"] and not reply["cursor"]["nextBatch"]:
        reply[PATIENCE] = call.seconds or _DEFAULT_PATIENCE
    return reply


@command("killCursors", Trait.ALONE | Trait.IN_TRANSACTION)
def kill_cursors(call: Call) -> Document:
    call.collection()
    call.fields.require("cursors")
    numbers = [each for each in call.fields.array("cursors") or () if each is not None]
    call.fields.done()
    for number in numbers:
        if type(number) is not Int64:
            raise call.fields.mismatch("cursors", number, "long")
    cursors = call.runner.store.local(Cursors)
    found = [cursors.kill(call.runner.principal, number) for number in numbers]
    return {
        "cursorsKilled": [number for number, was in zip(numbers, found, strict=True) if was],
        "cursorsNotFound": [number for number, was in zip(numbers, found, strict=True) if not was],
        "cursorsAlive": [],
        "cursorsUnknown": [],
    }


@command("startSession")
def start_session(call: Call) -> Document:
    return {"id": {"id": uuid4()}, "timeoutMinutes": KEPT_MINUTES}


@command("refreshSessions")
def refresh_sessions(call: Call) -> Document:
    """A session has no state but its cursors and its transaction, which time out by themselves."""
    return {}


@command("killSessions", Trait.ALONE)
@command("endSessions", Trait.ALONE)
def end_sessions(call: Call) -> Document:
    if type(call.argument) is not list:
        raise call.fields.mismatch(call.fields.owner, call.argument, "array")
    for written in call.argument:
        session = owned(call.runner.principal, session_id(written))
        call.runner.store.local(Sessions).abort(session)
        call.runner.store.local(Cursors).kill_those_of(session)
    return {}


@command("commitTransaction", _ENDING)
def commit_transaction(call: Call) -> Document:
    call.runner.store.local(Sessions).commit(call.runner, *_transaction(call))
    return {}


@command("abortTransaction", _ENDING)
def abort_transaction(call: Call) -> Document:
    session, number = _transaction(call)
    sessions = call.runner.store.local(Sessions)
    with sessions.step(session, number):
        sessions.abort(session)
    return {}


def _transaction(call: Call) -> tuple[bytes, int]:
    call.fields.done()
    if type(call.session) is not tuple:
        raise OperationFailure(
            f"{call.fields.owner} must be run within a transaction", Reason.InvalidOptions
        )
    return call.session
