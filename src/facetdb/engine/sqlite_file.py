"""The SQLite file: its tables, how it is recognised and created, and one connection to it.

    kv(k, v)                        every key; v is NULL when the value is in `large`
    large(k, v)                     values too long to share a page with their neighbours
    log(number, stamp, time, entry) the change log

`kv` has no rowid, which saves a look-up and a page write. Such a table slows down severalfold
once its rows overflow their pages, hence `large`. The header's application id says that the file
is ours, and its user version is the format version. In an encrypted file both are sealed.
"""

import os
import random
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import apsw

from facetdb.engine import waiting
from facetdb.engine.contract import FORMAT_VERSION
from facetdb.engine.encryption import SALT_BYTES, Cipher
from facetdb.errors import FormatError, NotFound, StorageError, WrongKey

APPLICATION_ID = int.from_bytes(b"Fact")

INLINE_BYTES = 980
"""A key and value up to this size fit in a 4 KB page of `kv`, which holds 1,002 bytes a row.

An encrypted page holds 993.
"""

_SCHEMA = f"""
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE kv (k BLOB PRIMARY KEY, v BLOB) WITHOUT ROWID;
    CREATE TABLE large (k BLOB NOT NULL UNIQUE, v BLOB NOT NULL);
    CREATE TABLE log (
        number INTEGER PRIMARY KEY, stamp BLOB NOT NULL, time INTEGER NOT NULL, entry BLOB NOT NULL
    );
"""

_SETTINGS = """
    PRAGMA fullfsync = ON;
    PRAGMA checkpoint_fullfsync = ON;
    PRAGMA cache_size = -65536;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA trusted_schema = OFF;
    PRAGMA secure_delete = OFF;
"""

_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_PLAIN_MAGIC = b"SQLite format 3\0"
_ENCRYPTED_HEADER = re.compile(rb"(?s).{16}\x10\x00[\x01\x02]{2}\x20\x40\x20\x20")
"""Any salt, and pages of 4 KB that reserve 32 bytes for a nonce and a tag."""
_HEADER_BYTES = 24

_jitter = random.SystemRandom()


class Link:
    """One connection. Hold `lock` around every use, so that it can be closed from outside."""

    def __init__(
        self,
        path: Path,
        cipher: Cipher | None,
        *,
        durable: bool,
        patience: float,
        create: bool = False,
    ) -> None:
        flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
        self.lock = threading.RLock()
        self.patience = patience
        """Seconds to wait for another process's lock."""
        self.wal_pages = 0
        """The length of the WAL after this connection's last commit."""
        self.closed = self.keeps_wal = False
        self._give_up = 0.0
        self.connection = apsw.Connection(str(path), flags=flags)
        try:
            self.connection.set_busy_handler(self._wait)
            if cipher is None:  # This build's default would hold VACUUM's whole copy in memory.
                self.connection.execute("PRAGMA temp_store = FILE")
            else:
                cipher.apply(self.connection)
            # Having a hook also turns off SQLite's own checkpoints.
            self.connection.set_wal_hook(self._committed)
            self.cursor = self.connection.cursor()
            self._refuse_newer_format(path)
            self.cursor.execute(_SETTINGS).fetchall()
            self.cursor.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        except BaseException:
            self.connection.close(force=True)
            raise

    def close(self) -> None:
        with self.lock, suppress(apsw.Error):  # A last checkpoint that fails loses nothing.
            if self.keeps_wal and not self.closed:
                self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            self.closed = True
            self.connection.close(force=True)

    def _refuse_newer_format(self, path: Path) -> None:
        # A newer version may have left its header in the WAL, which closing would checkpoint.
        self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        _check_version(path, self.connection.pragma("user_version"))
        self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)

    def _wait(self, earlier_calls: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a writer beside a busy one.
        if not self.patience:
            return False
        if earlier_calls == 0:
            self._give_up = time.monotonic() + self.patience
        time.sleep(_jitter.uniform(0.0001, 0.001 if earlier_calls < 200 else 0.01))
        return time.monotonic() < self._give_up and waiting.may_go_on()

    def _committed(self, _connection: apsw.Connection, _database: str, pages: int) -> int:
        self.wal_pages = pages
        return apsw.SQLITE_OK


def salt_of(path: Path) -> bytes | None:
    """What would be the salt if the file is encrypted, or None if it has yet to be made."""
    return _header(path)[:SALT_BYTES] if path.is_file() and not _is_blank(path) else None


def first_link(
    path: Path, cipher: Cipher | None, *, create: bool, durable: bool, patience: float
) -> Link:
    """Connect to the database at `path`, making it if the file is missing or empty."""
    if path.is_dir():
        raise FormatError(f"{path} is a folder; a FacetDB database is one file")
    if path.exists():
        _refuse_foreign_file(path, cipher is not None)
    elif not create:
        raise NotFound(f"there is no database at {path}")
    elif not path.parent.is_dir():
        raise StorageError(f"cannot create {path}: the folder {path.parent} does not exist")
    try:
        link = Link(path, cipher, durable=durable, patience=patience, create=create)
        try:
            if link.connection.pragma("application_id") != APPLICATION_ID:
                _create_tables(link, path)
            _enter_wal_mode(link, path)
        except BaseException:
            link.close()
            raise
    except apsw.NotADBError:
        _refuse_foreign_file(path, cipher is not None)  # Another process may have just made it.
        if cipher is None:
            raise
        raise WrongKey(
            f"the key does not open {path}: it is the wrong key, or the file's first page is "
            "damaged. The file was not changed."
        ) from None
    return link


def _refuse_foreign_file(path: Path, keyed: bool) -> None:
    """Judge a file by its header, without locking, recovering or creating anything.

    SQLite does the reading: closing a file object of our own would release the POSIX locks that
    other connections in this process hold on the same file.
    """
    if _is_blank(path):
        return
    header = _header(path)
    if not header.startswith(_PLAIN_MAGIC) and _ENCRYPTED_HEADER.match(header):
        if keyed:  # Only a real connection can judge the key: the first page may be in the WAL.
            return
        raise WrongKey(
            f"{path} is encrypted, and no key was given. The file was not changed; pass key=, or "
            "for a command set FACETDB_KEY or --key-file."
        )
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{path.as_uri()}?immutable=1", flags=flags)
    try:
        # Accept a header that counts more pages than the file has: a checkpoint may be running.
        connection.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)
        owner, version = connection.pragma("application_id"), connection.pragma("user_version")
    except apsw.NotADBError:
        owner = version = 0
    finally:
        connection.close()
    if owner != APPLICATION_ID:
        raise _foreign(path)
    _check_version(path, version)
    if keyed:
        raise WrongKey(
            f"{path} is not encrypted, but a key was given. The file was not changed; open it "
            "without one, and to encrypt it, copy it with a new key."
        )


