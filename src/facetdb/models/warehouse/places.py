"""Locations, and the few things that are done to the files there, through `fsspec`.

A location is a URL, an absolute path, or a path within the database's own warehouse folder, which
so can be moved with it. It never ends in a slash. As in Hadoop, a name that begins with a dot or an
underscore is *hidden*: it is no part of any table.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

from facetdb.core.store import Store
from facetdb.errors import Error, InvalidArgument, StorageError, Unsupported

_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "hdfs": "hdfs", "webhdfs": "webhdfs"}
_EXTRAS = {"s3": "s3", "webhdfs": "hdfs"}
_UPLOAD_BYTES = 8 << 20


class Found(NamedTuple):
    size: int
    stamp: str
    """Changes when the file is replaced."""


def canonical(store: Store, written: str) -> str:
    """The location that a user means. A relative path starts from the working directory."""
    scheme, separator, rest = written.partition("://")
    if not written or "\0" in written:
        raise InvalidArgument(f"{written!r} is not a location")
    if separator and scheme.lower() != "file":
        return _remote(scheme.lower(), rest)
    path = Path(os.path.realpath(rest if separator else written.removeprefix("file:")))
    home, cache = store.warehouse_folder, store.cache_folder
    if home is not None and path.is_relative_to(home) and path != home:
        return path.relative_to(home).as_posix()
    if store.is_own(path) or path == home or cache.is_relative_to(path):
        raise InvalidArgument(
            f"{written} holds the database itself, or is part of it; name a folder of its own"
        )
    return path.as_posix()


def url(store: Store, location: str) -> str:
    """What other programs call it."""
    if not is_in_warehouse(location):
        return location
    if store.warehouse_folder is None:
        raise StorageError(f"{location} is in a warehouse folder, and this database has none")
    return f"{store.warehouse_folder.as_posix()}/{location}"


def is_local(location: str) -> bool:
    return "://" not in location


def is_in_warehouse(location: str) -> bool:
    return is_local(location) and not os.path.isabs(location)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def is_within(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder + "/")


def listing(store: Store, folder: str, *, hidden: bool = False) -> dict[str, Found]:
    """The files beneath a folder, or the file that it is. There are none if it is missing."""
    found: dict[str, Found] = {}
    for location, details in _children(store, folder):
        if location != folder and not hidden and is_hidden(location.rpartition("/")[2]):
            continue
        if details["type"] != "directory":
            found[location] = _found(details)
        elif location != folder and not details.get("islink"):
            found |= listing(store, location, hidden=hidden)
    return found


def names_in(store: Store, folder: str) -> list[str]:
    return [location.rpartition("/")[2] for location, _ in _children(store, folder)]


def status(store: Store, location: str) -> Found | None:
    with suppress(FileNotFoundError), _at(store, location, "read") as (system, path):
        return _found(system.info(path))
    return None


@contextmanager
def reading(store: Store, locations: Iterable[str]) -> Iterator[IO[bytes]]:
    """The first of these that exists. Raises `FileNotFoundError` if none does."""
    for location in locations:
        with _at(store, location, "read") as (system, path):
            try:
                stream = open(path, "rb") if is_local(location) else system.open(path)  # noqa: SIM115
            except FileNotFoundError:
                continue
            with stream:
                yield stream
            return
    raise FileNotFoundError


@contextmanager
def writing(store: Store, location: str) -> Iterator[IO[bytes]]:
    """A new file, which is durable when the block ends."""
    with _at(store, location, "write") as (system, path):
        if not is_local(location):
            with system.open(path, "wb", block_size=_UPLOAD_BYTES) as stream:
                yield stream
            return
        _make_folder(store, location.rpartition("/")[0])
        with open(path, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        sync(store, location.rpartition("/")[0])


def move(store: Store, old: str, new: str) -> None:
    """Raises `FileNotFoundError` if there is nothing to move. See `sync`."""
    with _at(store, old, "move") as (system, source), _at(store, new, "write") as (_, target):
        if is_local(old):
            os.stat(source)
            _make_folder(store, new.rpartition("/")[0])
            os.replace(source, target)
            return
        system.info(source)
        if not new.startswith("s3:"):  # Which has no folders, and would make a bucket.
            system.makedirs(target.rpartition("/")[0], exist_ok=True)
        system.mv(source, target)


def delete(store: Store, location: str) -> None:
    with suppress(FileNotFoundError), _at(store, location, "delete") as (system, path):
        system.rm_file(path)


def prune(store: Store, folder: str) -> None:
    """Remove a folder if it holds no file, and likewise each one in it."""
    for location, details in _children(store, folder):
        if details["type"] == "directory" and location != folder and not details.get("islink"):
            prune(store, location)
    if not folder.startswith("s3:") and not _children(store, folder):
        with suppress(FileNotFoundError), _at(store, folder, "delete") as (system, path):
            system.rmdir(path) if is_local(folder) else system.rm(path)


def sync(store: Store, folder: str) -> None:
    """Make the names in a folder durable."""
    if is_local(folder) and os.name == "posix":
        with suppress(FileNotFoundError), _at(store, folder, "write") as (_, path):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _remote(scheme: str, rest: str) -> str:
    if scheme not in _SCHEMES:
        known = "a path, s3://, hdfs:// or webhdfs://"
        raise Unsupported(f"{scheme}:// is not supported; a location is {known}")
    host, *steps = rest.split("/")
    if urlsplit(f"//{host}").password is not None:
        raise InvalidArgument("a location is listed in the catalog, so it cannot hold a password")
    if not host or {".", ".."} & set(steps):
        raise InvalidArgument(f"a {scheme}:// location has a host or a bucket, and no . or ..")
    return "/".join([f"{_SCHEMES[scheme]}://{host}", *filter(None, steps)])


def _make_folder(store: Store, folder: str) -> None:
    path = Path(url(store, folder))
    if is_in_warehouse(folder) and store.warehouse_folder is not None:
        store.warehouse_folder.mkdir(mode=0o700, exist_ok=True)
    made = [each for each in (path, *path.parents) if not each.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for each in made:
        sync(store, each.parent.as_posix())


def _children(store: Store, folder: str) -> list[tuple[str, dict[str, Any]]]:
    """`fsspec`'s own walk passes over a folder that it cannot read, which would lose rows."""
    with suppress(FileNotFoundError), _at(store, folder, "list") as (system, path):
        base = path.rstrip("/")
        listed = system.ls(path, detail=True)
        return [(folder + each["name"].rstrip("/")[len(base) :], each) for each in listed]
    return []


def _found(details: dict[str, Any]) -> Found:
    changed = (details.get(name) for name in ("ETag", "modificationTime", "mtime"))
    return Found(details["size"], f"{details['size']} {next(filter(None, changed), '')}")


@contextmanager
def _at(store: Store, location: str, verb: str) -> Iterator[tuple[Any, str]]:
    """A file system and a path. Each one has errors of its own, which become ours."""
    from fsspec.core import url_to_fs
    from fsspec.implementations.local import LocalFileSystem

    whole = url(store, location)
    try:
        if is_local(whole):
            yield LocalFileSystem(), whole
        else:
            yield url_to_fs(whole, use_listings_cache=False)
    except (Error, FileNotFoundError, MemoryError):
        raise
    except ImportError as error:
        extra = _EXTRAS.get(whole.partition(":")[0])
        raise Unsupported(f"{whole} needs the extra facetdb[{extra}]" if extra else error) from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"cannot {verb} {whole}: {cause}") from error
