"""Copying a whole database, on any engine, to an empty one on any engine.

The keys are copied as they are, from one snapshot, so writers go on. The change log is not:
a copy begins a history of its own, which no old mirror or token fits.
Only Hive tables need more, as their rows are in files: see `warehouse.copying`.
"""

import os
import tempfile
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core import catalog, layout
from facetdb.core.access import ADMINISTER, OWNER
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate
from facetdb.core.store import Key, Store, is_url, sync_folder, warehouse_beside
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import AlreadyExists, InvalidArgument, StorageError, Unsupported

if TYPE_CHECKING:
    from facetdb.models.warehouse.copying import Cargo

_COPIED = (b"", layout.FILES), (prefix_end(layout.CHORES), layout.EVERYTHING[1])

Progress = Callable[[str, int, float | None], None]
"""Is given what is being done, how many keys are done, and the share of the whole if known."""


class CopyReport(NamedTuple):
    target: str
    keys: int
    size: int
    """The bytes of those keys and their values."""
    files: int = 0
    file_size: int = 0
    """The files of Hive tables, and their bytes."""
    not_copied: tuple[str, ...] = ()
    """The Hive tables whose files stay at a LOCATION of their own, external in the copy."""


class _Tally:
    """A digest of pairs that does not depend on how they were divided into pages."""

    def __init__(self) -> None:
        self.keys = self.size = 0
        self._hashes = blake2b(), blake2b(), blake2b()

    def add(self, pairs: list[Pair]) -> None:
        columns = list(zip(*pairs, strict=True))
        for digest, column in zip(self._hashes, columns, strict=False):
            digest.update(joined := b"".join(column))
            self.size += len(joined)
        self._hashes[2].update(array("Q", [len(k) << 32 | len(v) for k, v in pairs]))
        self.keys += len(pairs)

    def digest(self) -> bytes:
        return b"".join(digest.digest() for digest in self._hashes)


def key_of_copy(source: Store, given: str | bytes | None, plain: bool) -> Key | None:
    """A key of None may be an unset variable, so it never asks for a plain copy."""
    if given is None:
        return None if plain else source.key
    if plain:
        raise InvalidArgument("a copy cannot both have a key and be plain")
    return Key(given)


def copy(
    source: Autocommit,
    target: str,
    key: Key | None,
    progress: Progress | None = None,
    warehouse: str | None = None,
) -> CopyReport:
    """Fill a new or empty database in one commit, having read it all back first.

    `warehouse` is a folder for the files of Hive tables, in the place of the one beside the copy.
    """
    if key is not None and is_url(target):
        raise Unsupported(
            "a copy at postgresql:// cannot have a key. Nothing was copied; to make one that is "
            "not encrypted, pass plain=True or --plain."
        )
    if is_url(target) or os.path.lexists(target):
        return _fill(source, target, key, progress, warehouse)
    return backup(source, target, key, progress, warehouse)


def backup(
    source: Autocommit,
    path: str,
    key: Key | None,
    progress: Progress | None = None,
    warehouse: str | None = None,
) -> CopyReport:
    """`copy` to a new file, which gets its name only when it is complete."""
    if is_url(path):
        raise InvalidArgument("a backup is a file; to fill a database on a server, use copy")
    if path == ":memory:":
        raise InvalidArgument("a copy in :memory: would vanish at once; name a file or a URL")
    own = warehouse_beside(Path(path).resolve())
    if warehouse is not None and Path(warehouse).resolve().is_relative_to(own):
        raise InvalidArgument(f"{own} is the copy's own folder; name another, or none")
    with _draft_of(Path(path)) as draft:
        return _fill(source, draft, key, progress, warehouse)._replace(target=path)


