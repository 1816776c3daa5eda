"""HDFS, through the name node's HTTP port.

`fsspec`'s client waits for ever, takes a data node's error for the file's bytes, and does not
notice a rename that fails. Those parts are replaced here.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import partial
from typing import IO, Any
from urllib.parse import urlsplit

from fsspec.implementations.webhdfs import WebHDFile, WebHDFS
from requests import RequestException

from facetdb.models.warehouse.systems.remote import Remote

PORT = 9870
CONNECT_SECONDS, ANSWER_SECONDS = 5, 60
RETRY_SECONDS = 10
"""For this long after a read has failed, the name node is asked for another data node."""


class _Files(WebHDFS):  # type: ignore[misc]
    def _connect(self) -> None:
        super()._connect()
        limits = CONNECT_SECONDS, ANSWER_SECONDS
        self.session.request = partial(self.session.request, timeout=limits)


class _Reader(WebHDFile):  # type: ignore[misc]
    def _fetch_range(self, start: int, end: int) -> bytes:
        """For ten minutes or so, the name node goes on sending readers to a dead data node."""
        size, deadline = min(end, self.size) - start, None
        failed: dict[str, float] = {}
        while size > 0:
            sent = self.fs._call("OPEN", path=self.path, offset=start, length=size, redirect=False)
            location = sent.headers.get("Location")
            if (node := urlsplit(location or "").netloc) not in failed or failed[
                node
            ] < time.monotonic():
                with suppress(RequestException):
                    got = self.fs.session.get(self.fs._apply_proxy(location)) if location else sent
                    if got.ok and len(got.content) == size:
                        return bytes(got.content)
                failed[node] = time.monotonic() + RETRY_SECONDS / 3
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if time.monotonic() > deadline:
                raise OSError(f"no data node gave its bytes; tried {', '.join(sorted(failed))}")
            time.sleep(0.02)
        return b""


class WebHdfs(Remote):
    def __init__(self, host: str) -> None:
        named = urlsplit(f"//{host}")
        user = named.username or os.environ.get("HADOOP_USER_NAME")
        options: dict[str, Any] = {"user": user} if user else {}
        super().__init__(_Files(named.hostname, named.port or PORT, **options))

    def open(self, path: str) -> IO[bytes]:
        return _Reader(self._files, path, block_size=1 << 20, tempdir="", autocommit=True)

    def move(self, old: str, new: str) -> None:
        self._files.info(old)
        self._files.mkdir(new.rpartition("/")[0] or "/")
        if not self._files._call("RENAME", "put", old, destination=new).json()["boolean"]:
            self._files.info(old)
            raise OSError("the name node refused to rename it")

    def remove_folder(self, path: str) -> None:
        if self._files.info(path)["type"] == "directory" and not self._files.ls(path):
            self._files.rm(path)
