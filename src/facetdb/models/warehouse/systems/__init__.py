"""The file systems that a location can be on. Each has what `System` lists, and its own errors."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol


class Found(NamedTuple):
    size: int
    stamp: str
    """Changes when the file is replaced."""


class System(Protocol):
    """`FileNotFoundError` means that the system has answered, and has no such path."""

    def children(self, path: str) -> dict[str, Found | None]:
        """By name, with None for a folder. A file is its own one child, with an empty name."""

    def status(self, path: str) -> Found: ...

    def open(self, path: str) -> IO[bytes]: ...

    def create(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """With its folders. It is durable when the block ends, and may be partial if that fails."""

    def move(self, old: str, new: str) -> None:
        """With the folders that it needs."""

    def delete(self, path: str) -> None: ...

    def remove_folder(self, path: str) -> None:
        """Unless there is anything in it."""

    def sync(self, folder: str) -> None:
        """Make the names in it durable."""


def of(url: str) -> tuple[System, str]:
    """The system, and its path for an absolute location."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        from facetdb.models.warehouse.systems.local import Local

        return Local(), url
    if scheme == "s3":
        from facetdb.models.warehouse.systems.s3 import S3

        return S3(), rest
    from facetdb.models.warehouse.systems.webhdfs import WebHdfs

    host, _, path = rest.partition("/")
    return WebHdfs(host), f"/{path}"
