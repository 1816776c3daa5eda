"""The bodies of responses, and the code for each kind of error."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from facetdb import errors
from facetdb.core.security.logins import LoginFailed
from facetdb.models.wide.cql import errors as cql
from facetdb.models.wide.cql.results import KeyspaceSet, Outcome, Page, SchemaChange
from facetdb.models.wide.cql.run import Heading
from facetdb.models.wide.cql.statements import Plan
from facetdb.models.wide.cql.types import Type
from facetdb.server.contract import ProtocolError
from facetdb.server.cql.framing import integer, short, string, strings

ERROR, READY, AUTHENTICATE, SUPPORTED, RESULT, EVENT, AUTH_SUCCESS = 0, 2, 3, 6, 8, 12, 16
MAX_RESULT_BYTES = 256 << 20
"""The most that drivers take in one frame."""

_VOID, _ROWS, _KEYSPACE, _PREPARED, _SCHEMA_CHANGE = map(integer, range(1, 6))
_ONE_TABLE, _MORE, _NO_METADATA = 1, 2, 4
_NULL = integer(-1)
_DURATION = short(0) + string("org.apache.cassandra.db.marshal.DurationType")
"""In version 4 it has no number of its own."""
_MAX_DESCRIBED = 1000

OFFERS = {"CQL_VERSION": ["3.4.7"], "COMPRESSION": [], "PROTOCOL_VERSIONS": ["4/v4"]}


class Unprepared(errors.UsageError):
    """The driver prepares the statement again, and goes on."""

    def __init__(self, id: bytes) -> None:
        super().__init__(f"no statement is prepared under the id {id.hex():.40}")
        self.id = id


_Details = Callable[[Any], bytes]
_CODES: list[tuple[Any, int, _Details | None]] = [
    (Unprepared, 0x2500, lambda error: short(len(error.id)) + error.id),
    (cql.Exists, 0x2400, lambda error: string(error.keyspace) + string(error.table)),
    (cql.BadConfiguration, 0x2300, None),
    (
        cql.FunctionFailed,
        0x1400,
        lambda e: string("system") + string(e.function) + strings(e.types),
    ),
    ((cql.BadRequest, ProtocolError), 0x000A, None),
    (errors.QueryError, 0x2000, None),
    (LoginFailed, 0x0100, None),
    (errors.AccessDenied, 0x2100, None),
    # As a write that timed out, whose outcome is unknown too: level ONE, 0 answers of 1.
    (errors.CommitUnknown, 0x1100, lambda _: short(1) + integer(0) + integer(1) + string("SIMPLE")),
    ((errors.Busy, errors.Conflict, errors.UsageError), 0x1001, None),
    (errors.StorageError, 0x0000, None),
    (errors.Error, 0x2200, None),
]


def error(fault: Exception) -> bytes:
    for kind, code, details in _CODES:
        if isinstance(fault, kind):
            return integer(code) + string(str(fault)) + (details(fault) if details else b"")
    return integer(0) + string("an internal error; the server's log has the details")


def supported() -> bytes:
    return short(len(OFFERS)) + b"".join(string(k) + strings(v) for k, v in OFFERS.items())


def result(outcome: Outcome) -> bytes:
    if outcome is None:
        return _VOID
    if isinstance(outcome, Page):
        return _rows(outcome)
    if isinstance(outcome, KeyspaceSet):
        return _KEYSPACE + string(outcome.keyspace)
    return _SCHEMA_CHANGE + _change(outcome)


def event(change: SchemaChange) -> bytes:
    return string("SCHEMA_CHANGE") + _change(change)


def prepared(id: bytes, plan: Plan) -> bytes:
    flags, specs = _specs(plan.variables)
    routing = plan.routing
    parts = [_PREPARED, short(len(id)), id, integer(flags), integer(len(plan.variables))]
    parts += integer(len(routing)), *map(short, routing), specs
    if plan.select is None:
        return b"".join([*parts, integer(_NO_METADATA), integer(0)])
    flags, specs = _specs(plan.select.headings)
    return b"".join([*parts, integer(flags), integer(len(plan.select.headings)), specs])


def _change(change: SchemaChange) -> bytes:
    return b"".join(map(string, change[:3] if change.target == "KEYSPACE" else change))


def _rows(page: Page) -> bytes:
    headings, rows, state = page
    flags, specs = _described(headings)
    more = b"" if state is None else integer(len(state)) + state
    head = _ROWS, integer(flags | _MORE * bool(more)), integer(len(headings)), more, specs
    encoders = [heading.type.encode for heading in headings] * len(rows)
    cells = [
        _NULL if value is None else integer(len(raw := encode(value))) + raw
        for encode, value in zip(encoders, chain.from_iterable(rows), strict=True)
    ]
    body = b"".join([*head, integer(len(rows)), *cells])
    if len(body) > MAX_RESULT_BYTES:
        raise cql.page_too_large(MAX_RESULT_BYTES)
    return body


def _described(headings: Sequence[Heading]) -> tuple[int, bytes]:
    """`_specs`, remembered for as long as a plan gives the same list."""
    known = _known.get(id(headings))
    if known is None:
        if len(_known) >= _MAX_DESCRIBED:
            _known.clear()
        known = _known[id(headings)] = headings, _specs(headings)
    return known[1]


_known: dict[int, tuple[Sequence[Heading], tuple[int, bytes]]] = {}


def _specs(headings: Sequence[Heading]) -> tuple[int, bytes]:
    places = [string(each.keyspace) + string(each.table) for each in headings]
    columns = [string(each.name) + _type(each.type) for each in headings]
    if len(set(places)) == 1:
        return _ONE_TABLE, places[0] + b"".join(columns)
    return 0, b"".join(chain.from_iterable(zip(places, columns, strict=True)))


def _type(type: Type) -> bytes:
    if type.name == "duration":
        return _DURATION
    members = list(map(_type, type.members))
    if type.name == "udt":
        fields = [string(name) + member for name, member in zip(type.fields, members, strict=True)]
        members = [string(type.keyspace), string(type.label), short(len(fields)), *fields]
    elif type.name == "tuple":
        members.insert(0, short(len(members)))
    return short(type.code) + b"".join(members)
