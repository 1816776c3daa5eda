"""The commands with which drivers and tools find out what they are talking to."""

import os
import platform
from importlib.metadata import version
from typing import Any

from bson import Int64, ObjectId

from facetdb.core import catalog
from facetdb.core.access import ADMINISTER, OWNER
from facetdb.core.receipts import KEPT_MINUTES
from facetdb.core.security import gate, policy
from facetdb.models.documents import sessions
from facetdb.models.documents.commands.table import COMMANDS, Call, Trait, command
from facetdb.models.documents.cursors import IDLE_SECONDS, Cursors
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import EPOCH, MILLISECOND

VERSION = (8, 0, 0)
"""Clients choose their commands by it."""
WIRE_VERSION = 25
MAX_MESSAGE_BYTES = 48_000_000
MAX_WRITE_BATCH = 100_000
REPLICA_SET = "facetdb"
"""Drivers refuse transactions and retryable writes unless the server is a member of one."""

_ELECTION = ObjectId("7fffffff0000000000000001")
_HANDSHAKE = Trait.OPEN | Trait.IN_TRANSACTION
_MECHANISMS = ["SCRAM-SHA-256"]
"""The same for any name, so that it does not tell who is a user."""
_ACTIONS = {"SELECT": "find", "INSERT": "insert", "UPDATE": "update", "DELETE": "remove"}
_PARAMETERS = {
    "authenticationMechanisms": _MECHANISMS,
    "cursorTimeoutMillis": Int64(IDLE_SECONDS * 1000),
    "featureCompatibilityVersion": {"version": "8.0"},
    "transactionLifetimeLimitSeconds": sessions.LIFETIME_SECONDS,
}


@command("ismaster", _HANDSHAKE)
@command("isMaster", _HANDSHAKE)
@command("hello", _HANDSHAKE)
def hello(call: Call) -> Document:
    """Drivers keep adding fields to this command, so unknown ones are tolerated."""
    address = call.peer.get("local_address", "in-process:0")
    return {
        "isWritablePrimary" if call.fields.owner == "hello" else "ismaster": True,
        "helloOk": True,
        "secondary": False,
        "setName": REPLICA_SET,
        "setVersion": 1,
        "electionId": _ELECTION,
        "hosts": [address],
        "primary": address,
        "me": address,
        "maxBsonObjectSize": codec.MAX_BYTES,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES,
        "maxWriteBatchSize": MAX_WRITE_BATCH,
        "localTime": _now(call),
        "logicalSessionTimeoutMinutes": KEPT_MINUTES,
        "connectionId": call.peer.get("id", 0),
        "minWireVersion": 0,
        "maxWireVersion": WIRE_VERSION,
        "readOnly": False,
        **({"saslSupportedMechs": _MECHANISMS} if "saslSupportedMechs" in call.fields.rest else {}),
    }


@command("ping")
def ping(call: Call) -> Document:
    return {}


@command("buildinfo", Trait.IN_TRANSACTION)
@command("buildInfo", Trait.IN_TRANSACTION)
def build_info(call: Call) -> Document:
    return {
        "version": ".".join(map(str, VERSION)),
        "versionArray": [*VERSION, 0],
        "facetdbVersion": version("facetdb"),
        "modules": [],
        "bits": 64,
        "debug": False,
        "maxBsonObjectSize": codec.MAX_BYTES,
    }


@command("getCmdLineOpts", Trait.ADMIN)
def command_line(call: Call) -> Document:
    return {"argv": [], "parsed": {}}


@command("getParameter", Trait.ADMIN)
def get_parameter(call: Call) -> Document:
    everything = call.argument in ("*", {"allParameters": True})
    found = {
        name: value for name, value in _PARAMETERS.items() if everything or name in call.fields.rest
    }
    if not found:
        raise OperationFailure("no option found to get", Reason.InvalidOptions)
    return found


@command("getLog", Trait.ADMIN)
def get_log(call: Call) -> Document:
    """Shells show the warnings from start-up. There are none, and no other log is kept."""
    if call.argument == "*":
        return {"names": ["startupWarnings"]}
    if call.argument != "startupWarnings":
        raise OperationFailure(f"No log named '{call.argument}'", Reason.OperationFailed)
    return {"totalLinesWritten": 0, "log": []}


@command("hostInfo")
def host_info(call: Call) -> Document:
    call.runner.read(lambda txn: gate.require(txn, ADMINISTER))
    system = {"currentTime": _now(call), "numCores": os.cpu_count(), "cpuArch": platform.machine()}
    return {"system": system, "os": {"type": platform.system()}, "extra": {}}


@command("connectionStatus", _HANDSHAKE)
def connection_status(call: Call) -> Document:
    """Users belong to no database, and are shown as those of "admin"."""
    who, rights = call.runner.read(lambda txn: (txn.principal, policy.rights(txn)))
    is_user = rights.logged_in and not who.is_guest and who.proof != OWNER.proof
    roles = sorted(rights.roles) + ["root"] * (is_user and rights.total)
    shown: Document = {
        "authenticatedUsers": [{"user": who.user, "db": "admin"}] * is_user,
        "authenticatedUserRoles": [{"role": role, "db": "admin"} for role in roles],
    }
    if call.fields.truth("showPrivileges"):
        actions: dict[tuple[str, str], list[str]] = {}
        for _, privilege, namespace, name, part in sorted(rights.grants):
            if privilege in _ACTIONS and not part:
                actions.setdefault((namespace, name), []).append(_ACTIONS[privilege])
        shown["authenticatedUserPrivileges"] = [
            {"resource": {"db": namespace, "collection": name}, "actions": sorted(held)}
            for (namespace, name), held in actions.items()
        ]
    return {"authInfo": shown}


@command("whatsmyuri")
def whats_my_uri(call: Call) -> Document:
    return {"you": call.peer.get("address", "in-process:0")}


@command("serverStatus")
def server_status(call: Call) -> Document:
    store = call.runner.store
    call.runner.read(lambda txn: gate.require(txn, ADMINISTER))
    call.runner.read(lambda txn: catalog.next_owner(txn))  # Monitors count on it reaching the data.
    return {
        "version": ".".join(map(str, VERSION)),
        "process": "facetdb",
        "pid": Int64(os.getpid()),
        "localTime": _now(call),
        "storageEngine": {"name": "facetdb", "persistent": True, "readOnly": False},
        "metrics": {"cursor": {"open": {"total": Int64(len(store.local(Cursors)))}}},
        "transactions": {"currentOpen": Int64(len(store.local(sessions.Sessions)))},
    }


@command("listCommands")
def list_commands(call: Call) -> Document:
    entries = sorted(COMMANDS.all().items())
    return {"commands": {name: {"adminOnly": Trait.ADMIN in each.traits} for name, each in entries}}


def _now(call: Call) -> Any:
    return EPOCH + call.runner.store.now() * MILLISECOND
