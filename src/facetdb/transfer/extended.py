"""MongoDB's Extended JSON, read in any of its versions and written in the canonical one.

What BSON cannot hold is written in a wrapper of FacetDB's own, so that it comes back as it was:

    {"$facetdb": {"date": "2024-01-31"}}           also "time", "timestamp" and "decimal"
    {"$facetdb": {"object": [["$oid", "text"]]}}   an object that would be taken for a wrapper

A table needs neither, because its first row lists the column types; see `batches.Origin`.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from bson import Code, DBRef, json_util
from bson.binary import UUID_SUBTYPE, Binary, UuidRepresentation
from bson.codec_options import DatetimeConversion

from facetdb.core.scalars import Duration
from facetdb.models.documents.values import decimals
from facetdb.transfer.files import show
from facetdb.transfer.text import plain_json, plain_text

OWN = "$facetdb"

_READING = json_util.JSONOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_WRITING = json_util.CANONICAL_JSON_OPTIONS.with_options(
    uuid_representation=UuidRepresentation.STANDARD
)
_OWN_KINDS: dict[str, Callable[[Any], Any]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "decimal": Decimal,
    "object": dict,
}


def _by_pymongo(wrapper: dict[str, Any]) -> Any:
    value = json_util.object_hook(wrapper, _READING)
    is_uuid = isinstance(value, Binary) and value.subtype == UUID_SUBTYPE and len(value) == 16
    return value.as_uuid() if is_uuid else value


def _date(wrapper: dict[str, Any]) -> Any:
    if not isinstance(text := wrapper["$date"], str):
        return _by_pymongo(wrapper)
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _pointer(wrapper: dict[str, Any]) -> Any:
    return DBRef(wrapper["$dbPointer"]["$ref"], wrapper["$dbPointer"]["$id"])


def _own(wrapper: dict[str, Any]) -> Any:
    if len(wrapper[OWN]) != 1:
        return wrapper
    [(kind, spelled)] = wrapper[OWN].items()
    return _OWN_KINDS[kind](spelled)


_WRAPPERS: dict[frozenset[str], Callable[[dict[str, Any]], Any]] = {
    frozenset(names.split()): unwrap
    for unwrap, signatures in {
        _by_pymongo: (
            *("$oid", "$numberInt", "$numberLong", "$numberDouble", "$timestamp", "$symbol"),
            *("$binary", "$binary $type", "$uuid", "$code", "$code $scope", "$undefined"),
            *("$regularExpression", "$regex $options", "$minKey", "$maxKey"),
        ),
        lambda wrapper: Decimal(wrapper["$numberDecimal"].strip()): ("$numberDecimal",),
        _date: ("$date",),
        _pointer: ("$dbPointer",),
        _own: (OWN,),
    }.items()
    for names in signatures
}
"""An object is a wrapper if it has exactly one of these sets of names."""


def unwrap(pairs: list[tuple[str, Any]]) -> Any:
    """An `object_pairs_hook`. Raises `ValueError` for a repeated name or a malformed wrapper."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"an object has two fields named {show(name)}")
            seen.add(name)
    if not _is_wrapper(fields):
        return fields
    try:
        return _WRAPPERS[frozenset(fields)](fields)
    except Exception:  # pymongo raises whatever the malformed value happens to cause.
        raise ValueError(f"{show(plain_json(fields))} is not valid Extended JSON") from None


def wrap(value: Any, declared: bool) -> Any:
    """A value as canonical Extended JSON, ready for `json.dumps`.

    If its type is `declared` elsewhere, it is given the nearest standard form or else is text.
    """
    cls = type(value)
    if cls is str or cls is bool or value is None:
        return value
    if cls is dict:
        fields = {
            name if type(name) is str else plain_text(name): wrap(item, declared)
            for name, item in value.items()
        }
        return {OWN: {"object": list(fields.items())}} if _is_wrapper(fields) else fields
    if cls is list:
        return [wrap(item, declared) for item in value]
    if cls is DBRef:
        return wrap(dict(value.as_doc()), declared)
    if cls is Code and value.scope is not None:
        return {"$code": str(value), "$scope": wrap(value.scope, declared)}
    if cls is Decimal:
        return (
            {"$numberDecimal": str(value)} if _fits(value) else _beyond("decimal", value, declared)
        )
    if cls is Duration and declared:
        return plain_text(value)
    if cls is date and declared:
        value = datetime.combine(value, time())
    elif cls is date or cls is time:
        return _beyond(cls.__name__, value, declared)
    elif cls is datetime and (value.microsecond % 1000 or (value.tzinfo and not declared)):
        return _beyond("timestamp", value, declared)
    return json_util.default(value, _WRITING)


def _is_wrapper(fields: dict[str, Any]) -> bool:
    return 0 < len(fields) < 3 and next(iter(fields))[:1] == "$" and frozenset(fields) in _WRAPPERS


def _beyond(kind: str, value: Any, declared: bool) -> Any:
    if declared:
        return plain_text(value)
    return {OWN: {kind: str(value)}}


def _fits(number: Decimal) -> bool:
    try:
        decimals.to_bson(number)
    except OverflowError:
        return False
    return True
