"""Values as each model's own shell shows them. MongoDB's and Redis's can be typed back in."""

from __future__ import annotations

import json
import math
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from bson import Binary, Code, DatetimeMS, DBRef, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from facetdb.cli.output import printable, show
from facetdb.models.graph.cypher.running.results import Trail
from facetdb.models.graph.layout import Edge, Node
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Digits, Status, Text

_WIDTH = 78
_BARE_KEY = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_FLAGS = {"i": re.I, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
_SHORT = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}


def document_lines(
    value: Any, before: str = "", after: str = "", indent: str = ""
) -> Iterator[str]:
    """On one line if it fits."""
    line = f"{indent}{before}{_inline(value)}{after}"
    if len(line) <= _WIDTH or not isinstance(value, dict | list) or not value:
        yield line
        return
    is_dict = isinstance(value, dict)
    items = [(f"{_key(each)}: ", value[each]) if is_dict else ("", each) for each in value]
    yield indent + before + "[{"[is_dict]
    for number, (key, item) in enumerate(items, start=1):
        yield from document_lines(item, key, "," * (number < len(items)), indent + "  ")
    yield indent + "]}"[is_dict] + after


def _inline(value: Any) -> str:
    return _BSON.get(type(value), show)(value)


def _key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _string(name)


def _string(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return quoted if printable(quoted) == quoted else json.dumps(text)


def _fields(document: Mapping[str, Any]) -> str:
    return f"{{{', '.join(f'{_key(name)}: {_inline(item)}' for name, item in document.items())}}}"


def _regex(regex: Regex[Any]) -> str:
    flags = "".join(letter for letter, bit in _FLAGS.items() if regex.flags & bit)
    return f"RegExp({_string(regex.pattern)}, {_string(flags)})"


_BSON: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "null",
    str: _string,
    float: lambda number: repr(number) if math.isfinite(number) else json.dumps(number),
    dict: _fields,
    list: lambda items: f"[{', '.join(map(_inline, items))}]",
    Int64: lambda number: f'Long("{int(number)}")',
    Decimal: lambda number: f'Decimal128("{number}")',
    datetime: lambda moment: f'ISODate("{moment.isoformat(timespec="milliseconds")}Z")',
    DatetimeMS: lambda moment: f"new Date({int(moment)})",
    **{kind: lambda value: f'{type(value).__name__}("{value}")' for kind in (ObjectId, UUID)},
    **dict.fromkeys(
        (bytes, Binary),
        lambda data: f'BinData({getattr(data, "subtype", 0)}, "{b64encode(data).decode()}")',
    ),
    Timestamp: lambda stamp: f"Timestamp({stamp.time}, {stamp.inc})",
    Regex: _regex,
    Code: lambda code: f"Code({_string(str(code))})",
    DBRef: lambda reference: _fields(reference.as_doc()),
    **dict.fromkeys((MinKey, MaxKey), repr),
}


def reply_lines(reply: Any) -> list[str]:
    """As redis-cli has them, but with UTF-8 shown as text."""
    if isinstance(reply, Status | Text | Digits):
        return [printable(line) for line in reply.decode(errors="replace").splitlines()]
    if not isinstance(reply, list | tuple | dict):
        return [_scalar(reply)]
    lines, width = list[str](), len(str(len(reply)))
    for number, item in enumerate(reply, start=1):
        label = f"{number:>{width}}) "
        if isinstance(reply, dict):
            label, item = f"{number:>{width}}# {_scalar(item)} => ", reply[item]
        first, *rest = reply_lines(item) or [""]
        lines += [label + first, *(" " * len(label) + line for line in rest)]
    return lines or ["(empty)"]


def _scalar(reply: Any) -> str:
    if isinstance(reply, bytes):
        return '"' + "".join(map(_character, reply.decode(errors="surrogateescape"))) + '"'
    if isinstance(reply, CommandError):
        return f"(error) {printable(str(reply))}"
    if reply is None or reply is NULL_ARRAY:
        return "(nil)"
    return f"(integer) {reply}" if type(reply) is int else show(reply)


def _character(character: str) -> str:
    if character in _SHORT or character.isprintable():
        return _SHORT.get(character, character)
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def plain_reply(reply: Any) -> Any:
    """For CSV and JSON: text wherever it is UTF-8."""
    if isinstance(reply, bytes):
        text = reply.decode(errors="replace")
        return text if text.encode() == reply else bytes(reply)
    if isinstance(reply, dict):
        return {plain_reply(key): plain_reply(item) for key, item in reply.items()}
    if isinstance(reply, list | tuple):
        return list(map(plain_reply, reply))
    return str(reply) if isinstance(reply, CommandError) else None if reply is NULL_ARRAY else reply


def drawn(value: Any) -> Any:
    """With each node, edge and path as the text of its pattern."""
    match value:
        case Node():
            return f"({_element(value.labels, value.properties)})"
        case Edge():
            return f"[{_element((value.type,), value.properties)}]"
        case Trail():
            text = drawn(value.nodes[0])
            for edge, node in zip(value.edges, value.nodes[1:], strict=True):
                arrow = "-{}->" if edge.target == node.id else "<-{}-"
                text += arrow.format(drawn(edge)) + drawn(node)
            return text
        case list():
            return list(map(drawn, value))
        case dict():
            return {name: drawn(item) for name, item in value.items()}
    return value


def _element(labels: tuple[str, ...], properties: Mapping[str, Any]) -> str:
    pairs = (
        f"{name}: {_string(v) if type(v) is str else show(v)}" for name, v in properties.items()
    )
    inside = [
        "".join(f":{label}" for label in labels),
        f"{{{', '.join(pairs)}}}" * bool(properties),
    ]
    return " ".join(filter(None, inside))
