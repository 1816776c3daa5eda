"""Importing files: choosing a reader for each, and the target for all.

The files of one call are one import, which takes effect whole or not at all.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from facetdb.core.columns import Column, ColumnType
from facetdb.core.runners import Autocommit
from facetdb.core.security.tables import Label
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.tables import table as tables
from facetdb.transfer import bulk, containers, dependents, files, graphs
from facetdb.transfer.batches import DOCUMENTS, EDGES, KINDS, NODES, TABLE, Reader, Records
from facetdb.transfer.containers import Insert, Target
from facetdb.transfer.files import XML, InputFile, PathLike, Progress, refusal
from facetdb.transfer.graphs import End
from facetdb.transfer.grid import Grid
from facetdb.transfer.options import Reading, names
from facetdb.transfer.plan import Plan

_RDF = "rdf"
_NOUNS = {DOCUMENTS: "a collection", TABLE: "a table"}


class ImportReport(NamedTuple):
    target: str
    """The container's name, the label or type, or "graph" for bulk-load files."""
    action: str
    """"created", "replaced" or "appended"."""
    counts: dict[str, int]
    """The records added, under "documents", "table", "nodes", "edges", "rdf" or "xml"."""
    types: dict[str, ColumnType]
    """The types that fields were given. Values that come with their own need none."""
    notes: list[str]
    """Choices that the user may not expect, with their reasons."""

    @property
    def records(self) -> int:
        return sum(self.counts.values())


def import_files(
    runner: Autocommit,
    paths: PathLike | Sequence[PathLike],
    into: str | None = None,
    *,
    kind: str | None = None,
    key: str | Sequence[str] | None = None,
    replace: bool = False,
    from_field: str | None = None,
    to_field: str | None = None,
    from_label: str | None = None,
    to_label: str | None = None,
    progress: Progress | None = None,
    insert: Insert,
    **options: Any,
) -> ImportReport:
    """Do what `facetdb import` does. `kind` is its `--as`, and `options` those of `Reading`.

    `insert` adds rows to a table that is already there.
    """
    for name in options.keys() - Reading.__dataclass_fields__.keys():
        raise Unsupported(f"import has no option {name}")
    reading = Reading(**options)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not paths:
        raise InvalidArgument("name at least one file to import")
    if kind is not None and kind not in (kinds := (*KINDS, _RDF, XML)):
        raise Unsupported(f"--as is one of {', '.join(kinds)}, not {kind!r}")
    for path in paths:
        # Even reading one would do harm: closing it releases this process's locks on it.
        if runner.store.is_own(path):
            raise InvalidArgument(f"{os.fspath(path)} is part of the database itself")
    ends = [End("--from", from_field, from_label), End("--to", to_field, to_label)]
    if kind != _RDF and files.is_xml(paths, kind, reading.format):
        _refuse({f"--as {kind}": kind not in (None, XML), "--key": key} | _given(ends), "XML")
        return _xml(runner, paths, into, kind, replace, reading, progress or (lambda *_: None))
    with ExitStack() as cleanup:
        inputs = [InputFile(path, reading.format, runner.store, cleanup) for path in paths]
        if kind == _RDF or any(file.format.name in files.RDF_FORMATS for file in inputs):
            _refuse({f"--as {kind}": kind not in (None, _RDF), "--key": key} | _given(ends), "RDF")
            return _rdf(runner, inputs, into, replace, reading, progress or (lambda *_: None))
        _refuse({"--base": reading.base, "--context": reading.contexts}, "anything but RDF")
        readers = [_reader(file, reading) for file in inputs]
        _refuse_idle_options(readers, reading)
        origins = [] if reading.drop_labels else [each.origin for each in readers if each.origin]
        guards = list(dict.fromkeys(label for origin in origins for label in origin.labels))
        job = _Import(runner, readers, reading, progress or (lambda *_: None), insert, guards)
        report = runner.persist(lambda: job.run(into, kind, names(key), replace, ends))
    notes = [note for reader in readers for note in reader.notes.values()]
    if guards:
        notes.append(f"{report.target} has the security labels that were exported with the data")
    return report._replace(notes=report.notes + notes)


