"""Loading nodes and edges, all in one transaction.

Edges find their ends by the nodes' import keys, which the graph keeps, so the nodes may have come
in an earlier import. A key is the text that the file has, and is unique within a space: the label
for `--key`, the `:ID(space)` of a Neo4j file, or the unnamed space of other bulk-load files.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

from bson import ObjectId

from facetdb.core import catalog
from facetdb.core.access import INSERT, SELECT
from facetdb.core.modes import Mode
from facetdb.core.records import Record
from facetdb.core.runners import Autocommit
from facetdb.core.security.tables import Label
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.graph.beneath import open_store
from facetdb.models.graph.loading import EdgeLoader
from facetdb.models.graph.store import BadItem, GraphStore, ImportKey, NewNode
from facetdb.transfer import bulk, labels
from facetdb.transfer.batches import EDGES, NODES, Cells, Reader, Records
from facetdb.transfer.containers import refused
from facetdb.transfer.files import Progress, refusal, show
from facetdb.transfer.grid import Grid
from facetdb.transfer.options import Reading
from facetdb.transfer.plan import Plan
from facetdb.transfer.text import plain_text

_NESTED = {ObjectId, dict, list}


class End(NamedTuple):
    """One end of the edges to import."""

    option: str
    """"--from" or "--to"."""
    field: str | None
    space: str | None
    """None means whichever space has the key."""


class Elements(NamedTuple):
    """A batch of nodes or edges. Its records are their properties."""

    batch: Records
    labels: Sequence[Any]
    """For each node its labels, or for each edge its type."""
    keys: Sequence[tuple[End, Sequence[str | None]]]
    """A column of keys for nodes, if they have keys, or one for each end of edges."""


class Part(NamedTuple):
    """Some files of one kind, whose types have been chosen."""

    kind: str
    plan: Plan
    elements: Iterator[Elements]


def load(
    runner: Autocommit, parts: Sequence[Part], name: str, guards: Sequence[Label]
) -> Counter[str]:
    """Add all the nodes and then all the edges, and count each. `name` gets the `guards`."""
    counts: Counter[str] = Counter()
    with runner.block(Mode.LOCKED, spills=True) as txn:
        labels.adopt(txn, catalog.shared(txn, "graph"), guards, name)
        graph = open_store(txn, SELECT, INSERT)
        edges = EdgeLoader(graph)
        for part in sorted(parts, key=lambda part: part.kind == EDGES):
            counts[part.kind] += 0
            for elements in part.elements:
                if part.kind == NODES:
                    _add_nodes(graph, elements)
                else:
                    _add_edges(edges, elements)
                counts[part.kind] += len(elements.batch.records)
            part.plan.finish()
        edges.finish()
    return counts


def plain_part(
    plan: Plan, readers: Sequence[Reader], kind: str, label: str, ends: Sequence[End]
) -> Part:
    """Ordinary files as nodes of one label, whose one end is their key, or as edges of one type."""
    ends = [end._replace(field=end.field and plan.field(end.field, end.option)) for end in ends]
    fields = [end.field or "" for end in ends]
    plan.survey(unwanted=fields * (kind == EDGES))

    def elements() -> Iterator[Elements]:
        for reader in readers:
            exported = reader.origin is not None and reader.origin.kind == kind
            for batch in plan.batches(reader):
                keys = [(end, _keys(plan, batch, end.field or "")) for end in ends]
                unwanted = [*fields * (kind == EDGES), *["_id"] * exported]
                typed = plan.records(batch, unwanted)
                for record in () if isinstance(batch, Cells) else typed.records:
                    for name in unwanted:
                        record.pop(name, None)
                if exported:
                    typed = typed._replace(records=[_unescaped(r, kind) for r in typed.records])
                elif not isinstance(batch, Cells):
                    typed = typed._replace(records=list(map(_without_object_ids, typed.records)))
                yield Elements(typed, [label] * len(typed.records), keys)

    return Part(kind, plan, elements())


def bulk_part(
    grid: Grid, reading: Reading, progress: Progress, label: str | None, ends: Sequence[End]
) -> Part:
    """A bulk-load file. `label` is for the rows that have none; `ends` may name other spaces."""
    header = bulk.read_header(grid, reading.types)
    columns = list(zip(grid.names, header.fields, strict=True))
    types = {column: field.type for column, field in columns if field.name and field.type}
    plan = Plan([grid], header.kind, replace(reading, types=types), progress)
    plan.survey(
        unwanted=[column for column, field in columns if not field.name],
        dated=[column for column, field in columns if field.type is None],
    )
    plan.shown = {field.name: plan.types[column] for column, field in columns if field.name}
    keyed = [
        (at, end._replace(field=grid.names[at], space=end.space or header.fields[at].space))
        for end, role in (
            zip(ends, (bulk.START, bulk.END), strict=True)
            if header.kind == EDGES
            else [(End("", None, None), bulk.ID)]
        )
        for at in header.positions(role)
    ]
    if header.kind == EDGES and header.positions(bulk.ID):
        plan.notes.append(f"the ids of the edges in {grid.file.name} are not kept")
    everywhere = [field.label for field in header.fields if field.label]
    fallback = label or (header.gremlin and {NODES: "vertex", EDGES: "edge"}[header.kind]) or None

    def named(*cells: str | None) -> Any:
        if header.kind == EDGES:
            return next(filter(None, cells), fallback)
        listed = [item.strip() for cell in cells for item in bulk.items(cell or "")]
        return [*everywhere, *filter(None, listed)] or fallback

    def elements() -> Iterator[Elements]:
        for batch in plan.batches(grid):
            assert isinstance(batch, Cells)
            size, names = len(batch.lines), list(plan.shown)
            values = [
                plan.column(batch, at, column, bulk.items if "[]" in (field.type or "") else None)
                for at, (column, field) in enumerate(columns)
                if field.name
            ]
            rows = zip(*values, strict=True) if values else repeat((), size)
            records = [dict(zip(names, row, strict=True)) for row in rows]
            cells = [plan.text(batch, at).to_pylist() for at in header.positions(bulk.LABEL)]
            yield Elements(
                Records(grid, records, batch.lines.to_pylist(), batch.share_read),
                list(map(named, *cells)) if cells else [named()] * size,
                [(end, plan.text(batch, at).to_pylist()) for at, end in keyed],
            )

    return Part(header.kind, plan, elements())


def _add_nodes(graph: GraphStore, elements: Elements) -> None:
    batch = elements.batch
    keys: Any = repeat(None)
    for end, texts in elements.keys:
        keys = map(ImportKey, repeat(end.space or ""), _present(batch, end, texts))
    with _locating(batch):
        graph.add_nodes(list(map(NewNode, elements.labels, batch.records, keys)))


def _add_edges(edges: EdgeLoader, elements: Elements) -> None:
    batch, ids = elements.batch, []
    if None in elements.labels:
        line = batch.lines[elements.labels.index(None)]
        raise batch.reader.file.fault(
            line, "the edge has no type. Give it one, or pass --into TYPE"
        )
    for end, texts in elements.keys:
        with _locating(batch, end):
            ids.append(edges.resolve(_present(batch, end, texts), end.space))
    with _locating(batch):
        edges.add(ids[0], elements.labels, ids[1], batch.records)


@contextmanager
def _locating(batch: Records, end: End | None = None) -> Iterator[None]:
    try:
        yield
    except BadItem as error:
        cause = str(error)
        if end is not None:
            cause = f"in {show(end.field)}, {cause}"
            if isinstance(error.cause, NotFound):
                cause += ". Import the nodes first, with --key if they are not in a bulk-load file"
            elif end.space is None:
                cause += f". Say which is meant with {end.option}-label"
        raise refused(batch, error.position, error.cause, cause) from None


def _present(batch: Records, end: End, texts: Sequence[str | None]) -> Sequence[str]:
    if None in texts:
        line = batch.lines[texts.index(None)]
        raise batch.reader.file.fault(line, f"{show(end.field)} has no value here, and needs one")
    return texts  # type: ignore[return-value]


def _keys(plan: Plan, batch: Cells | Records, field: str) -> list[str | None]:
    if not isinstance(batch, Cells):
        values = [record.get(field) for record in batch.records]
        return [None if value is None else plain_text(value) for value in values]
    if field not in batch.reader.names:
        raise refusal(f"{batch.reader.file.name} has no column {show(field)}", InvalidArgument)
    return list(plan.text(batch, batch.reader.names.index(field)).to_pylist())


def _unescaped(record: Record, kind: str) -> Record:
    """Take away the underscore that sets a property apart from the columns `_id` and so on."""
    taken = ("id",) if kind == NODES else ("id", "from", "to")
    return {
        name[1:] if name[:2] == "__" and name.lstrip("_").casefold() in taken else name: value
        for name, value in record.items()
    }


def _without_object_ids(value: Any) -> Any:
    if type(value) is list:
        return list(map(_without_object_ids, value))
    if type(value) is dict and not _NESTED.isdisjoint(map(type, value.values())):
        return {name: _without_object_ids(item) for name, item in value.items()}
    return str(value) if type(value) is ObjectId else value
