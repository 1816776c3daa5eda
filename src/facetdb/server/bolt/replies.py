"""What the server says: records, summaries, and errors under Neo4j's codes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from facetdb import errors
from facetdb.models.graph.cypher.errors import CypherError
from facetdb.models.graph.cypher.explaining import Explained
from facetdb.models.graph.cypher.statements import Execution
from facetdb.server.bolt.framing import framed
from facetdb.server.bolt.packstream import Structure, pack
from facetdb.server.bolt.structures import Structures

IGNORED = framed(b"\xb0\x7e")

_SUCCESS, _FAILURE, _RECORD = 0x70, 0x7F, b"\xb1\x71"
_MAX_PLAN_STEPS = 200
_CODES: list[tuple[type[Exception], str]] = [
    (errors.Conflict, "TransientError.Transaction.Outdated"),
    (errors.Cancelled, "ClientError.Transaction.Terminated"),
    (errors.Busy, "TransientError.Transaction.LockAcquisitionTimeout"),
    (errors.ConstraintViolation, "ClientError.Schema.ConstraintValidationFailed"),
    (errors.AccessDenied, "ClientError.Security.Forbidden"),
    (errors.Unsupported, "ClientError.Statement.UnsupportedOperationError"),
    (errors.NotFound, "ClientError.Statement.EntityNotFound"),
    (errors.InvalidArgument, "ClientError.Statement.ArgumentError"),
    (errors.QueryError, "ClientError.Statement.ExecutionFailed"),
    (errors.CommitUnknown, "DatabaseError.Transaction.TransactionCommitFailed"),
    (Exception, "DatabaseError.General.UnknownError"),
]


class Refused(CypherError):
    """A request that the protocol does not allow."""

    def __init__(self, message: str, code: str = "Request.Invalid") -> None:
        super().__init__(message)
        vars(self)["code"] = f"Neo.ClientError.{code}"


def success(**metadata: Any) -> bytes:
    return _message(_SUCCESS, metadata)


def failure(error: Exception) -> bytes:
    usual = next(f"Neo.{code}" for kind, code in _CODES if isinstance(error, kind))
    if is_unauthorized(error):
        usual = "Neo.ClientError.Security.Unauthorized"
    if not isinstance(error, errors.Error):
        return _message(
            _FAILURE, {"code": usual, "message": "internal error; see the server's log"}
        )
    return _message(_FAILURE, {"code": getattr(error, "code", usual), "message": str(error)})


def is_unauthorized(error: Exception) -> bool:
    """Whether the client is nobody, as opposed to someone who lacks a right."""
    return isinstance(error, errors.AccessDenied) and error.sqlstate.startswith("28")


def records(rows: Iterable[tuple[Any, ...]], structures: Structures) -> list[bytes]:
    made, convert = [], structures.write
    for row in rows:
        pack(row, out := bytearray(_RECORD), convert)
        made.append(framed(out))
    return made


def summary(execution: Execution) -> dict[str, Any]:
    prepared, counts = execution.prepared, execution.counts
    kind = (
        "s"
        if prepared.definition
        else ("rw" if prepared.columns else "w")
        if prepared.writes
        else "r"
    )
    said: dict[str, Any] = {"type": kind}
    if counts:
        stats = {name.replace("_", "-"): count for name, count in counts.items()}
        said["stats"] = {**stats, "contains-updates": True}
    if execution.plan is not None:
        last = Explained("Results", ", ".join(prepared.columns), None, [])
        said["plan" if prepared.mode == "EXPLAIN" else "profile"] = _tree([*execution.plan, last])
    return said


def _tree(plan: list[Explained]) -> dict[str, Any]:
    """Neo4j's form, in which a step's children are where its rows come from."""
    before: list[dict[str, Any]] = []
    for step in plan[-_MAX_PLAN_STEPS:]:
        rows = step.rows if step.rows is not None or not before else before[0].get("rows")
        node: dict[str, Any] = {"operatorType": step.name, "identifiers": []}
        node["args"] = {"Details": step.detail}
        node["children"] = before + [_tree(inner) for inner in step.inner if inner]
        before = [node if rows is None else {**node, "rows": rows}]
    return before[0]


def _message(tag: int, metadata: dict[str, Any]) -> bytes:
    pack(Structure(tag, [metadata]), out := bytearray(), str)
    return framed(out)