class _Import(NamedTuple):
    runner: Autocommit
    readers: list[Reader]
    reading: Reading
    progress: Progress
    insert: Insert
    guards: list[Label]
    """The security labels that the files have."""

    def run(
        self, into: str | None, kind: str | None, key: list[str], replace: bool, ends: list[End]
    ) -> ImportReport:
        bulky = [bulk.is_bulk(reader) for reader in self.readers]
        if kind not in _NOUNS and any(bulky):
            _refuse({"--key": key, "--replace": replace}, "graph bulk-load files")
            _refuse({end.option: end.field for end in ends}, "graph bulk-load files")
            if not all(bulky):
                plain = self.readers[bulky.index(False)].file.name
                raise _misuse(f"{plain} is not a graph bulk-load file; import it by itself")
            return self._bulk(into, kind, ends)
        if into is None:
            raise _misuse("say what to call the collection, table, label or type with --into NAME")
        origins = {reader.origin and reader.origin.kind for reader in self.readers}
        exported = origins.pop() if len(origins) == 1 else None
        if (kind or exported) in (NODES, EDGES):
            _refuse({"--replace": replace}, "the graph")
            return self._graph(into, kind or exported or "", exported, key, ends)
        _refuse(_given(ends), "anything but edges; pass --as edges")
        target = self.runner.read(lambda txn: containers.find_target(txn, into))
        held = target.existing and target.existing.model
        kind = kind or held or exported or DOCUMENTS
        if held and held != kind and not replace:
            raise _misuse(f"{target} is {_NOUNS[held]}; leave out --as, or pass --replace")
        return self._container(target, kind, key, replace)

    def _container(self, target: Target, kind: str, key: list[str], replace: bool) -> ImportReport:
        plan, existing = Plan(self.readers, kind, self.reading, self.progress), target.existing
        table = tables.of(existing) if existing and existing.model == TABLE else None
        if table and not replace:
            if key and [name.casefold() for name in key] != [n.casefold() for n in table.identity]:
                held = ",".join(table.identity) or "none"
                raise _misuse(f"the primary key of {target} is {held}; leave out --key")
            plan.follow(table)
        else:
            key = [plan.field(name, "--key") for name in key]
            plan.survey()
        batches = self._batches(plan, key * (kind == DOCUMENTS))
        if existing and not replace:
            containers.append(self.runner, existing, batches, self.insert, self.guards)
        elif kind == TABLE:
            columns, key = self._define(plan, key, table)
            containers.create(self.runner, target, columns, key, batches, self.guards)
        else:
            containers.create(self.runner, target, None, (), batches, self.guards)
        if table and replace:
            plan.notes += dependents.losses(table)
        action = "replaced" if existing and replace else "appended" if existing else "created"
        return ImportReport(str(target), action, {kind: plan.count}, plan.shown, plan.notes)

    def _define(
        self, plan: Plan, key: list[str], old: tables.Table | None
    ) -> tuple[list[Column], list[str]]:
        """A new table's columns, and its key: --key, or else the file's, or the old table's."""
        if not plan.types:
            raise self.readers[0].file.fault(None, "it has no fields to be a table's columns")
        origins = [each.origin and each.origin._replace(labels=()) for each in self.readers]
        origin = origins[0] if origins.count(origins[0]) == len(origins) else None
        given_as = "--key" if key else "the primary key, which --key would change,"
        key = key or list((origin and origin.key) or (old and old.identity) or ())
        required = {c.name for c in origin.columns if not c.nullable} if origin else ()
        columns = [Column(name, kind, name not in required) for name, kind in plan.types.items()]
        return columns, [plan.column_name(name, given_as) for name in key]

    def _batches(self, plan: Plan, id_fields: list[str]) -> Iterator[Records]:
        for reader in self.readers:
            for batch in map(plan.records, plan.batches(reader)):
                yield containers.with_ids(batch, id_fields) if id_fields else batch
        plan.finish()

    def _graph(
        self, label: str, kind: str, exported: str | None, key: list[str], ends: list[End]
    ) -> ImportReport:
        if kind == NODES:
            _refuse(_given(ends), "nodes; pass --as edges")
            if len(key) > 1:
                raise _misuse("the --key of nodes is one field")
            ends = [End("--key", name, label) for name in key or ["_id"] * (exported == NODES)]
        else:
            _refuse({"--key": key}, "edges, whose ends --from and --to name")
            if exported == EDGES:
                ends = [end._replace(field=end.field or f"_{end.option[2:]}") for end in ends]
            if not all(end.field for end in ends):
                raise _misuse("say which fields hold the keys of the nodes, with --from and --to")
        plan = Plan(self.readers, kind, self.reading, self.progress)
        return self._load(label, [graphs.plain_part(plan, self.readers, kind, label, ends)])

    def _bulk(self, label: str | None, kind: str | None, ends: list[End]) -> ImportReport:
        grids = [reader for reader in self.readers if isinstance(reader, Grid)]
        parts = [graphs.bulk_part(g, self.reading, self.progress, label, ends) for g in grids]
        for grid, part in zip(grids, parts, strict=True):
            if kind not in (None, part.kind):
                raise _misuse(f"{grid.file.name} holds {part.kind}; leave out --as")
        for name in self.reading.types:
            if not any(name in part.plan.shown for part in parts):
                raise _misuse(f"--type names {name!r}, which is no property")
        return self._load("graph", parts)

    def _load(self, target: str, parts: list[graphs.Part]) -> ImportReport:
        counts: Counter[str] = graphs.load(self.runner, parts, target, self.guards)
        types = {name: kind for part in parts for name, kind in part.plan.shown.items()}
        notes = [note for part in parts for note in part.plan.notes]
        return ImportReport(target, "appended", dict(counts), types, notes)


