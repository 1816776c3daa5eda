"""A CQL server's answers as lines of text, so that two servers can be compared.

An answer is rows under their columns' names and types, the kind of any other result, or an error's
code. Messages are cassandra-driver's, on one bare connection. Values are rendered from their bytes,
since the driver's own sets would hide the order of elements. No timestamp is sent unless one is
asked for: the server's own never run backwards, even between plain and conditional writes.
"""

import io
import struct
import time
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import NamedTuple

from cassandra import ConsistencyLevel, cqltypes, protocol
from cassandra.cluster import DefaultConnection
from cassandra.connection import DefaultEndPoint
from cassandra.query import UNSET_VALUE, BatchType

VERSION = 4
CODES = {
    0x0000: "ServerError",
    0x000A: "ProtocolError",
    0x1000: "Unavailable",
    0x1300: "ReadFailure",
    0x1400: "FunctionFailure",
    0x1500: "WriteFailure",
    0x2000: "SyntaxError",
    0x2100: "Unauthorized",
    0x2200: "Invalid",
    0x2300: "ConfigError",
    0x2400: "AlreadyExists",
    0x2500: "Unprepared",
}
MAX_PAGES = 500
INDEX_SECONDS = 10


class Raw(bytes):
    """A bound value that is sent as it is, whatever its variable's type."""


class Request(NamedTuple):
    text: str
    values: tuple | dict | None = None
    """With values, the statement is prepared. Names that a dict lacks are unset."""


class Refused(Exception):
    """The server answered with an error, whose code is the argument."""


class Client:
    """A context manager. `complaint` is the text of the last error, which no answer includes."""

    def __init__(self, port):
        DefaultConnection.initialize_reactor()
        options = {"protocol_version": VERSION, "compression": False, "user_type_map": {}}
        self.connection = DefaultConnection.factory(
            DefaultEndPoint("127.0.0.1", port), 60, **options
        )
        self.complaint = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def run(self, text):
        """For statements that must succeed."""
        answer = self.answer([Request(text)])
        assert not answer[0].startswith("error"), f"{text}: {self.complaint}"
        return answer

    def answer(self, requests, *, page=None, batch=None, at=None):
        """To one request, or to a `batch` of that kind. `at` is the protocol's timestamp."""
        lines = []
        try:
            bound = [self._bind(request, lines) for request in requests]
            if batch:
                kind = getattr(BatchType, batch.upper())
                message = protocol.BatchMessage(kind, bound, ConsistencyLevel.ONE, timestamp=at)
            else:
                message = _message(*bound[0], fetch_size=page, timestamp=at)
            self._fetch(message, lines)
        except Refused as refusal:
            lines.append(f"error {refusal}")
        return lines

    def _bind(self, request, lines):
        if request.values is None:
            return False, request.text, []
        prepared = self._send(protocol.PrepareMessage(request.text))
        variables = [(each.name, each.type) for each in prepared.bind_metadata]
        lines.append(f"prepared ({_heading(variables, ', ')}) key {list(prepared.pk_indexes)}")
        values = request.values
        if isinstance(values, dict):
            values = [values.get(name, UNSET_VALUE) for name, _ in variables]
        kinds = iter(kind for _, kind in variables)
        return True, prepared.query_id, [_bytes(next(kinds, None), value) for value in values]

    def _fetch(self, message, lines):
        result = self._send_patiently(message)
        if result.kind != protocol.RESULT_KIND_ROWS:
            lines.append(_outcome(result))
            return
        columns = [(name, _public(kind)) for _, _, name, kind in result.column_metadata]
        lines.append(_heading(columns, " | "))
        for _ in range(MAX_PAGES):
            lines += ["  " + " | ".join(map(_cell, columns, row)) for row in result.parsed_rows]
            if not result.paging_state:
                return
            lines.append("next page")
            message.paging_state = result.paging_state
            result = self._send(message)

    def _send_patiently(self, message):
        """Cassandra builds an index in the background, and fails its reads until that is done."""
        give_up = time.monotonic() + INDEX_SECONDS
        while True:
            try:
                return self._send(message)
            except Refused:
                if "INDEX_NOT_AVAILABLE" not in self.complaint or time.monotonic() > give_up:
                    raise
            time.sleep(0.02)

    def _send(self, message):
        reply = Future()
        with self.connection.lock:
            stream = self.connection.get_request_id()
        self.connection.send_msg(message, stream, reply.set_result, decoder=_decode)
        result = reply.result(timeout=120)
        if isinstance(result, Exception):
            raise result
        [result] = result
        if isinstance(result, protocol.ErrorMessage):
            self.complaint = result.message
            raise Refused(CODES.get(result.code, result.code))
        return result


