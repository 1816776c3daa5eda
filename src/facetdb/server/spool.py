"""A queue of bytes in a temporary file."""

import errno
import os
from typing import IO

_PIECE_BYTES = 1 << 18


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._taken = 0

    def add(self, data: bytes, limit: int) -> None:
        """Raises `OSError` if the disk is full, or more than `limit` bytes would be waiting."""
        if self._file.seek(0, os.SEEK_END) + len(data) - self._taken > limit:
            raise OSError(errno.EFBIG, f"it has sent more than {limit:,} bytes ahead")
        self._file.write(data)

    def take(self) -> bytes:
        """The next bytes. When there are none, the spool is closed."""
        self._file.seek(self._taken)
        data = self._file.read(_PIECE_BYTES)
        self._taken += len(data)
        if not data:
            self.close()
        return data

    def close(self) -> None:
        self._file.close()