def _rdf(
    runner: Autocommit,
    inputs: list[InputFile],
    into: str | None,
    replace: bool,
    reading: Reading,
    progress: Progress,
) -> ImportReport:
    from facetdb.transfer import rdf

    _refuse_all_but(("format", "base", "contexts"), reading, "RDF")
    target, count, notes = rdf.load(
        runner, inputs, into, replace, reading.base, reading.contexts, progress
    )
    return ImportReport(target, "replaced" if replace else "appended", {_RDF: count}, {}, notes)


def _xml(
    runner: Autocommit,
    paths: Sequence[PathLike],
    into: str | None,
    kind: str | None,
    replace: bool,
    reading: Reading,
    progress: Progress,
) -> ImportReport:
    from facetdb.transfer import xmlfiles

    _refuse_all_but(("format",), reading, "XML")
    if reading.format is not None and reading.format.lower() != XML:
        raise _misuse(f"--format {reading.format} does not apply to XML")
    for path in paths if kind is None and reading.format is None else ():
        if not (files.has_xml_name(path) or os.path.isdir(path)):
            raise _misuse(f"{os.fspath(path)} is no .xml file; import it apart, or pass --as xml")
    if into is None:
        raise _misuse("say what to call the XML collection with --into NAME")
    found, notes = xmlfiles.listed(paths, reading.format, runner.store)
    target, action = runner.persist(lambda: xmlfiles.load(runner, found, into, replace, progress))
    return ImportReport(target, action, {XML: len(found)}, {}, notes)


def _refuse_all_but(allowed: Sequence[str], reading: Reading, where: str) -> None:
    plain = Reading(**{name: getattr(reading, name) for name in allowed})
    for name in Reading.__dataclass_fields__:
        option = {"types": "--type", "contexts": "--context"}.get(name, f"--{name}")
        value, usual = getattr(reading, name), getattr(plain, name)
        _refuse({option.replace("_", "-"): value != usual and value not in ([], ())}, where)


def _reader(file: InputFile, reading: Reading) -> Reader:
    """Each library is loaded by the first file that needs it."""
    if file.format.name == "xlsx":
        from facetdb.transfer.workbook import Workbook

        return Workbook(file, reading)
    if file.format.name == "parquet":
        from facetdb.transfer.parquet import ParquetFile

        return ParquetFile(file, reading)
    from facetdb.transfer.delimited import Delimited
    from facetdb.transfer.jsonfile import JsonFile

    return (Delimited if file.format.name in ("csv", "tsv") else JsonFile)(file, reading)


def _refuse_idle_options(readers: list[Reader], reading: Reading) -> None:
    formats = {reader.file.format.name for reader in readers}
    where = f"{' and '.join(sorted(formats))} files"
    if not any(isinstance(reader, Grid) for reader in readers):
        grid = {"--header": reading.header, "--null": reading.null, "--decimal": reading.decimal}
        _refuse(grid | {"--skip": reading.skip is not None}, where)
    if formats.isdisjoint({"csv", "tsv"}):
        _refuse({"--delimiter": reading.delimiter, "--quote": reading.quote != '"'}, where)
        _refuse({"--keep-apostrophes": reading.keep_apostrophes}, where)
    if formats <= files.BINARY:
        _refuse({"--encoding": reading.encoding != Reading.encoding}, where)
    if formats.isdisjoint({"parquet", "ejson", "json", "jsonl"}):
        _refuse({"--drop-labels": reading.drop_labels}, where)
    if "xlsx" not in formats:
        _refuse({"--sheet": reading.sheet}, where)


def _given(ends: list[End]) -> dict[str, Any]:
    return {end.option: end.field for end in ends} | {f"{e.option}-label": e.space for e in ends}


def _refuse(options: dict[str, Any], where: str) -> None:
    for name, value in options.items():
        if value:
            raise _misuse(f"{name} does not apply to {where}")


def _misuse(message: str) -> Exception:
    return refusal(message, InvalidArgument)
