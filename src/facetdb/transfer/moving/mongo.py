"""A MongoDB server as a source: the database that the URL names, or else all of them."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from bson.codec_options import CodecOptions
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient, uri_parser
from pymongo.database import Database
from pymongo.errors import ConfigurationError, InvalidURI, OperationFailure, PyMongoError

from facetdb.errors import NotFound
from facetdb.transfer.moving import documents
from facetdb.transfer.moving.documents import Found
from facetdb.transfer.moving.move import NOTHING, Move, malformed

_UNAUTHORIZED, _DENIALS = 13, (13, 18)
_RAW = CodecOptions(RawBSONDocument)
_WAIT = "serverSelectionTimeoutMS"


def copy(move: Move, url: str) -> None:
    failures = PyMongoError, BSONError, OSError
    with move.reading(url, failures, lambda error: getattr(error, "code", 0) in _DENIALS):
        client, named = _connect(url)
        with client:
            names = client.list_database_names()
            if named is not None and named not in names:
                known = ", ".join(names)
                raise NotFound(f"the server has no database {named}, only {known}. {NOTHING}.")
            every: list[Found] = []
            for name in names:
                if named in (None, name):
                    every += _collections(move, client[name])
                elif name not in documents.OWN_DATABASES:
                    move.leave(f"the database {name}", "the URL names another")
            documents.load(move, every)


def _connect(url: str) -> tuple[MongoClient[Any], str | None]:
    """A URL that names admin says only where its user is kept."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # Which is all that a wrong option gets.
            parsed = uri_parser.parse_uri(url)
            wait: Any = {} if _WAIT in parsed["options"] else {_WAIT: 10_000}
            client = MongoClient[Any](url, datetime_conversion="DATETIME_AUTO", **wait)
    except (ValueError, TypeError, UserWarning, InvalidURI, ConfigurationError):
        raise malformed("mongodb://user:password@host:port/database?option=value") from None
    return client, None if parsed["database"] == "admin" else parsed["database"]


def _collections(move: Move, database: Database[Any]) -> Iterator[Found]:
    if database.name in ("config", "local"):
        return
    try:
        listed = sorted(database.list_collections(), key=lambda each: each["name"])
    except OperationFailure as error:
        if error.code != _UNAUTHORIZED:
            raise
        reason = "this user may not list its collections"
        move.leave(f"the database {database.name}", reason, is_data=database.name != "admin")
        return
    for entry in listed:
        name, options = entry["name"], entry.get("options", {})
        if not documents.is_carried(move, database.name, name):
            continue
        own, is_view = database.get_collection(name, _RAW), "viewOn" in options
        indexes = [] if is_view else [dict(each) for each in own.list_indexes()]
        expected = 0 if is_view else database[name].estimated_document_count()
        count = partial(database[name].count_documents, {})
        yield Found(database.name, name, options, indexes, own.find, expected, count)