def _header(path: Path) -> bytes:
    """Told that it is a database, SQLite keeps the file open for as long as others lock it."""
    file = apsw.VFSFile("", str(path), [apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READONLY, 0])
    try:
        return file.xRead(_HEADER_BYTES, 0) if file.xFileSize() >= _HEADER_BYTES else b""
    finally:
        file.xClose()


def _is_blank(path: Path) -> bool:
    return path.stat().st_size == 0 or _is_half_made(path)


def _is_half_made(path: Path) -> bool:
    """Whether a crash left a journal that will roll the file back to no pages at all."""
    try:
        with open(f"{path}-journal", "rb") as journal:
            header = journal.read(20)
    except FileNotFoundError:
        return False
    return header[:8] == _JOURNAL_MAGIC and header[16:] == bytes(4)


def _create_tables(link: Link, path: Path) -> None:
    """Runs before WAL mode, so that the header which identifies the file is in the file itself."""
    link.cursor.execute("BEGIN IMMEDIATE")
    if link.connection.pragma("application_id") != APPLICATION_ID:  # Another process may have won.
        if link.cursor.execute("SELECT count(*) FROM sqlite_schema").get:
            raise _foreign(path)
        link.cursor.execute(_SCHEMA).fetchall()
        link.cursor.execute("INSERT INTO log VALUES (1, ?, 0, x'')", (os.urandom(8),))
    link.cursor.execute("COMMIT")


def _enter_wal_mode(link: Link, path: Path) -> None:
    give_up = time.monotonic() + link.patience
    while True:
        try:
            mode = link.connection.pragma("journal_mode", "wal")
            break
        except apsw.BusyError:  # SQLite skips the busy handler when two processes switch at once.
            if time.monotonic() > give_up:
                raise
            time.sleep(_jitter.uniform(0.001, 0.01))
    if mode != "wal":
        raise StorageError(f"the file system under {path} cannot share a write-ahead log")


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise FormatError(
            f"{path} has format {version}, and this FacetDB reads formats up to {FORMAT_VERSION}. "
            "The file was not changed; upgrade FacetDB to open it."
        )


def _foreign(path: Path) -> FormatError:
    return FormatError(f"{path} is not a FacetDB database. The file was not changed.")