def _fill(
    source: Autocommit,
    target: str,
    key: Key | None,
    progress: Progress | None,
    warehouse: str | None,
) -> CopyReport:
    source.read(lambda txn: gate.require(txn, ADMINISTER))
    old = source.store
    store = Store(target, old.model, old.tallies, key=key, timeout=old.timeout)
    with closing(store):
        runner = Autocommit(store, OWNER, nested=True)  # No upkeep may alter it meanwhile.
        report = progress or (lambda *_: None)
        return source.survey(lambda txn: _send(txn, runner, report, warehouse))


def _send(
    source: Transaction, runner: Autocommit, report: Progress, warehouse: str | None
) -> CopyReport:
    """A client that begins to use the target meanwhile writes its catalog, and so conflicts."""
    tally, name = _Tally(), runner.store.name
    with runner.block(Mode.LOAD, spills=True) as txn:
        if any(txn.scan(*layout.EVERYTHING, limit=1)):
            raise AlreadyExists(
                f"{name} is not empty, and was left as it is; copy to a new database"
            )
        cargo = _cargo(source, runner.store, warehouse)
        for pairs in (page for span in _COPIED for page in source.pages(*span)):
            txn.insert_many(dict(pairs))
            tally.add(pairs)
            report("Copying", tally.keys, None)
        txn.end_log_entry()  # What is read back must come from the engine.
        if _read_back(txn, tally, report).digest() != tally.digest():
            raise StorageError("the copy differs from its source, so nothing of it was kept")
        txn.forget_catalog()
        carried = cargo.deliver(txn, partial(report, "Copying files")) if cargo else ()
    return CopyReport(name, tally.keys, tally.size, *carried)


def _cargo(source: Transaction, target: Store, warehouse: str | None) -> "Cargo | None":
    entries = catalog.within(source)
    if warehouse is None and not any(
        "hive" in ([each.model] if each.name else each.definition) for each in entries
    ):
        return None
    from facetdb.models.warehouse.copying import Cargo

    return Cargo(source, target, warehouse)


def _read_back(txn: Transaction, sent: _Tally, report: Progress) -> _Tally:
    tally = _Tally()
    for pairs in txn.pages(*layout.EVERYTHING):
        tally.add(pairs)
        report("Verifying", tally.keys, tally.keys / max(sent.keys, 1))
    return tally


@contextmanager
def _draft_of(path: Path) -> Iterator[str]:
    """A file, readable by its owner alone, that takes the name `path` if the block succeeds."""
    try:
        _require_unused(path)
        with tempfile.TemporaryDirectory(prefix=f"{path.name}-draft-", dir=path.parent) as folder:
            draft = Path(folder, path.name).absolute()
            draft.touch(0o600)
            yield str(draft)
            if Path(f"{draft}-wal").exists():  # Closing could not move it all into the file.
                raise StorageError(f"cannot finish {path}; is its disk full?")
            _require_unused(path)
            with _moved(warehouse_beside(draft), warehouse_beside(path)):
                _publish(draft, path)
        sync_folder(path.parent)
    except FileExistsError:
        raise _taken(path) from None
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _require_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise _taken(path)
    if (stale := Path(f"{path}-wal")).exists():
        raise AlreadyExists(f"{stale} is left from an earlier database, and would damage the copy")
    if os.path.lexists(folder := warehouse_beside(path)):
        raise _taken(folder)


@contextmanager
def _moved(draft: Path, folder: Path) -> Iterator[None]:
    """The files get their name before the database does, and lose it if that does not."""
    if not draft.exists():
        yield
        return
    draft.rename(folder)
    try:
        sync_folder(folder.parent)
        yield
    except BaseException:
        folder.rename(draft)
        raise


def _publish(draft: Path, path: Path) -> None:
    """Give the draft its name, or raise `FileExistsError`. A bare rename would replace a file."""
    try:
        os.link(draft, path)
    except OSError:  # The file system may have no hard links. Then claim the name first.
        path.touch(0o600, exist_ok=False)
        draft.replace(path)


def _taken(path: Path) -> AlreadyExists:
    return AlreadyExists(f"{path} exists, and was left as it is; name a new file")
