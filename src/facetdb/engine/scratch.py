"""A temporary file that is encrypted under a key which only this process's memory holds.

It is a SQLite file of numbered blocks, without a name or a journal. Like any file, it fails with
`OSError`.
"""

import errno
import io
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import apsw

from facetdb.engine.encryption import KEY_BYTES, SALT_BYTES, Key

_BLOCK_BYTES = 1 << 16
_SETUP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE blocks (number INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""

_in_sqlite = threading.RLock()
"""Held across a fork too, so that no child inherits a connection in the middle of a call."""


def encrypted_scratch() -> IO[bytes]:
    return io.BufferedRandom(_Blocks(), _BLOCK_BYTES)


class _Blocks(io.RawIOBase):
    def __init__(self) -> None:
        self._position = self._size = 0
        self._cleanup = ExitStack()
        descriptor, path = tempfile.mkstemp(prefix="facetdb-")
        os.close(descriptor)
        try:
            with _as_a_file():
                self._connection = apsw.Connection(path)
                self._cleanup.callback(self._connection.close, force=True)
                Key(os.urandom(KEY_BYTES)).cipher(os.urandom(SALT_BYTES)).apply(self._connection)
                self._connection.execute(_SETUP).fetchall()
        finally:
            try:
                os.unlink(path)
            except PermissionError:  # Windows keeps the name of an open file.
                opened = self._cleanup.pop_all()
                self._cleanup.callback(os.unlink, path)
                self._cleanup.push(opened)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position <= self._size:
            raise OSError(errno.EINVAL, "a scratch file has no holes")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        number, start = divmod(self._position, _BLOCK_BYTES)
        data = self._block(number)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def write(self, buffer: Any) -> int:
        number, start = divmod(self._position, _BLOCK_BYTES)
        data, block = buffer[: _BLOCK_BYTES - start], bytearray(self._block(number))
        block[start : start + len(data)] = data
        with _as_a_file():
            self._connection.execute("REPLACE INTO blocks VALUES (?, ?)", (number, bytes(block)))
        self._position += len(data)
        self._size = max(self._size, self._position)
        return len(data)

    def close(self) -> None:
        with _in_sqlite, suppress(apsw.Error, OSError):
            self._cleanup.close()
        super().close()

    def _block(self, number: int) -> bytes:
        with _as_a_file():
            found = self._connection.execute("SELECT data FROM blocks WHERE number = ?", (number,))
            return found.get or b""


@contextmanager
def _as_a_file() -> Iterator[None]:
    try:
        with _in_sqlite:
            yield
    except apsw.Error as error:
        number = errno.ENOSPC if isinstance(error, apsw.FullError) else errno.EIO
        raise OSError(number, str(error)) from error


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_sqlite.acquire,
        after_in_parent=_in_sqlite.release,
        after_in_child=_in_sqlite.release,
    )
