"""A folder that mongodump wrote, or the folder of one database within it, as a source.

DATABASE/NAME.bson            the documents, end to end
DATABASE/NAME.metadata.json   options and indexes, in Extended JSON

Either may be gzipped. A view has only the second, and a name is escaped as in a URL.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

from bson import json_util
from bson.codec_options import DatetimeConversion
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument

from facetdb.errors import BadFile
from facetdb.models.documents.values.codec import MAX_BYTES
from facetdb.transfer.moving import documents
from facetdb.transfer.moving.documents import Found
from facetdb.transfer.moving.move import NOTHING, Move

_NAME = re.compile(r"(?!\._)(.+?)\.(bson|metadata\.json)(?:\.gz)?", re.DOTALL)
"""macOS puts a file that begins with ._ beside each one that it copies."""
_JSON = json_util.JSONOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_LARGEST = MAX_BYTES + (16 << 10)


def copy(move: Move, path: str) -> None:
    move.source, root = path, Path(path)
    with _reading(root):
        folders = {each.name: _files(each) for each in sorted(root.iterdir()) if each.is_dir()}
        loose = _files(root)
    if not any(folders.values()):
        folders, loose = {root.resolve().name: loose}, {}
    if not any(folders.values()):
        raise BadFile(f"{path} is a folder, but has none of the .bson files that mongodump writes")
    for name in loose:
        reason = "dump again once writers have stopped" if name == "oplog" else "it has no database"
        move.leave(f"{name}.bson", reason, is_data=True)
    every = [
        found
        for database, named in folders.items()
        for name, files in named.items()
        if (found := _collection(move, database, name, files)) is not None
    ]
    documents.load(move, every)


def _files(folder: Path) -> dict[str, dict[str, Path]]:
    named: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.iterdir()):
        if (found := _NAME.fullmatch(file.name)) and file.is_file():
            other = named.setdefault(unquote(found[1]), {}).setdefault(found[2], file)
            if other != file:
                raise BadFile(f"{other} and {file} are of two dumps. {NOTHING}; remove one.")
    return named


def _collection(move: Move, database: str, name: str, files: dict[str, Path]) -> Found | None:
    data, described = files.get("bson"), files.get("metadata.json")
    name, options, indexes = _metadata(described, name) if described else (name, {}, [])
    if not documents.is_carried(move, database, name):
        return None
    if "timeseries" in options:
        reason = "a dump has only its compressed buckets; copy it from a running server"
        move.leave(f"the time series {database}.{name}", reason, is_data=True)
        return None
    if data is None and "viewOn" not in options:
        raise BadFile(f"{described} has no .bson file beside it. {NOTHING}; dump it again.")
    if described is None:
        move.leave(f"any options and indexes of {database}.{name}", "it has no .metadata.json")
    return Found(database, name, options, indexes, partial(_documents, cast(Path, data)), 0, None)


def _metadata(path: Path, name: str) -> tuple[str, dict[str, Any], list[dict[str, Any]]]:
    with _reading(path), _open(path) as file:
        match json_util.loads(file.read(), json_options=_JSON):
            case dict(whole):
                parts = whole.get("collectionName", name), whole.get("options") or {}
                match *parts, whole.get("indexes") or []:
                    case str(name), dict(options), list(indexes) if all(map(_is_index, indexes)):
                        return name, options, indexes
        raise ValueError("it is not what mongodump writes")


def _is_index(given: Any) -> bool:
    return isinstance(given, dict) and "name" in given


def _documents(path: Path) -> Iterator[RawBSONDocument]:
    with _reading(path), _open(path) as file:
        while head := file.read(4):
            size = int.from_bytes(head, "little")
            raw = head + file.read(size - 4) if 5 <= size <= _LARGEST else b""
            if not raw or len(raw) != size or raw[-1]:
                raise ValueError("it is cut short, or is not BSON")
            yield RawBSONDocument(raw)


def _open(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if path.suffix == ".gz" else path.open("rb")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, ValueError, TypeError, RecursionError, BSONError) as e:
        raise BadFile(f"cannot read {path}: {getattr(e, 'strerror', 0) or e}. {NOTHING}.") from None
