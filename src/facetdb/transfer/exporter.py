"""Writing a collection, a table or anything else that SQL can name to a file.

The records come from one snapshot. They go to a temporary file that takes the place of the named
one only when it is whole, so a failed export leaves the old file.
"""

import gzip
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

from facetdb.core import catalog, reclaim
from facetdb.core.access import SELECT
from facetdb.core.columns import ColumnType
from facetdb.core.records import Record, Source, named_source, place_of
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, StorageError, Unsupported
from facetdb.models.graph.sources import LabelSource
from facetdb.models.tables import views
from facetdb.transfer import files, labels, native, parquet, writers
from facetdb.transfer.batches import DOCUMENTS, EDGES, NODES, TABLE, Contents, Origin
from facetdb.transfer.files import STANDARD_STREAM, XML, PathLike, Progress

_WRITERS: dict[str, Callable[[Contents, IO[bytes]], None]] = {
    "csv": writers.write_csv,
    "tsv": writers.write_tsv,
    "json": writers.write_json,
    "jsonl": writers.write_jsonl,
    "ejson": writers.write_ejson,
    "parquet": parquet.write,
}
_WITH_ORIGIN = ("ejson", "parquet")


class ExportReport(NamedTuple):
    source: str
    kind: str
    """"documents", "table", "nodes", "edges", "graph", "keys", "rdf" or "xml"."""
    format: str
    records: int
    notes: tuple[str, ...] = ()


def export_file(
    runner: Autocommit,
    name: str,
    path: PathLike,
    *,
    format: str | None = None,
    progress: Progress | None = None,
) -> ExportReport:
    """Write what SQL calls `name` to `path`. "-" is standard output, in JSON Lines unless told."""
    reclaim.catch_up(runner)
    piped = os.fspath(path) == STANDARD_STREAM
    is_folder = not format and not piped and (os.path.isdir(path) or not Path(path).suffix)
    if is_folder or (format == XML and not piped):
        from facetdb.transfer import xmlfiles

        collection, count, notes = xmlfiles.export(runner, name, path, progress)
        return ExportReport(collection, XML, XML, count, notes)
    chosen = files.format_of(path, format or ("jsonl" if piped else None))
    if chosen.name == XML:
        raise Unsupported("XML is exported from an XML collection to a folder, a file a document")
    shown = "standard output" if piped else os.fspath(path)
    is_rdf = chosen.name in files.RDF_FORMATS
    is_native = chosen.name in files.NATIVE_FORMATS
    if chosen.name not in _WRITERS and not is_rdf and not is_native:
        raise Unsupported(f"FacetDB reads {chosen.name} but does not write it; export to CSV")
    if not piped and runner.store.is_own(path):
        raise InvalidArgument(f"{shown} is part of the database itself; name another file")
    streaming = piped or (os.path.exists(path) and not os.path.isfile(path))
    attempts = 0

    @contextmanager
    def output() -> Iterator[IO[bytes]]:
        nonlocal attempts
        attempts += 1
        if streaming and attempts > 1:
            raise StorageError(f"the export to {shown} lost its snapshot half way; run it again")
        opened = _stream(path, piped) if streaming else _replacing(Path(path))
        with _packed(opened, chosen.gzipped) as stream:
            yield stream

    def beside(ending: str) -> tuple[str, native.Output]:
        stem = os.path.splitext(shown.removesuffix(".gz"))[0]
        other = stem + ending + ".gz" * chosen.gzipped
        if runner.store.is_own(other):
            raise InvalidArgument(f"{other} is part of the database itself; name another file")
        return other, _packed(_replacing(Path(other)), chosen.gzipped)

    def export_native(txn: Transaction) -> ExportReport:
        def tell(written: int) -> None:
            if progress is not None:
                progress(f"Writing {name}", written, None)

        _refuse_view(txn, name)
        job = native.Job(txn, name, shown, output, None if streaming else beside, tell)
        kind, records, notes = import_module(f"{native.__name__}.{chosen.name}").export(job)
        shared = {"keys": "kv", "graph": "graph"}.get(kind)
        held = catalog.shared(txn, shared) if shared else named_source(txn, name).container
        return ExportReport(name, kind, chosen.name, records, notes + labels.left_out(txn, held))

    def export_rdf(txn: Transaction) -> ExportReport:
        from facetdb.transfer import rdf

        write = rdf.writer(txn, name, chosen.name, progress)
        with output() as stream:
            notes = labels.left_out(txn, catalog.shared(txn, "rdf"))
            return ExportReport(name, "rdf", chosen.name, write(stream), notes)

    def export(txn: Transaction) -> ExportReport:
        _refuse_view(txn, name)
        source, guards = labels.for_file(txn, named_source(txn, name))
        written = 0

        def read(stage: str) -> Iterator[list[Record]]:
            nonlocal written
            total, written = written, 0
            for records in source.live(txn):
                yield records
                written += len(records)
                if progress is not None:
                    progress(f"{stage} {source}", written, written / total if total else None)

        contents = Contents(source, _origin(source)._replace(labels=guards or ()), read)
        with output() as stream:
            _WRITERS[chosen.name](contents, stream)
        is_guarded = guards is not None and chosen.name in _WITH_ORIGIN
        notes = () if is_guarded else labels.left_out(txn, source.container)
        notes += _cut_to_microseconds(source) + _other_labels(txn, source)
        return ExportReport(str(source), contents.origin.kind, chosen.name, written, notes)

    try:
        return runner.read(export_rdf if is_rdf else export_native if is_native else export)
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does. That is for the caller to judge.
    except OSError as error:
        kept = "" if streaming else " Any file of that name is as it was."
        raise StorageError(f"cannot write {shown}: {error.strerror or error}.{kept}") from None


