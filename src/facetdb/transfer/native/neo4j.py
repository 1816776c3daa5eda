"""The whole graph, as the CSV files that `neo4j-admin database import` takes.

A file gives each property one type. So a first reading finds the types, and where elements differ
in that of one property, they go to different files.
"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

from facetdb.core.access import SELECT
from facetdb.core.scalars import Duration, Point
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.graph.beneath import open_store
from facetdb.models.graph.cypher.values import calendars, kinds
from facetdb.models.graph.layout import NAMESPACE, Edge, Node
from facetdb.transfer.native import Job, Written
from facetdb.transfer.text import plain_text
from facetdb.transfer.writers import quoted, write_lines

_MAX_FILES = 100
_SEPARATOR = "\x1f"
"""Between labels and the items of a list, which may well hold a semicolon."""
_PLAIN = {bool: "boolean", int: "long", float: "double", str: "string", bytes: "byte[]"}
_PLAIN |= {Point: "point", Duration: "duration"}
_MOMENTS = {
    kinds.DATE: "date",
    kinds.LOCAL_TIME: "localtime",
    kinds.TIME: "time",
    kinds.LOCAL_DATETIME: "localdatetime",
    kinds.DATETIME: "datetime",
}
_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}

Types = dict[str, str]


def export(job: Job) -> Written:
    if job.name.casefold() != NAMESPACE or job.beside is None:
        raise InvalidArgument(
            f"neo4j is for the whole graph, in several files; give {NAMESPACE} as the name, and a "
            "file such as graph.csv"
        )
    graph = open_store(job.txn, SELECT)
    parts: list[tuple[str, str, Callable[[], Iterator[Any]]]] = [
        ("nodes", ":ID,:LABEL", lambda: graph.nodes(None, {})),
        (
            "relationships",
            ":START_ID,:TYPE,:END_ID",
            lambda: chain.from_iterable(graph.edge_pages(None)),
        ),
    ]
    written, options, as_text = 0, [], set[str]()
    with ExitStack() as files:
        for kind, heading, read in parts:
            groups: list[Types] = [{}]
            for element in read():
                _group(groups, element, as_text)
            streams = []
            for number, types in enumerate(groups, 1):
                is_first = kind == "nodes" and number == 1
                ending = f".{kind}{number if number > 1 else ''}.csv"
                name, output = (job.path, job.output()) if is_first else job.beside(ending)
                options.append(shlex.quote(f"--{kind}={name}"))
                streams.append(files.enter_context(output))
                fields = (quoted(f"{field}:{type_}") for field, type_ in types.items())
                write_lines(streams[-1], [",".join([heading, *fields])])
            for element in read():
                at = _group(groups, element, as_text)
                write_lines(streams[at], [_line(element, groups[at])])
                if not (written := written + 1) % 1000:
                    job.tell(written)
    options += "--multiline-fields=true", "--array-delimiter=U+001F"
    notes = [f"load it with: neo4j-admin database import full {' '.join(options)}"]
    if as_text:
        notes.append(f"text stands for what the files cannot hold of {', '.join(sorted(as_text))}")
    if graph.container.indexes:
        notes.append("indexes and constraints are not in the files")
    return Written("graph", written, tuple(notes))


def _group(groups: list[Types], element: Node | Edge, as_text: set[str]) -> int:
    """The first file that has room for the element's types. It stays the first, as files fill."""
    types = {}
    for name, value in element.properties.items():
        found = _type(value)
        types[name] = found or "string"
        if found is None:
            as_text.add(name)
    for at, group in enumerate(groups):
        if all(group.get(name, type_) == type_ for name, type_ in types.items()):
            group.update(types)
            return at
    if len(groups) == _MAX_FILES:
        raise Unsupported(f"the properties' types are too mixed for {_MAX_FILES} files")
    groups.append(types)
    return len(groups) - 1


def _type(value: Any) -> str | None:
    if type(value) is list:
        first, *others = set(map(_type, value)) or {None}
        is_cut = any(type(item) is str and _SEPARATOR in item for item in value) or value == [""]
        return None if others or is_cut or not first or "[" in first else f"{first}[]"
    return _PLAIN.get(type(value)) or _MOMENTS.get(kinds.kind_of(value))


def _line(element: Node | Edge, types: Types) -> str:
    if isinstance(element, Node):
        own = [str(element.id), quoted(_SEPARATOR.join(element.labels)) if element.labels else ""]
    else:
        own = [str(element.source), quoted(element.type), str(element.target)]
    values = map(element.properties.get, types)
    return ",".join([*own, *("" if value is None else quoted(_text(value)) for value in values)])


def _text(value: Any) -> str:
    type_ = _type(value)
    if type_ is None:
        return plain_text(value)
    if type_ == "byte[]":
        return _SEPARATOR.join(str(byte - 256 * (byte > 127)) for byte in value)
    if type_.endswith("[]"):
        return _SEPARATOR.join(map(_text, value))
    if type_ == "point":
        return str(value).removeprefix("point(").removesuffix(")")
    if type_ in _MOMENTS.values():
        return calendars.text_of(value)
    if type_ == "double":
        return _NOT_FINITE.get(repr(value), repr(value))
    return str(value).lower() if type_ == "boolean" else str(value)