class _RawResult(protocol.ResultMessage):
    def recv_results_rows(self, body, protocol_version, user_type_map, *rest):
        self.recv_results_metadata(body, user_type_map)
        count = protocol.read_int(body)
        self.parsed_rows = [self.recv_row(body, len(self.column_metadata)) for _ in range(count)]


class _Raw(protocol._ProtocolHandler):
    message_types_by_opcode = protocol._ProtocolHandler.message_types_by_opcode | {
        _RawResult.opcode: _RawResult
    }


def _decode(*frame):
    """In a list, or the driver would drop the connection at the sight of a protocol error."""
    return [_Raw.decode_message(*frame)]


def _message(prepared, statement, values, **options):
    if prepared:
        return protocol.ExecuteMessage(statement, values, ConsistencyLevel.ONE, **options)
    return protocol.QueryMessage(statement, ConsistencyLevel.ONE, **options)


def _bytes(kind, value):
    if value is None or value is UNSET_VALUE or isinstance(value, Raw):
        return value
    return kind.serialize(value, VERSION)


def _outcome(result):
    if result.kind == protocol.RESULT_KIND_SET_KEYSPACE:
        return f"using {result.new_keyspace}"
    if result.kind == protocol.RESULT_KIND_SCHEMA_CHANGE:
        event = dict(result.schema_change_event)
        change, target = event.pop("change_type"), event.pop("target_type")
        return f"{change.lower()} {target.lower()} {'.'.join(event.values())}"
    return "ok"


def _public(kind):
    """Cassandra 5.0 gives the `min` and `max` of a timeuuid a class of its own for their type."""
    return cqltypes.TimeUUIDType if "LegacyTimeUUIDType" in kind.typename else kind


def _heading(columns, separator):
    return separator.join(f"{name} {_type(kind)}" for name, kind in columns)


def _is_user_type(kind):
    return hasattr(kind, "fieldnames") and bool(kind.fieldnames)


def _type(kind):
    if _is_user_type(kind):
        fields = zip(kind.fieldnames, kind.subtypes, strict=True)
        return f"{kind.typename}{{{_heading(fields, ', ')}}}"
    if kind.subtypes:
        return f"{kind.typename}<{', '.join(map(_type, kind.subtypes))}>"
    return "text" if kind.typename == "varchar" else kind.typename


def _cell(column, data):
    name, kind = column
    function, called, _ = name.partition("(")
    return _value(kind, data, _BLURRED.get(function, _SCALARS) if called else _SCALARS)


def _value(kind, data, scalars):
    if data is None:
        return "null"
    if not data and kind.typename not in ("ascii", "blob", "text", "varchar"):
        return "empty"
    if not kind.subtypes:
        show = scalars.get(kind.typename)
        return show(data) if show else str(kind.deserialize(data, VERSION))
    counted = kind.typename in ("list", "set", "map")
    body, parts = io.BytesIO(data[4:] if counted else data), []
    while body.tell() < len(body.getvalue()):
        part = kind.subtypes[len(parts) % len(kind.subtypes)]
        parts.append(_value(part, protocol.read_value(body), scalars))
    if not counted:  # Clients cannot tell missing last fields from null ones.
        parts += ["null"] * (len(kind.subtypes) - len(parts))
    if kind.typename == "map":
        parts = map("{}: {}".format, parts[::2], parts[1::2])
    if _is_user_type(kind):
        parts = map("{}: {}".format, kind.fieldnames, parts)
    return {"list": "[{}]", "tuple": "({})"}.get(kind.typename, "{{{}}}").format(", ".join(parts))


def _integer(data):
    return int.from_bytes(data, "big", signed=True)


def _timestamp(data):
    try:
        moment = datetime(1970, 1, 1) + timedelta(milliseconds=_integer(data))
    except OverflowError:
        return f"{_integer(data)}ms"
    return moment.isoformat(timespec="milliseconds")


def _write_time(data):
    return "now" if 10**15 < _integer(data) < 10**16 else str(_integer(data))


def _float(data):
    [number] = struct.unpack(">f", data)
    shorter = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    exact = (each for each in shorter if abs(each) < 3.4028236e38 or each == number)
    return repr(next((each for each in exact if struct.pack(">f", each) == data), number))


_SCALARS = {
    **dict.fromkeys(("ascii", "text", "varchar"), lambda data: repr(data.decode())),
    "blob": lambda data: f"0x{data.hex()}",
    "boolean": lambda data: "true" if any(data) else "false",
    "float": _float,
    "timestamp": _timestamp,
}
# A time to live runs down, so it is rounded up to hundreds of seconds. Nor can two servers' clocks
# agree on the microsecond of a write.
_BLURRED = {
    "ttl": {"int": lambda data: f"~{-(-_integer(data) // 100) * 100}"},
    "writetime": {"bigint": _write_time},
    "maxwritetime": {"bigint": _write_time},
}
