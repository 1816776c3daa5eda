"""Files: their formats, opening them, and speaking of their contents in messages."""

import codecs
import errno
import gzip
import io
import os
import shlex
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from facetdb.core.store import Store
from facetdb.errors import BadFile, Error, InvalidArgument, Unsupported

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"

Progress = Callable[[str, int, float | None], None]
"""Called with what is being done, the records so far, and the share done if that is known."""

NATIVE_FORMATS = ("bson", "cql", "neo4j", "psql", "resp")
"""Those that are written for other systems' tools, and not read."""
FORMATS = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "ejson": "ejson",
    "parquet": "parquet",
    "pq": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    **dict.fromkeys(("ttl", "turtle"), "turtle"),
    **dict.fromkeys(("nt", "ntriples"), "ntriples"),
    **dict.fromkeys(("nq", "nquads"), "nquads"),
    "trig": "trig",
    **dict.fromkeys(("rdf", "rdfs", "owl", "rdfxml"), "rdfxml"),
    "jsonld": "jsonld",
    "xml": "xml",
    **{name: name for name in NATIVE_FORMATS},
}
"""The format that each extension, or word after --format, stands for."""
XML = "xml"
BINARY = {"parquet", "xlsx"}
RDF_FORMATS = {"turtle", "ntriples", "nquads", "trig", "rdfxml", "jsonld"}

_SHOWN = 60
_READ_BYTES = 1 << 16
_UNDECODABLE = "\ud800"
codecs.register_error("facetdb.mark", lambda error: (_UNDECODABLE, error.end))


class Format(NamedTuple):
    name: str
    gzipped: bool


def format_of(path: PathLike, given: str | None) -> Format:
    name = Path(path).name.lower()
    spelled = name if given is None else f".{given.lower()}"
    _, dot, word = spelled.removesuffix(".gz").rpartition(".")
    if not dot or word not in FORMATS:
        cause = f"{given!r} is not a format"
        if given is None:
            cause = f"the format of {os.fspath(path)} cannot be told from its name"
        known = ", ".join(dict.fromkeys(FORMATS.values()))
        raise InvalidArgument(f"{cause}; pass --format with one of {known}")
    found = Format(FORMATS[word], name.endswith(".gz") or spelled.endswith(".gz"))
    if found.gzipped and found.name in BINARY:
        raise InvalidArgument(f"{found.name} files compress themselves; gzip is for text formats")
    return found


def is_xml(paths: Sequence[PathLike], kind: str | None, given_format: str | None) -> bool:
    """Whether an import is of XML documents, as that of a folder is unless it says otherwise."""
    if kind == XML or given_format is not None:
        return kind == XML or format_of("", given_format).name == XML
    return any(has_xml_name(path) or (kind is None and os.path.isdir(path)) for path in paths)


def has_xml_name(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".xml", ".xml.gz"))


def check_input(path: PathLike, given: str | None) -> Format:
    """The format of a file to import, which must be there."""
    if os.fspath(path) != STANDARD_STREAM:
        name = os.fspath(path)
        if not os.path.exists(path):
            raise refusal(f"there is no file {name}")
        if os.path.isdir(path):
            raise refusal(f"{name} is a folder; name the files in it")
        if not os.access(path, os.R_OK):
            raise refusal(f"you have no permission to read {name}")
    found = format_of(path, given)
    if found.name in NATIVE_FORMATS:
        hint = "; give its folder to facetdb copy" * (found.name == "bson")
        raise refusal(f"import does not read {found.name} files{hint}", Unsupported)
    return found


class _Reader(io.RawIOBase):
    """Reads a file that others read too, from a position of its own."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(min(self._position, self._size))
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class InputFile:
    """A file that can be read more than once. A pipe is first copied to a temporary file."""

    def __init__(
        self, path: PathLike, given_format: str | None, store: Store, cleanup: ExitStack
    ) -> None:
        self.format = check_input(path, given_format)
        piped = os.fspath(path) == STANDARD_STREAM
        self.name = "standard input" if piped else os.fspath(path)
        self.unit = {"xlsx": "row", "parquet": "record"}.get(self.format.name, "line")
        self.path = Path(path)
        self._raw: IO[bytes] | None = None
        self._copy: IO[bytes] | None = None
        with self.explaining():
            if piped or not self.path.is_file():
                source = sys.stdin.buffer if piped else cleanup.enter_context(self.path.open("rb"))
                self._copy = cleanup.enter_context(store.scratch_file())
                shutil.copyfileobj(source, self._copy)
            self._size = self._copy.seek(0, os.SEEK_END) if self._copy else self.path.stat().st_size

    def open(self) -> IO[bytes]:
        if self._copy is None:
            return self.path.open("rb")
        return io.BufferedReader(_Reader(self._copy, self._size), _READ_BYTES)

    @property
    def share_read(self) -> float:
        """How far the stream that `text` or `data` last opened has come."""
        if self._raw is None or self._raw.closed or not self._size:
            return 1.0
        return self._raw.tell() / self._size

    def place(self, line: int | None) -> str:
        return f"{self.name}, {self.unit} {line}" if line else self.name

    def fault(self, line: int | None, message: str) -> Error:
        return refusal(f"{self.place(line)}: {message}")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Report the failures of the disk and of gzip as this file's."""
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.fault(None, f"it is not a whole gzip file ({error})") from None
        except OSError as error:
            raise self.fault(None, f"it cannot be read ({error.strerror or error})") from None

    @contextmanager
    def data(self) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed."""
        with self.explaining(), self.open() as self._raw:
            data: Any = gzip.GzipFile(fileobj=self._raw) if self.format.gzipped else self._raw
            yield data

    @contextmanager
    def text(self, encoding: str, newline: str | None) -> Iterator[IO[str]]:
        """The file's text, after any byte order mark."""
        with self.explaining():
            try:
                with self._decoded(encoding, newline, "strict") as stream:
                    if stream.read(1) != "\ufeff":
                        stream.seek(0)
                    yield stream
            except UnicodeError:
                raise self._undecodable(encoding) from None

    @contextmanager
    def _decoded(self, encoding: str, newline: str | None, errors: str) -> Iterator[IO[str]]:
        with self.data() as data, io.TextIOWrapper(data, encoding, errors, newline) as stream:
            yield stream

    def _undecodable(self, encoding: str) -> Error:
        line, where = 1, "it"
        try:
            with self._decoded(encoding, None, "facetdb.mark") as stream:
                while (text := stream.readline(1 << 16)) and _UNDECODABLE not in text:
                    line += text.endswith("\n")
            near = text[max(0, text.find(_UNDECODABLE) - _SHOWN // 2) :].rstrip("\n")
            where = show(near.replace(_UNDECODABLE, "?"))
        except UnicodeError:  # UTF-16 without its byte order mark fails as a whole.
            pass
        return self.fault(
            line,
            f"{where} is not {encoding} text. Pass the file's encoding, such as "
            "--encoding cp1252 (Windows) or --encoding utf-16",
        )


def refusal(message: str, kind: type[Error] = BadFile) -> Error:
    return kind(f"{message.removesuffix('.')}. Nothing was imported.")


def show(value: Any) -> str:
    """A value from a file, cut short and with its invisible characters spelled out."""
    text = value if isinstance(value, str) else str(value)
    text = text if len(text) <= _SHOWN else f"{text[: _SHOWN - 3]}..."
    return repr(text) if isinstance(value, str) else text


def option(name: str, value: str) -> str:
    """An option as it could be typed into a shell."""
    return f"{name} {shlex.quote(value[:200]) if value.isprintable() else show(value)}"
