"""The arguments of pymongo's methods, checked as pymongo checks them, as fields of commands."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Mapping, MutableMapping
from typing import Any

from bson import ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo.collation import Collation

from facetdb.errors import InvalidArgument
from facetdb.models.documents import statements, store
from facetdb.models.documents.errors import WrongType, show, unsupported
from facetdb.models.documents.statements import Request
from facetdb.models.documents.store import Prepared
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

Shape = Mapping[str, Any] | Iterable[str]
"""A projection, or the names of the fields to include."""
Keys = str | Mapping[str, Any] | Iterable[str | tuple[str, Any]]
"""The fields of a sort or an index. One without a direction ascends."""

_SPELLINGS = {
    "allow_disk_use": "allowDiskUse",
    "allow_partial_results": "allowPartialResults",
    "array_filters": "arrayFilters",
    "batch_size": "batchSize",
    "bypass_document_validation": "bypassDocumentValidation",
    "max_time_ms": "maxTimeMS",
    "no_cursor_timeout": "noCursorTimeout",
    "oplog_replay": "oplogReplay",
    "return_key": "returnKey",
    "show_record_id": "showRecordId",
}
_LACKING = {
    *("codec_options", "max_scan", "read_concern", "read_preference"),
    *("session", "snapshot", "write_concern"),
}


def options(given: Mapping[str, Any]) -> Document:
    """Keyword arguments as fields of a command, which will refuse any that it does not have."""
    found = {}
    for name, value in given.items():
        if value is None or name == "comment":  # A comment labels a request in a server's log.
            continue
        if name in _LACKING:
            raise unsupported(f"pymongo's option {name}")
        if isinstance(value, Collation):
            value = value.document
        elif name in ("sort", "min", "max", "hint") and isinstance(value, list | tuple):
            value = keys(value) if value else {}
        elif name == "sort" and isinstance(value, str):
            value = keys(value)
        found[_SPELLINGS.get(name, name)] = value
    return codec.normalise(found) if found else found


def none_left(method: str, rest: Iterable[str]) -> None:
    for name in rest:
        raise WrongType(f"{method} has no option {name}")


def document(role: str, value: Any) -> Document:
    if not isinstance(value, dict | Mapping):
        raise WrongType(f"{role} must be a dict, not {show(value)}")
    return codec.normalise(value)


def pipeline(stages: Any) -> list[Any]:
    if not isinstance(stages, list | tuple):
        raise WrongType(f"a pipeline must be a list, not {show(stages)}")
    normal: list[Any] = codec.normalise({"": stages})[""]
    return normal


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise WrongType(f"{name} must be True or False, not {show(value)}")
    return value


def integer(name: str, value: Any, least: int = -(1 << 62)) -> int:
    if not isinstance(value, int):
        raise WrongType(f"{name} must be an integer, not {show(value)}")
    if value < least:
        raise InvalidArgument(f"{name} must be at least {least}, not {value}")
    return min(int(value), 1 << 61)  # No collection is larger, and a skip plus a limit still fits.


def keys(value: Keys, direction: Any = None) -> Document:
    if isinstance(value, str):
        return {value: 1 if direction is None else direction}
    if direction is not None or not isinstance(value, Mapping | ItemsView | list | tuple):
        raise WrongType(f"give a field, or a list of (field, direction) pairs, not {show(value)}")
    found = {}
    for item in value.items() if isinstance(value, Mapping) else value:
        match item:
            case str():
                found[item] = 1
            case (str(name), way):
                found[name] = way
            case _:
                raise WrongType(f"{show(item)} is not a field or a (field, direction) pair")
    if not found:
        raise InvalidArgument("the list of fields must not be empty")
    return found


def index_name(fields: Document) -> str:
    return "_".join(f"{name}_{direction}" for name, direction in fields.items())


def projection(fields: Shape | None) -> Document | None:
    if fields is not None and not isinstance(fields, Mapping):
        names = list(fields) if isinstance(fields, list | tuple | set | frozenset) else [None]
        if not all(isinstance(name, str) for name in names):
            raise WrongType(f"a projection is a dict or a list of names, not {show(fields)}")
        fields = dict.fromkeys(map(str, names), 1)
    return codec.normalise(fields) if fields else None


def new_document(value: Any) -> Prepared:
    """Encode a document to insert. As in pymongo, one without an `_id` is given one in place."""
    if type(value) is dict and type(identifier := value.get("_id")) in store.PLAIN_IDS:
        return identifier, codec.encode(value), None
    if type(value) is not dict and not isinstance(value, MutableMapping | RawBSONDocument):
        raise WrongType(f"a document must be a dict, not {show(value)}")
    if not isinstance(value, RawBSONDocument) and "_id" not in value:
        value["_id"] = ObjectId()
    return store.prepare(value)


def modification(update: Any) -> Document | list[Any]:
    written = pipeline(update) if isinstance(update, list) else document("the update", update)
    if not written or (isinstance(written, dict) and not statements.is_modification(written)):
        raise InvalidArgument(
            'an update is made of operators, such as {"$set": {...}}; to replace a whole '
            "document, use replace_one"
        )
    return written


def replacement(new: Any) -> Document:
    fields = document("the replacement", new)
    if statements.is_modification(fields):
        raise InvalidArgument("a replacement cannot have $ operators; use update_one for those")
    return fields


class Bulk:
    """The requests of one write. pymongo's request classes call the `add_` methods."""

    __slots__ = ("let", "ordered", "requests", "sent", "validate")

    def __init__(self, given: dict[str, Any], ordered: bool = True) -> None:
        """It takes from `given` the options that apply to all of the requests."""
        let = given.pop("let", None)
        self.let = None if let is None else document("let", let)
        self.validate = not given.pop("bypass_document_validation", False)
        self.ordered = flag("ordered", ordered)
        self.requests: list[Request] = []
        self.sent: list[Any] = []
        """Each request as pymongo shows it in the "op" of a write error."""

    def add_insert(self, document: Any) -> None:
        if not self.requests or not isinstance(inserts := self.requests[-1], list):
            self.requests.append(inserts := [])
        inserts.append(new_document(document))
        self.sent.append(document)

    def add_update(
        self, filter: Any, update: Any, multi: bool, upsert: bool | None, **given: Any
    ) -> None:
        self._update(filter, modification(update), multi, upsert, given)

    def add_replace(self, filter: Any, new: Any, upsert: bool | None, **given: Any) -> None:
        self._update(filter, replacement(new), False, upsert, given)

    def add_delete(self, filter: Any, limit: int, **given: Any) -> None:
        self._send({"q": document("the filter", filter), "limit": limit}, given)
        self.requests.append(statements.parse_delete(self.sent[-1], self.let))

    def _send(self, written: Document, given: Document) -> None:
        none_left("a write", given.keys() & written.keys())
        self.sent.append(written | options(given))

    def _update(
        self, filter: Any, update: Any, multi: bool, upsert: bool | None, given: Document
    ) -> None:
        written = {"q": document("the filter", filter), "u": update, "multi": multi}
        written["upsert"] = upsert is not None and flag("upsert", upsert)
        self._send(written, given)
        self.requests.append(statements.parse_update(self.sent[-1], self.let))
