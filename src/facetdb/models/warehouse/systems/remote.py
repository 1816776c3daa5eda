"""What the systems behind `fsspec` share."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from facetdb.models.warehouse.systems import Found

PART_BYTES = 16 << 20


class Remote:
    def __init__(self, files: Any) -> None:
        self._files = files

    def children(self, path: str) -> dict[str, Found | None]:
        """`fsspec`'s own walk passes over a folder that it cannot read, which would lose rows."""
        found: dict[str, Found | None] = {}
        for each in self._files.ls(path, detail=True):
            name = each["name"].removeprefix(path).strip("/")
            if each["type"] != "directory" and (name or each["size"]):
                found[name] = _found(each)
            elif name:
                found[name] = None
        return found

    def status(self, path: str) -> Found:
        return _found(self._files.info(path))

    def open(self, path: str) -> IO[bytes]:
        stream: IO[bytes] = self._files.open(path, block_size=1 << 20)
        return stream

    @contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        """It waits on the disk until it is complete, as each open upload would hold a part."""
        with tempfile.TemporaryFile() as waiting:
            yield waiting
            waiting.seek(0)
            with self._files.open(path, "wb", block_size=PART_BYTES) as upload:
                shutil.copyfileobj(waiting, upload, PART_BYTES)

    def delete(self, path: str) -> None:
        self._files.rm_file(path)

    def sync(self, folder: str) -> None:
        """The server's answer to each change has said so."""


def _found(details: dict[str, Any]) -> Found:
    changed = details.get("ETag") or details.get("modificationTime")
    return Found(details["size"], f"{details['size']} {changed}")
