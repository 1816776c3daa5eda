"""XML files and folders into a collection, and a collection into a folder, byte for byte."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from facetdb.core import catalog
from facetdb.core.access import DEFINE, INSERT
from facetdb.core.modes import Mode
from facetdb.core.records import named_source, place_of
from facetdb.core.runners import Autocommit
from facetdb.core.spelling import quantity
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import DuplicateKey, InvalidArgument, StorageError
from facetdb.models.tables import lifecycle
from facetdb.models.xml import parsing, store
from facetdb.models.xml.store import Documents
from facetdb.transfer import files, labels
from facetdb.transfer.files import STANDARD_STREAM, XML, InputFile, PathLike, Progress, refusal


def listed(
    paths: Sequence[PathLike], given_format: str | None, owner: Store
) -> tuple[dict[str, str], list[str]]:
    """The path of each document by its name, and notes.

    Of a folder it takes the .xml files, or with a format given all but the hidden ones.
    """
    found: dict[str, str] = {}
    links: list[str] = []
    places, left_out = [os.fspath(path) for path in paths], 0
    for given in places:
        if given == STANDARD_STREAM:
            raise refusal("a document is named after its file, so it cannot be piped in")
        is_folder = os.path.isdir(given)
        for path in _within(given, links) if is_folder else [given]:
            if is_folder and not (given_format or files.has_xml_name(path)):
                left_out += 1
                continue
            if owner.is_own(path):
                raise InvalidArgument(f"{path} is part of the database itself")
            name = Path(path).relative_to(given).as_posix() if is_folder else Path(path).name
            name = name[:-3] if name.lower().endswith(".gz") else name
            if name in found:
                raise refusal(f"{found[name]} and {path} would both be named {name}")
            found[name] = path
    way = "--format xml takes all of a folder's files"
    if not found:
        folders = ", ".join(places)
        raise refusal(f"there is no .xml file in {folders}; name the files in it, or {way}")
    said = f"left out {quantity(left_out, 'file')} without the ending .xml; {way}"
    notes = [f"left out {link}, which is a link to a folder" for link in links]
    return found, [said] * bool(left_out) + notes


def load(
    runner: Autocommit, paths: dict[str, str], into: str, replace: bool, progress: Progress
) -> tuple[str, str]:
    """Add the documents in one transaction. Returns the collection's name, and the action."""
    with runner.block(Mode.LOCKED, spills=True) as txn:
        source, action = _target(txn, into, replace)
        for done, (name, path) in enumerate(paths.items(), start=1):
            with ExitStack() as cleanup, InputFile(path, XML, runner.store, cleanup).data() as file:
                data = file.read(parsing.MAX_BYTES + 1)
            try:
                source.insert(txn, source.key(name), data, store.checked(name, data))
            except InvalidArgument as error:
                joint = "," if isinstance(error, parsing.Malformed) else ":"
                raise refusal(f"{path}{joint} {error}") from None
            except DuplicateKey:
                said = f"{source} already has a document named {name}; delete it, or pass --replace"
                raise refusal(f"{path}: {said} to replace the collection", DuplicateKey) from None
            progress(f"Importing into {source}", done, done / len(paths))
    return str(source), action


def export(
    runner: Autocommit, name: str, path: PathLike, progress: Progress | None
) -> tuple[str, int, tuple[str, ...]]:
    """Fill a new or empty folder, all at once. Gives the collection's name, the count and notes."""
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".{final.name[:40]}.{os.urandom(4).hex()}.part")

    def write(txn: Transaction) -> tuple[str, int, tuple[str, ...]]:
        source, written = named_source(txn, name), 0
        if not isinstance(source, Documents):
            files.format_of(path, None)
            raise InvalidArgument(f"{source} is no XML collection; export it in another format")
        if final.exists() and (not final.is_dir() or any(final.iterdir())):
            raise InvalidArgument(f"{os.fspath(path)} exists; name a new or empty folder")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        if final.exists():
            shutil.copymode(final, draft)
        for written, (key, data) in enumerate(txn.scan(*source.span), start=1):
            store.check_name(document := source.name_at(key))
            (draft / document).parent.mkdir(parents=True, exist_ok=True)
            with (draft / document).open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if progress is not None:
                progress(f"Writing {source}", written, None)
        return str(source), written, labels.left_out(txn, source.container)

    try:
        report = runner.read(write)
        draft.replace(final)
    except OSError as error:
        where = str(error.filename or final).replace(str(draft), os.fspath(path))
        raise StorageError(f"cannot write {where}: {error.strerror}. No file was made.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return report


def _within(folder: str, links: list[str]) -> Iterator[str]:
    """Links to folders are not followed, and are added to `links`."""

    def fail(error: OSError) -> None:
        raise refusal(f"{error.filename} cannot be read ({error.strerror})")

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(each for each in folders if each[0] != ".")
        links += filter(os.path.islink, (os.path.join(parent, each) for each in folders))
        yield from (os.path.join(parent, each) for each in sorted(names) if each[0] != ".")


def _target(txn: Transaction, into: str, replace: bool) -> tuple[Documents, str]:
    """A collection that replaces another gets its indexes."""
    catalog.check_name(into)
    namespace, name = place_of(txn, into)
    old = catalog.find(txn, namespace, name, DEFINE if replace else INSERT)
    if old is None:
        return store.create(txn, catalog.spelling(txn, namespace), name), "created"
    if old.model != store.MODEL:
        raise refusal(f"{old} is {catalog.noun(old.model)}; choose another name", InvalidArgument)
    if not replace:
        return old.derived(Documents), "appended"
    lifecycle.vacate(txn, old)
    new = store.create(txn, old.namespace, old.name).container
    for index in old.indexes:
        new = catalog.add_index(txn, new, index.name, index.fields, options=index.options)
    return new.derived(Documents), "replaced"
