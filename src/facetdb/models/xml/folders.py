"""The files that the owner lets a program use. Saxon opens none, and gets each as a data: URI."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from facetdb.core.access import OWNER
from facetdb.core.security import trail
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.models.xml import parsing

PathLike = str | os.PathLike[str]


class Place(NamedTuple):
    """Where a module is, and what it may read."""

    store: Store
    folder: Path | None
    files: tuple[Path, ...] = ()
    """The modules that led to it, and last its own. One given as text is at the folder's top."""

    def find(self, href: str) -> Place | None:
        """The file at a URI, if it is within the folder once links are followed."""
        if self.folder is None:
            return None
        base = self.files[-1].as_uri() if self.files else f"{self.folder.as_uri()}/"
        try:
            uri = urlsplit(urljoin(base, href))
            path = Path(os.path.realpath(unquote(uri.path, errors="surrogateescape")))
        except ValueError:
            return None
        is_ours = uri[:2] == ("file", "") and path.is_relative_to(self.folder)
        return (
            self._replace(files=(*self.files, path)) if is_ours and os.path.isfile(path) else None
        )

    def module(self, href: str) -> Place:
        if self.folder is None:
            raise Unsupported(
                f"{href} cannot be read; the owner allows a folder with folder=, or with --folder"
            )
        if (found := self.find(href)) is None:
            within = f", which {self.files[-1].name} names," if self.files else ""
            raise QueryError(f"{href}{within} is no file within the folder {self.folder}")
        if found.files[-1] in self.files:
            raise QueryError(f"{found.files[-1]} includes or imports itself")
        return found

    def read(self) -> bytes:
        if self.store.is_own(path := self.files[-1]):  # To close it would give up SQLite's locks.
            raise InvalidArgument(f"{path} is part of the database itself")
        try:
            with path.open("rb") as file:
                data = file.read(parsing.MAX_BYTES + 1)
        except OSError as error:
            raise InvalidArgument(f"cannot read {path}: {error.strerror}") from None
        if len(data) > parsing.MAX_BYTES:
            raise InvalidArgument(f"{path} has more than {parsing.MAX_BYTES >> 20} MB")
        return data

    def uri(self, content: str | bytes) -> str:
        """It holds the file's path, so that errors can name it, and equal files stay distinct."""
        name = quote(os.fsencode(self.files[-1]) if self.files else b"the stylesheet", "")
        return data_uri(name, content)


def data_uri(name: str, content: str | bytes) -> str:
    """Saxon's errors name a module by what follows the last slash, so its text has none."""
    if isinstance(content, str):
        return f"data:text/plain;name={name};charset=utf-8,{quote(content, '')}"
    return f"data:text/plain;name={name};base64,{base64.b64encode(content).decode()}"


def place(txn: Transaction, folder: PathLike | None, file: PathLike | None) -> Place:
    """Of a program, which may be in a `file`."""
    if (folder is not None or file is not None) and txn.principal.user != OWNER.user:
        raise trail.refusal(txn, "permission denied to read files: only the owner may")
    if folder is not None and not (isinstance(folder, str | os.PathLike) and os.path.isdir(folder)):
        raise InvalidArgument(f"there is no folder {folder}")
    root = None if folder is None else Path(os.path.realpath(folder))
    return Place(txn.store, root, () if file is None else (Path(os.path.abspath(file)),))
