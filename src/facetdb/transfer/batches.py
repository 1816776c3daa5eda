"""What readers give and writers take: a file's contents, a few thousand records at a time.

A file has either cells of text, whose types are still to be found, or values that have types.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core.columns import Column, ColumnType
from facetdb.core.records import Record, Source
from facetdb.core.security import labels
from facetdb.core.security.tables import AS, BY, Label
from facetdb.errors import Error
from facetdb.models.tables.language import types
from facetdb.transfer.files import InputFile
from facetdb.transfer.options import Reading

if TYPE_CHECKING:
    import pyarrow as pa

DOCUMENTS, TABLE, NODES, EDGES = KINDS = "documents", "table", "nodes", "edges"

BATCH_RECORDS, BATCH_CELLS = 20_000, 500_000
"""A block of a file can hold very many short records, and each costs a kilobyte in memory."""


def batch_size(width: int) -> int:
    """How many records with this many fields to handle at once."""
    return max(1, min(BATCH_RECORDS, BATCH_CELLS // width))


class Origin(NamedTuple):
    """What an export says of the container that it came from."""

    kind: str
    columns: Sequence[Column] = ()
    key: Sequence[str] = ()
    labels: Sequence[Label] = ()

    def dump(self) -> dict[str, Any]:
        guarded = {"labels": self.labels} if self.labels else {}
        return {"kind": self.kind, "columns": self.columns, "key": self.key, **guarded}

    @classmethod
    def load(cls, stored: Any) -> Origin:
        """Raises `ValueError`, `TypeError` or `LookupError` if it is not what `dump` gave."""
        columns = [
            Column(str(name), _checked(ColumnType.load(kind)), bool(nullable))
            for name, kind, nullable in stored["columns"]
        ]
        kind, key = KINDS[KINDS.index(stored["kind"])], list(map(str, stored["key"]))
        return cls(kind, columns, key, [_label(*each) for each in stored.get("labels", ())])


class Reader:
    """Making one reads the start of the file. `batches` may be called more than once."""

    names: Sequence[str] = ()
    """The fields of every record, if the file lists them."""
    origin: Origin | None = None
    header_line = 0
    """Where it lists them, if that is on a line."""
    delimiter = ""
    guards_formulas = False
    """Whether an apostrophe before a formula is to be taken away; see `formulas`."""

    def __init__(self, file: InputFile, reading: Reading) -> None:
        self.file = file
        self.reading = reading
        self.declared: dict[str, ColumnType] = {}
        """The types that the file gives to its fields."""
        self.notes: dict[str, str] = {}
        """What the user should know of how the file was read, each under its subject."""

    def batches(self, exact: bool) -> Iterator[Cells | Records]:
        """With `exact`, every number written with a point is a Decimal."""
        raise NotImplementedError


class Cells(NamedTuple):
    """A column of text for each of the reader's names, null where a value is missing."""

    reader: Reader
    columns: list[pa.StringArray]
    quoted: list[pa.BooleanArray]
    lines: pa.Int64Array
    share_read: float


class Records(NamedTuple):
    reader: Reader
    records: list[Record]
    lines: Sequence[int]
    share_read: float


class Contents(NamedTuple):
    """What an export writes."""

    source: Source
    origin: Origin
    read: Callable[[str], Iterator[list[Record]]]
    """Makes a pass over the records, under a name that the user sees. Each gives the same."""


def _label(kind: str, path: list[str], expression: str) -> Label:
    label = Label(kind, tuple(map(str, path)), str(expression))
    with suppress(Error):
        labels.check(label.expression)
        if (kind == AS and expression) or (kind == BY and path and not expression):
            return label
    raise ValueError(f"{label} is not a label")


def _checked(kind: ColumnType) -> ColumnType:
    for _, member in kind.members:
        _checked(member)
    if kind.name in ("LIST", "STRUCT") and kind.members:
        return kind
    with suppress(Error):
        if kind.name == "FLOAT" or types.named(str(kind)) == kind:  # In SQL that word is DOUBLE.
            return kind
    raise ValueError(f"{kind} is not a type")
