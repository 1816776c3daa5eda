"""FacetDB: keys, documents, wide columns, graphs and tables, with one transaction and one SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

from facetdb.aio import open_async
from facetdb.core.scalars import Duration, Point
from facetdb.database import Database, Transaction, open
from facetdb.errors import (
    AccessDenied,
    AlreadyExists,
    BadFile,
    Busy,
    Cancelled,
    CannotListen,
    CommitUnknown,
    Conflict,
    ConstraintViolation,
    Corrupt,
    DuplicateKey,
    Error,
    FormatError,
    FunctionFailed,
    HistoryLost,
    InvalidArgument,
    NotFound,
    ProgramFailed,
    QueryError,
    QuorumNotMet,
    StorageError,
    TooManySiblings,
    Unmerged,
    Unsupported,
    UsageError,
    WrongKey,
)
from facetdb.syncing import sync

if TYPE_CHECKING:
    from facetdb.aio.database import AsyncDatabase, AsyncServer, AsyncTransaction
    from facetdb.aio.documents import (
        AsyncCollection,
        AsyncCursor,
        AsyncDocumentDatabase,
        AsyncListing,
    )
    from facetdb.aio.feeds import AsyncChangeFeed, AsyncChangeStream
    from facetdb.aio.keys import AsyncKeys
    from facetdb.aio.models import (
        AsyncBatch,
        AsyncBucket,
        AsyncGraph,
        AsyncWideTable,
        AsyncXmlCollection,
    )
    from facetdb.core.columns import ColumnType
    from facetdb.core.feed import Change, ChangeFeed
    from facetdb.core.info import Info
    from facetdb.models.buckets.bucket import Bucket, Got
    from facetdb.models.documents.changes import ChangeStream
    from facetdb.models.documents.client.collection import Collection
    from facetdb.models.documents.client.cursor import Cursor, Listing
    from facetdb.models.documents.client.namespace import DocumentDatabase
    from facetdb.models.graph.graph import Graph
    from facetdb.models.graph.layout import Edge, Node
    from facetdb.models.graph.paths import Path
    from facetdb.models.keys.client.keys import Keys
    from facetdb.models.wide.batch import Batch
    from facetdb.models.wide.table import WideTable
    from facetdb.models.xml.collection import Match, XmlCollection
    from facetdb.server.server import Server
    from facetdb.sql.result import Result
    from facetdb.transfer.backup import CopyReport
    from facetdb.transfer.exporter import ExportReport
    from facetdb.transfer.importer import ImportReport
    from facetdb.transfer.moving.move import MoveReport
    from facetdb.transfer.sync import SyncReport
else:

    def __getattr__(name: str) -> type:
        for module, names in _LOADED_WHEN_NAMED.items():
            if name in names.split():
                return getattr(import_module(f"facetdb.{module}"), name)
        raise AttributeError(f"module 'facetdb' has no attribute {name!r}")


_LOADED_WHEN_NAMED = {
    "aio.database": "AsyncDatabase AsyncServer AsyncTransaction",
    "aio.documents": "AsyncCollection AsyncCursor AsyncDocumentDatabase AsyncListing",
    "aio.feeds": "AsyncChangeFeed AsyncChangeStream",
    "aio.keys": "AsyncKeys",
    "aio.models": "AsyncBatch AsyncBucket AsyncGraph AsyncWideTable AsyncXmlCollection",
    "core.columns": "ColumnType",
    "core.feed": "Change ChangeFeed",
    "core.info": "Info",
    "models.buckets.bucket": "Bucket Got",
    "models.documents.changes": "ChangeStream",
    "models.documents.client.collection": "Collection",
    "models.documents.client.cursor": "Cursor Listing",
    "models.documents.client.namespace": "DocumentDatabase",
    "models.graph.graph": "Graph",
    "models.graph.layout": "Edge Node",
    "models.graph.paths": "Path",
    "models.keys.client.keys": "Keys",
    "models.wide.batch": "Batch",
    "models.wide.table": "WideTable",
    "models.xml.collection": "Match XmlCollection",
    "server.server": "Server",
    "sql.result": "Result",
    "transfer.backup": "CopyReport",
    "transfer.exporter": "ExportReport",
    "transfer.importer": "ImportReport",
    "transfer.moving.move": "MoveReport",
    "transfer.sync": "SyncReport",
}

__all__ = [
    "AccessDenied",
    "AlreadyExists",
    "AsyncBatch",
    "AsyncBucket",
    "AsyncChangeFeed",
    "AsyncChangeStream",
    "AsyncCollection",
    "AsyncCursor",
    "AsyncDatabase",
    "AsyncDocumentDatabase",
    "AsyncGraph",
    "AsyncKeys",
    "AsyncListing",
    "AsyncServer",
    "AsyncTransaction",
    "AsyncWideTable",
    "AsyncXmlCollection",
    "BadFile",
    "Batch",
    "Bucket",
    "Busy",
    "Cancelled",
    "CannotListen",
    "Change",
    "ChangeFeed",
    "ChangeStream",
    "Collection",
    "ColumnType",
    "CommitUnknown",
    "Conflict",
    "ConstraintViolation",
    "CopyReport",
    "Corrupt",
    "Cursor",
    "Database",
    "DocumentDatabase",
    "DuplicateKey",
    "Duration",
    "Edge",
    "Error",
    "ExportReport",
    "FormatError",
    "FunctionFailed",
    "Got",
    "Graph",
    "HistoryLost",
    "ImportReport",
    "Info",
    "InvalidArgument",
    "Keys",
    "Listing",
    "Match",
    "MoveReport",
    "Node",
    "NotFound",
    "Path",
    "Point",
    "ProgramFailed",
    "QueryError",
    "QuorumNotMet",
    "Result",
    "Server",
    "StorageError",
    "SyncReport",
    "TooManySiblings",
    "Transaction",
    "Unmerged",
    "Unsupported",
    "UsageError",
    "WideTable",
    "WrongKey",
    "XmlCollection",
    "open",
    "open_async",
    "sync",
]
