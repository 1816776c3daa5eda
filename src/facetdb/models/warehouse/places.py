"""Locations, and the few things that are done to the files there.

A location is a URL, an absolute path, or a path within the database's own warehouse folder, which
so can be moved with it. It never ends in a slash. As in Hadoop, a name that begins with a dot or an
underscore is *hidden*: it is no part of any table. As in Spark, `_column=value` is not.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Error, InvalidArgument, StorageError, Unsupported
from facetdb.models.warehouse import discretion, systems
from facetdb.models.warehouse.systems import Found as Found

_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "webhdfs": "webhdfs"}
_EXTRAS = {"s3": "s3", "webhdfs": "hdfs"}
_HOST = re.compile(r"([\w.-]+@)?[\w.-]+(:\d{1,5})?", re.ASCII)
_QUERY = re.compile(r"\?\S*")


class FileFailure(StorageError):
    """A file system did not do what it was asked."""

    unnamed = ""
    """The message without the path."""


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
        raise StorageError("a table is in a warehouse folder, and this database has none")
    return f"{store.warehouse_folder.as_posix()}/{location}"


def named(txn: Transaction, location: str) -> str:
    """What a message calls it."""
    return url(txn.store, location) if discretion.shows_paths(txn) else discretion.UNNAMED


@contextmanager
def naming(shows_paths: bool) -> Iterator[None]:
    """Unless it `shows_paths`, a failure of a file system within does not say where it was."""
    try:
        yield
    except FileFailure as failure:
        if shows_paths:
            raise
        raise StorageError(failure.unnamed) from None


def is_local(location: str) -> bool:
    return "://" not in location


def is_in_warehouse(location: str) -> bool:
    return is_local(location) and not os.path.isabs(location)


def is_own(store: Store, location: str) -> bool:
    """Whether it is part of the database itself, or leads into its warehouse folder from outside.

    `canonical` gives no such location, but a pattern may match one.
    """
    if not os.path.isabs(location):
        return False
    home = store.warehouse_folder
    return store.is_own(location) or (home is not None and Path(location).is_relative_to(home))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def is_within(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder + "/")


def overlap(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def server_of(location: str) -> str:
    """Empty for this machine."""
    return "" if is_local(location) else "/".join(location.split("/")[:3])


def listing(store: Store, folder: str, *, hidden: bool = False) -> dict[str, Found]:
    """The files beneath a folder, or the file that it is. There are none if it is missing."""
    files: dict[str, Found] = {}
    for name, found in _children(store, folder).items():
        location = f"{folder}/{name}" if name else folder
        if hidden or not is_hidden(name):
            files |= listing(store, location, hidden=hidden) if found is None else {location: found}
    return files


def names_in(store: Store, folder: str) -> list[str]:
    return list(filter(None, _children(store, folder)))


def status(store: Store, location: str) -> Found | None:
    with suppress(FileNotFoundError), _at(store, location, "read") as (system, path):
        return system.status(path)
    return None


@contextmanager
def reading(store: Store, locations: Iterable[str]) -> Iterator[IO[bytes]]:
    """The first of these that exists. Raises `FileNotFoundError` if none does."""
    for location in locations:
        with _at(store, location, "read") as (system, path):
            try:
                stream = system.open(path)
            except FileNotFoundError:
                continue
            with stream:
                yield stream
            return
    raise FileNotFoundError


@contextmanager
def writing(store: Store, location: str) -> Iterator[IO[bytes]]:
    """A new file, which is durable when the block ends."""
    try:
        with _at(store, location, "write") as (system, path):
            home = store.warehouse_folder
            if is_in_warehouse(location) and home is not None and not home.exists():
                home.mkdir(mode=0o700, exist_ok=True)
                system.sync(str(home.parent))
            with system.create(path) as stream:
                yield stream
    except FileNotFoundError as error:
        raise _failure("write", url(store, location), error) from error


def move(store: Store, old: str, new: str) -> None:
    """Within one system. Raises `FileNotFoundError` if there is nothing to move. See `sync`."""
    with _at(store, new, "write") as (_, target), _at(store, old, "move") as (system, source):
        try:
            system.move(source, target)
        except FileNotFoundError:  # Perhaps only the new folder, which another has just pruned.
            system.move(source, target)


def delete(store: Store, location: str) -> None:
    with suppress(FileNotFoundError), _at(store, location, "delete") as (system, path):
        system.delete(path)


def prune(store: Store, folder: str) -> None:
    """Remove a folder if it holds no file, and likewise each one in it."""
    for name, found in _children(store, folder).items():
        if found is None:
            prune(store, f"{folder}/{name}")
    with suppress(FileNotFoundError), _at(store, folder, "delete") as (system, path):
        system.remove_folder(path)


def sync(store: Store, folder: str) -> None:
    """Make the names in a folder durable."""
    with suppress(FileNotFoundError), _at(store, folder, "write") as (system, path):
        system.sync(path)


def _remote(scheme: str, rest: str) -> str:
    if scheme == "hdfs":
        raise Unsupported(
            "hdfs:// takes Hadoop's native client, which FacetDB does not use; name the name "
            "node's HTTP port instead, as in webhdfs://HOST:9870/PATH"
        )
    if scheme not in _SCHEMES:
        raise Unsupported(
            f"{scheme}:// is not supported; a location is a path, s3:// or webhdfs://"
        )
    host, *steps = rest.split("/")
    if ":" in host.rpartition("@")[0]:
        raise InvalidArgument("a location is listed in the catalog, so it cannot hold a password")
    if not _HOST.fullmatch(host) or {".", ".."} & set(steps):
        raise InvalidArgument(f"a {scheme}:// location has a host or a bucket, and no . or ..")
    return "/".join([f"{_SCHEMES[scheme]}://{host}", *filter(None, steps)])


def _children(store: Store, folder: str) -> dict[str, Found | None]:
    with suppress(FileNotFoundError), _at(store, folder, "list") as (system, path):
        return system.children(path)
    return {}


@contextmanager
def _at(store: Store, location: str, verb: str) -> Iterator[tuple[systems.System, str]]:
    """A file system and a path. Each one has errors of its own, which become ours."""
    whole = url(store, location)
    try:
        yield systems.of(whole)
    except (Error, FileNotFoundError, MemoryError):
        raise
    except ImportError as error:
        extra = _EXTRAS.get(scheme := whole.partition(":")[0])
        said = f"{scheme}:// needs the extra facetdb[{extra}]"
        raise Unsupported(said if extra else error) from None
    except Exception as error:
        raise _failure(verb, whole, error) from error


def _failure(verb: str, whole: str, error: BaseException) -> StorageError:
    """An HTTP client's own message quotes the request, which may hold a token."""
    first: BaseException | None = error
    while first is not None and not getattr(first, "strerror", None):
        first = first.__cause__ or first.__context__
    cause = _QUERY.sub("", str(getattr(first, "strerror", None) or error)).partition("\n")[0]
    failure = FileFailure(f"cannot {verb} {whole}: {cause}")
    # Only the operating system's words are sure to name nothing.
    plain = cause if first is not None and is_local(whole) else "the owner is shown why"
    failure.unnamed = f"cannot {verb} {discretion.UNNAMED}: {plain}"
    return failure
