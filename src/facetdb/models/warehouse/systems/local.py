"""This machine's files. A link to a folder is not entered, so nothing is deleted through one."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from facetdb.core.store import sync_folder
from facetdb.models.warehouse.systems import Found


class Local:
    def children(self, path: str) -> dict[str, Found | None]:
        if stat.S_ISREG((own := os.stat(path)).st_mode):
            return {"": _found(own)}
        found: dict[str, Found | None] = {}
        with os.scandir(path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # It has just been renamed.
                    if entry.is_dir(follow_symlinks=False):
                        found[entry.name] = None
                    elif entry.is_file():
                        found[entry.name] = _found(entry.stat())
        return found

    def status(self, path: str) -> Found:
        return _found(os.stat(path))

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    @contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        self._make_folder(folder := os.path.dirname(path))
        with open(path, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        self.sync(folder)

    def move(self, old: str, new: str) -> None:
        os.stat(old)
        self._make_folder(os.path.dirname(new))
        os.replace(old, new)

    def delete(self, path: str) -> None:
        os.unlink(path)

    def remove_folder(self, path: str) -> None:
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.EBUSY):
                raise

    def sync(self, folder: str) -> None:
        sync_folder(folder)

    def _make_folder(self, path: str) -> None:
        if not os.path.exists(path):
            self._make_folder(parent := os.path.dirname(path))
            with suppress(FileExistsError):
                os.mkdir(path)
            self.sync(parent)


def _found(status: os.stat_result) -> Found:
    return Found(status.st_size, f"{status.st_size} {status.st_mtime_ns}")
