"""The headers of graph bulk-load CSV, in Gremlin's spelling and in Neo4j's.

    ~id, ~label, ~from, ~to            name:Int, name:String[], name:Date(single)
    :ID(space), :LABEL, :START_ID(space), :END_ID(space), :TYPE, :IGNORE      name:int[]

In both, a property without a type is text, and `;` separates labels and the items of an array.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from facetdb.errors import Unsupported
from facetdb.transfer.batches import EDGES, NODES, Reader
from facetdb.transfer.files import option, refusal, show
from facetdb.transfer.grid import Grid

ID, LABEL, START, END, IGNORED, PROPERTY = "id", "label", "start", "end", "ignored", "property"

_GREMLIN = {"~id": ID, "~label": LABEL, "~from": START, "~to": END}
_NEO4J = {
    "id": ID,
    "label": LABEL,
    "type": LABEL,
    "start_id": START,
    "end_id": END,
    "ignore": IGNORED,
}
_TYPES = {
    **dict.fromkeys(("byte", "short", "int", "long"), "BIGINT"),
    **dict.fromkeys(("float", "double"), "DOUBLE"),
    **dict.fromkeys(("bool", "boolean"), "BOOLEAN"),
    **dict.fromkeys(("char", "string"), "VARCHAR"),
    "date": "DATE",
    "localtime": "TIME",
    "localdatetime": "TIMESTAMP",
    "datetime": "TIMESTAMPTZ",
}
_TYPED = re.compile(r"(?P<name>.*)(?<!\\):(?P<type>\w+)(?:\((?P<space>[^()]*+)\))?(?P<array>\[\])?")
_NEO4J_SIGN = re.compile(
    r"(:(ID|START_ID|END_ID|LABEL)|^(?i::(id|start_id|end_id|label)))($|[({ ])"
)
"""After a name only capitals count, since ordinary files have columns such as osm:id."""
_WITH_OPTIONS = re.compile(r"([^{]*+)\{(.*)\}")
_SEPARATOR = re.compile(r"(?<!\\);")


class Field(NamedTuple):
    role: str
    name: str = ""
    """The property that it gives, if any. An `:ID` may."""
    type: str | None = "VARCHAR"
    """None for a date that may have a time, which its values decide."""
    space: str = ""
    label: str = ""
    """A label that the header gives to every node."""


class Header(NamedTuple):
    kind: str
    fields: list[Field]
    gremlin: bool

    def positions(self, role: str) -> list[int]:
        return [at for at, field in enumerate(self.fields) if field.role == role]


def is_bulk(reader: Reader) -> bool:
    return isinstance(reader, Grid) and any(
        name.lower() in _GREMLIN or _NEO4J_SIGN.search(name) for name in reader.names
    )


def read_header(grid: Grid, types: Mapping[str, str]) -> Header:
    """`types` overrides the types of the properties that it names."""
    gremlin = any(name.lower() in _GREMLIN for name in grid.names)
    fields = [_field(grid, name, gremlin, types) for name in grid.names]
    roles = [field.role for field in fields]
    names = [field.name for field in fields if field.name]
    kind = EDGES if START in roles or END in roles else NODES
    fault = ""
    if kind == EDGES and [roles.count(START), roles.count(END)] != [1, 1]:
        fault = "edges need one column for each end: ~from and ~to, or :START_ID and :END_ID"
    elif roles.count(ID) > 1 or (kind == EDGES and roles.count(LABEL) > 1):
        fault = "there can be only one column of ids, and one of edge types"
    elif len(set(names)) < len(names):
        fault = f"two columns give the property {show(max(names, key=names.count))}"
    if fault:
        raise grid.file.fault(grid.header_line, fault)
    return Header(kind, fields, gremlin)


def items(text: str) -> list[str]:
    return [item.replace("\\;", ";") for item in _SEPARATOR.split(text)] if text else []


def _field(grid: Grid, column: str, gremlin: bool, types: Mapping[str, str]) -> Field:
    if column.lower() in _GREMLIN:
        return Field(_GREMLIN[column.lower()])
    spelled, options = (
        braced.groups() if (braced := _WITH_OPTIONS.fullmatch(column)) else (column, "")
    )
    match = _TYPED.fullmatch(spelled.rstrip() if braced else spelled)
    if match is None:
        name = column.replace("\\:", ":")
        return Field(PROPERTY, name, types.get(name, "VARCHAR"))
    name, word = match["name"].replace("\\:", ":").strip(), match["type"].lower()
    role = PROPERTY if gremlin else _NEO4J.get(word, PROPERTY)
    pairs = [item.partition(":") for item in options.split(",") if item.strip()]
    settings = {setting.strip(): value.strip(" '") for setting, _, value in pairs}
    label = settings.pop("label", "")
    if role != PROPERTY:
        name, word = name * (role == ID), settings.pop("id-type", "string").lower()
    if name in types:
        return Field(role, name, types[name], match["space"] or "", label)
    if word not in _TYPES or settings or (role == PROPERTY and not name):
        advice = f"; {option('--type', f'{name}=VARCHAR')} keeps its values as text" * bool(name)
        place = grid.file.place(grid.header_line)
        raise refusal(f"{place}: the column {show(column)} is not supported{advice}", Unsupported)
    if gremlin and word == "date" and not match["array"]:  # There, a date may have a time.
        return Field(role, name, None)
    kind = _TYPES[word] + (match["array"] or "")
    return Field(role, name, kind, match["space"] or "", label)
