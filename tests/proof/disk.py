"""A disk under SQLite that can fail, fill up, and say what a power cut would leave of it."""

from collections import defaultdict
from pathlib import Path

import apsw

_SECTOR = 512


class Disk(apsw.VFS):
    """A context manager. Inside the block, every new connection goes through it."""

    def __init__(self, *, fail_at=None, lasting=False, room=None):
        super().__init__("faulty", "", makedefault=True)
        self.fail_at, self.lasting = fail_at, lasting
        """The number of the write or sync that fails, and whether all later ones do too."""
        self.room = room
        """By how many more bytes the files may grow."""
        self.forgets = None
        """A file whose next sync fails, and drops what was unsynced, as Linux may."""
        self.calls = 0
        self.trace = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unregister()

    def xOpen(self, name, flags):
        return _File(self, name, flags)

    def xDelete(self, name, sync):
        super().xDelete(name, sync)
        self.trace.append((Path(name).name, "delete", None))

    def count(self):
        self.calls += 1
        if self.calls == self.fail_at or (self.lasting and self.calls > self.fail_at):
            raise apsw.IOError("the disk failed")

    def after_power_cut(self, moment, draw):
        """Each file's bytes, had the power failed after so many events of the trace.

        What was synced is kept. Of the rest, any sectors may have been written, in any order.
        """
        synced, unsynced = self.synced(moment)
        share = draw.choice([0, 0.5, 0.95])
        for name, changes in unsynced.items():
            for offset, data in changes:
                if data is None and draw.random() < share:
                    _apply(synced[name], offset, None)
                for at in range(0, len(data or b""), _SECTOR):
                    if draw.random() < share:
                        _apply(synced[name], offset + at, data[at : at + _SECTOR])
        return synced

    def synced(self, moment):
        """Each file's bytes at its last sync, and its changes since."""
        synced, unsynced = defaultdict(bytearray), defaultdict(list)
        for name, event, detail in self.trace[:moment]:
            if event == "delete":
                synced.pop(name, None)
                unsynced.pop(name, None)
            elif event == "sync":
                for change in unsynced.pop(name, ()):
                    _apply(synced[name], *change)
            elif event in ("write", "truncate"):
                unsynced[name].append(detail)
        return synced, unsynced


def _apply(content, offset, data):
    content.extend(bytes(max(0, offset - len(content))))
    if data is None:
        del content[offset:]
    else:
        content[offset : offset + len(data)] = data


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(apsw.vfs_names()[1], name, flags)
        path = name.filename() if isinstance(name, apsw.URIFilename) else name
        self.disk, self.name = disk, Path(path or "temporary").name

    def xWrite(self, data, offset):
        self.disk.count()
        if self.disk.room is not None:
            growth = max(0, offset + len(data) - self.xFileSize())
            if growth > self.disk.room:
                raise apsw.FullError("the disk is full")
            self.disk.room -= growth
        super().xWrite(data, offset)
        self.disk.trace.append((self.name, "write", (offset, bytes(data))))

    def xTruncate(self, size):
        self.disk.count()
        super().xTruncate(size)
        self.disk.trace.append((self.name, "truncate", (size, None)))

    def xSync(self, flags):
        self.disk.count()
        if self.disk.forgets == self.name:
            self.disk.forgets = None
            kept = self.disk.synced(len(self.disk.trace))[0][self.name]
            super().xTruncate(0)
            for at in range(0, len(kept), _SECTOR):
                super().xWrite(bytes(kept[at : at + _SECTOR]), at)
            raise apsw.IOError("the disk failed")
        self.disk.trace.append((self.name, "sync", None))
