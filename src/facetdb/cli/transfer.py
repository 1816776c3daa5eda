"""The commands that move files in and out."""

import gc
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

import facetdb
from facetdb.cli.opening import KeyFile, open_database, read_key
from facetdb.cli.output import printable
from facetdb.core.spelling import quantity

_NOUNS = {"documents": "document", "table": "row", "nodes": "node", "edges": "edge"}
_NOUNS |= {"xml": "document", "rdf": "triple", "keys": "key", "graph": "element"}
_VERBS = {"created": "Created", "replaced": "Replaced", "appended": "Added to"}

Database = Annotated[str, typer.Argument(metavar="DB", help="The database.", show_default=False)]


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def import_command(
    database: Database,
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="The files, or - for standard input.")
    ],
    into: Annotated[
        str | None,
        _option(
            "--into", "NAME", "The collection or table (or NAMESPACE.NAME), label, type or graph."
        ),
    ] = None,
    kind: Annotated[
        str | None,
        _option("--as", "KIND", "documents (the default), table, nodes, edges, rdf, xml."),
    ] = None,
    key: Annotated[
        str | None,
        _option("--key", "FIELD,...", "The _id of documents, primary key, or key of nodes."),
    ] = None,
    from_field: Annotated[
        str | None, _option("--from", "FIELD", "Holds the key of each edge's first node.")
    ] = None,
    to_field: Annotated[
        str | None, _option("--to", "FIELD", "Holds the key of each edge's second node.")
    ] = None,
    from_label: Annotated[
        str | None, _option("--from-label", "LABEL", "The label of the --from nodes.")
    ] = None,
    to_label: Annotated[
        str | None, _option("--to-label", "LABEL", "The label of the --to nodes.")
    ] = None,
    replace: Annotated[
        bool,
        _option("--replace", None, "Replace the collection, table or RDF graph, not add to it."),
    ] = False,
    format: Annotated[
        str | None,
        _option("--format", "FORMAT", "csv, tsv, json, jsonl, ejson, parquet, xlsx, turtle..."),
    ] = None,
    types: Annotated[
        list[str] | None, _option("--type", "FIELD=TYPE", "A field's SQL type. May be repeated.")
    ] = None,
    encoding: Annotated[
        str, _option("--encoding", "NAME", "Such as cp1252 or utf-16; the default is utf-8.")
    ] = "utf-8",
    delimiter: Annotated[
        str | None, _option("--delimiter", "CHAR", "What separates cells, such as ';' or tab.")
    ] = None,
    quote: Annotated[str, _option("--quote", "CHAR", "What encloses a cell, or none.")] = '"',
    skip: Annotated[int | None, _option("--skip", "N", "The lines above the header.")] = None,
    header: Annotated[
        str | None, _option("--header", "NAME,...", "The column names, if the file has none.")
    ] = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The workbook's sheet.")] = None,
    null: Annotated[
        list[str] | None, _option("--null", "TEXT", "Marks a missing value. May be repeated.")
    ] = None,
    decimal: Annotated[
        str | None, _option("--decimal", "MARK", "point (1,234.5) or comma (1.234,5).")
    ] = None,
    date_format: Annotated[
        list[str] | None, _option("--date-format", "FORMAT", "Such as %d/%m/%Y. May be repeated.")
    ] = None,
    keep_apostrophes: Annotated[
        bool, _option("--keep-apostrophes", None, 'Do not read "\'=A1" as the text =A1.')
    ] = False,
    drop_labels: Annotated[
        bool, _option("--drop-labels", None, "Do not apply the security labels of an export.")
    ] = False,
    base: Annotated[
        str | None, _option("--base", "IRI", "What relative IRIs in RDF are resolved against.")
    ] = None,
    contexts: Annotated[
        list[str] | None,
        _option("--context", "URL=FILE", "A copy of a remote JSON-LD context. May be repeated."),
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Import files as documents, a table, nodes, edges, RDF or XML.

    All of the files go in, or none. Text files may be gzipped. Graph bulk-load files (~id, :ID)
    need no --into.
    """
    from facetdb.transfer.files import check_input, is_xml
    from facetdb.transfer.options import Reading

    reading: dict[str, Any] = {
        "format": format,
        "types": _assignments(types, "--type is FIELD=TYPE, as in zip=VARCHAR"),
        "encoding": encoding,
        "delimiter": delimiter,
        "quote": quote,
        "skip": skip,
        "header": header or (),
        "sheet": sheet,
        "null": null or (),
        "decimal": decimal,
        "date_format": date_format or (),
        "keep_apostrophes": keep_apostrophes,
        "drop_labels": drop_labels,
        "base": base,
        "contexts": _assignments(contexts, "--context is URL=FILE"),
    }
    # Opening would make the database, so what can be refused without it is refused first.
    Reading(**reading)
    for path in () if is_xml(paths, kind, format) else paths:
        check_input(path, format)
    gc.set_threshold(200_000)  # Batches hold no cycles, and searching them costs a fifth of a load.
    with (
        opened_or_made(database, read_key(key_file, "--key-file", "FACETDB_KEY")) as db,
        progress_bar() as progress,
    ):
        report = db.import_files(
            paths,
            into,
            kind=kind,
            key=key,
            replace=replace,
            from_field=from_field,
            to_field=to_field,
            from_label=from_label,
            to_label=to_label,
            progress=progress,
            **reading,
        )
    counts = " and ".join(quantity(number, _NOUNS[kind]) for kind, number in report.counts.items())
    width = min(40, max(map(len, report.types), default=0))
    lines = [
        f"{_VERBS[report.action]} {report.target}: {counts}",
        *(f"  {name:{width}}  {kind}" for name, kind in report.types.items()),
        *(f"Note: {note}." for note in report.notes),
    ]
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def export_command(
    database: Database,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="As in SQL: orders, shop.orders, graph.Customer.")
    ],
    path: Annotated[
        str, typer.Argument(metavar="FILE", help="The file, or - for standard output.")
    ],
    format: Annotated[
        str | None,
        _option("--format", "FORMAT", "csv, tsv, json, jsonl, ejson, parquet, turtle..."),
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Write a collection, a table, the nodes or edges of one kind, or RDF to a file.

    Parquet and Extended JSON (.ejson) keep the types. Add .gz to compress a text format. An XML
    collection goes to a folder. resp, bson, cql, psql and neo4j are for those systems' own tools.
    """
    from facetdb.transfer.files import STANDARD_STREAM

    # A bar would be drawn over the data, or over a pager that shows it.
    with (
        open_database(database, key_file, create=False) as db,
        progress_bar(path != STANDARD_STREAM) as bar,
    ):
        report = db.export_file(name, path, format=format, progress=bar)
    done = f"Exported {report.source}: {quantity(report.records, _NOUNS[report.kind])}"
    notes = (f"Note: {note}" for note in report.notes)
    print(*map(printable, [done, *notes]), sep="\n", file=sys.stderr)


@contextmanager
def opened_or_made(database: str, key: str | bytes | None) -> Iterator[facetdb.Database]:
    """A file that is made here is removed after a failure, unless another has come to use it."""
    is_new, unused = "://" not in database and not os.path.lexists(database), False
    try:
        with facetdb.open(database, key=key) as db:
            try:
                yield db
            except BaseException:
                with suppress(facetdb.Error):
                    unused = is_new and not db.info().containers
                raise
    finally:
        if unused and not os.path.exists(f"{database}-wal"):  # The last to close removes that.
            shutil.rmtree(f"{database}-cache", ignore_errors=True)
            with suppress(OSError):
                os.remove(database)


def _assignments(texts: list[str] | None, usage: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name:
            raise facetdb.InvalidArgument(f"{usage}, not {text!r}")
        found[name.strip()] = value
    return found


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Any]:
    """A callback that draws progress, or None unless standard error is a terminal."""
    if not wanted or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    stage = TextColumn("{task.description}", markup=False)
    records = TextColumn("{task.fields[records]:,} records")
    columns = stage, BarColumn(), records, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None, records=0)

        def update(doing: str, done: int, share: float | None) -> None:
            total = None if share is None else 1.0001  # At its total, rich stops the clock.
            bar.update(
                task, description=printable(doing), records=done, total=total, completed=share
            )

        yield update