def _refuse_view(txn: Transaction, name: str) -> None:
    place = place_of(txn, name)
    found = gate.allows(txn, SELECT, *place) and catalog.entry(txn, *place)
    if found and found.model == views.MODEL:
        raise Unsupported(
            f"{found} is a view, which has no records of its own; write its rows with "
            f"facetdb sql DB 'SELECT * FROM {found}' --format csv"
        )


def _cut_to_microseconds(source: Source) -> tuple[str, ...]:
    def is_cut(kind: ColumnType) -> bool:
        return kind.name in ("TIME", "INTERVAL") or any(is_cut(each) for _, each in kind.members)

    columns = source.columns if source.container.model == "cql" else ()
    names = ", ".join(column.name for column in columns if is_cut(column.type))
    return (f"nanoseconds are cut off in {names}; a .cql file keeps them",) * bool(names)


def _other_labels(txn: Transaction, source: Source) -> tuple[str, ...]:
    if isinstance(source, LabelSource) and (
        more := labels.graph_names(txn, source) - {source.label}
    ):
        names = ", ".join(sorted(more))
        return (f"the nodes' other labels ({names:.200}) are left out; --format neo4j keeps them",)
    return ()


def _origin(source: Source) -> Origin:
    if not source.schemaless:
        return Origin(TABLE, source.columns, source.identity * (source.container.model == TABLE))
    if source.container.model == DOCUMENTS:
        return Origin(DOCUMENTS)
    return Origin(EDGES if any(column.name == "_from" for column in source.columns) else NODES)


@contextmanager
def _packed(output: native.Output, gzipped: bool) -> Iterator[IO[bytes]]:
    with output as stream:
        packer: Any = (
            gzip.GzipFile("", "wb", 6, stream, mtime=0) if gzipped else nullcontext(stream)
        )
        with packer as packed:
            yield packed


@contextmanager
def _stream(path: PathLike, piped: bool) -> Iterator[IO[bytes]]:
    if piped:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with open(path, "wb") as stream:
            yield stream


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".{final.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with temporary.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)
