"""Importing and exporting RDF. A database has one dataset, so a name stands for a graph in it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from facetdb.core import catalog
from facetdb.core.access import DELETE, INSERT, OWNER, SELECT
from facetdb.core.catalog import Container
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.security import trail
from facetdb.core.transaction import Transaction
from facetdb.errors import BadFile, InvalidArgument, NotFound
from facetdb.models.rdf import quads, terms
from facetdb.models.rdf.formats import parsing, writing
from facetdb.models.rdf.formats.common import Document
from facetdb.models.rdf.terms import DEFAULT_GRAPH, Quad
from facetdb.transfer.files import RDF_FORMATS, InputFile, PathLike, Progress, refusal

_WHOLE, _DEFAULT = ("rdf", "rdf.quads"), "default"
_GENERIC = {"xml": "rdfxml", "json": "jsonld"}
_BATCH, _CLEARS = 100, 100
_LOCAL = re.compile("file:(?://(?:localhost)?)?(/(?!/)(?:(?!%00)[^?#])*)")


def load(
    runner: Autocommit,
    files: Sequence[InputFile],
    into: str | None,
    replace: bool,
    base: str | None,
    contexts: Mapping[str, PathLike],
    progress: Progress,
) -> tuple[str, int, list[str]]:
    """Gives the target, the number of quads read, and notes.

    What a file puts in no graph goes to `into`. `replace` first clears the graphs that are filled.
    """
    graph, notes = _graph(into or ""), []
    if graph is None and into and into.casefold() not in _WHOLE:
        said = f"--into {into} is no IRI, so it names no graph"
        if replace:
            advice = "to replace the default graph, write --into default"
            raise refusal(f"{said}; {advice}", InvalidArgument)
        notes.append(f"{said}, and the triples are in the default graph")
    formats = [_format(file) for file in files]
    base = base and terms.iri(base)[1:-1]
    known = {url: _context(runner, path) for url, path in contexts.items()}

    def run() -> int:
        count, cleared = 0, set[str]()
        with runner.block(Mode.LOCKED, spills=True) as txn:
            rdf = catalog.shared(txn, quads.NAMESPACE, INSERT, *(SELECT, DELETE) * replace)
            if replace and (graph is not None or set(formats) - set(writing.WITH_GRAPHS)):
                _clear(txn, rdf, {graph or DEFAULT_GRAPH}, cleared)
            for file, format in zip(files, formats, strict=True):
                document, before = Document(file.name, file.data, base, known), count
                for batch in _batches(document, format, graph):
                    if replace:
                        _clear(txn, rdf, {quad[0] for quad in batch}, cleared)
                    quads.add(txn, rdf, batch)
                    count += len(batch)
                    progress(f"Reading {file.name}", count, file.share_read)
                if count == before:
                    document.notes["empty"] = f"{file.name} has no triples"
                notes.extend(note for note in document.notes.values() if note not in notes)
        return count

    return graph or quads.NAMESPACE, runner.persist(run), notes


def fetcher(runner: Runner, folder: PathLike) -> Callable[[str], Iterator[Quad]]:
    """What reads the files in a folder for SPARQL's LOAD, by their IRIs."""
    store = runner.store
    if runner.principal.proof != OWNER.proof:
        raise trail.refused(store, runner.principal, "only the owner may let LOAD read files")
    if not isinstance(folder, str | os.PathLike) or not os.path.isdir(folder):
        raise InvalidArgument(f"LOAD is given a folder to read from, and {folder!r:.200} is none")
    allowed = Path(os.path.realpath(folder))

    def fetch(iri: str) -> Iterator[Quad]:
        local = _LOCAL.fullmatch(iri)
        path = local and Path(os.path.realpath(os.fsdecode(unquote_to_bytes(local[1]))))
        if not path or not path.is_relative_to(allowed) or store.is_own(path):
            said = f"LOAD may read only files under <{allowed.as_uri()}>, and not <{iri:.200}>"
            raise refusal(said, InvalidArgument)
        with ExitStack() as cleanup:
            file = InputFile(path, None, store, cleanup)
            yield from parsing.parse(Document(file.name, file.data, iri), _format(file))

    return fetch


def writer(
    txn: Transaction, name: str, format: str, progress: Progress | None
) -> Callable[[IO[bytes]], int]:
    """What writes the dataset or one graph of it, and counts the quads."""
    rdf, graph = catalog.shared(txn, quads.NAMESPACE, SELECT), _graph(name)
    if graph is None and name.casefold() not in _WHOLE:
        raise InvalidArgument(
            f"{format} is for RDF, and {name} names none; export rdf, default or a graph's IRI"
        )
    if graph is not None and not quads.has_graph(txn, rdf, graph):
        raise NotFound(f"there is no graph named {graph}")
    if graph is None and format not in writing.WITH_GRAPHS:
        for key, _ in txn.scan(quads.span(DEFAULT_GRAPH)[1], quads.SPAN[1], limit=1):
            raise InvalidArgument(
                f"{format} has no named graphs, such as {quads.graph_of(key)}. Choose TriG, "
                "N-Quads or JSON-LD, or export one graph, as default or by its IRI."
            )
    count = 0

    def pages() -> Iterator[list[Quad]]:
        nonlocal count
        for page in quads.scan(txn, rdf, graph):
            yield page
            count += len(page)
            if progress is not None:
                progress(f"Writing {name}", count, None)

    def write(stream: IO[bytes]) -> int:
        texts = writing.WRITERS[format](chain.from_iterable(pages()))
        while some := list(islice(texts, _BATCH)):
            stream.write("".join(some).encode())
        return count

    return write


def _graph(name: str) -> str | None:
    if name.casefold() == _DEFAULT:
        return DEFAULT_GRAPH
    return terms.iri(name.removeprefix("<").removesuffix(">")) if ":" in name else None


def _format(file: InputFile) -> str:
    format = _GENERIC.get(file.format.name, file.format.name)
    if format not in RDF_FORMATS:
        raise refusal(f"{file.name} is not RDF; import it by itself", InvalidArgument)
    return format


def _context(runner: Autocommit, path: PathLike) -> Any:
    if runner.store.is_own(path):
        raise refusal(f"{path} is part of the database itself", InvalidArgument)
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise refusal(f"the context {path} cannot be read: {error}") from None


def _batches(document: Document, format: str, graph: str | None) -> Iterator[list[Quad]]:
    parsed = parsing.parse(document, format)
    try:
        while batch := list(islice(parsed, _BATCH)):
            yield [(each[0] or graph, *each[1:]) for each in batch] if graph else batch
    except BadFile as error:
        raise refusal(str(error).removesuffix(" Nothing was imported.")) from None


def _clear(txn: Transaction, rdf: Container, graphs: set[str], cleared: set[str]) -> None:
    for graph in graphs - cleared:
        quads.clear_graph(txn, rdf, graph)
        cleared.add(graph)
        if len(cleared) % _CLEARS == 0:  # Every read is checked against each buffered range.
            txn.end_log_entry()
