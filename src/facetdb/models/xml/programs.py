"""Running XQuery and XSLT over stored documents, which are given to `saxon` in its process.

A document's URI is `facetdb:/COLLECTION/NAME`. A program first gets its own collection. If it asks
for another that the principal may read, it is run again with that one too.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from facetdb.core import catalog
from facetdb.core.catalog import Container
from facetdb.core.children.pool import Pool
from facetdb.core.deadlines import Deadline
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.xml import folders, parsing, rewriting, store
from facetdb.models.xml.store import Documents

XQUERY, XSLT = "XQuery", "XSLT"

_POOL = Pool(f"{__package__}.saxon", "XQuery and XSLT", most=32)
_PLAIN = "!$&'()*+,;=:@~"
"""What `iri-to-uri` leaves as it is, and has no meaning of its own in a path."""
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WANTED = re.compile(rf"{rewriting.WANTED} (\d{{1,9}})")
_TYPES: dict[type, str] = {bool: "boolean", int: "integer", float: "double", Decimal: "decimal"}
_TYPES |= {str: "string", datetime: "dateTime", date: "date", time: "time"}
_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "boolean": lambda value: str(value).lower(),
    "double": lambda value: str(value).replace("inf", "INF").replace("nan", "NaN"),
    "decimal": lambda value: f"{value:f}",
    "dateTime": datetime.isoformat,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "boolean": lambda text: text == "true",
    "integer": lambda text: int(Decimal(text)),
    "decimal": Decimal,
    "double": float,
    "string": str,
    "array": lambda pairs: list(map(_read, pairs)),
    "sequence": lambda pairs: list(map(_read, pairs)) or None,
    "map": lambda entries: _read_map(entries),
}


def run(
    txn: Transaction,
    source: Documents,
    language: str,
    given: str | bytes | os.PathLike[str],
    variables: Mapping[str, Any],
    document: str | None,
    folder: folders.PathLike | None,
    deadline: Deadline,
) -> Any:
    """A query's items, or a stylesheet's output. `document` names the context item."""
    txn.spend(UNBOUNDED)
    if find_spec("saxonche") is None:
        raise Unsupported(f"{language} needs Saxon; install the extra facetdb[xml]")
    place = folders.place(txn, folder, given if isinstance(given, os.PathLike) else None)
    content = place.read() if place.files else given
    text = parsing.decode(content) if isinstance(content, bytes) else content
    if not isinstance(text, str) or _NOT_XML.search(text):
        raise InvalidArgument(f"{language} is text of the characters of XML, not {text!r:.80}")
    program = rewriting.Program()
    text = (program.xquery if language == XQUERY else program.xslt)(text, place)
    values = {str(name): _written(name, value) for name, value in variables.items()}
    base, context = _uri(source.container), None
    if document is not None:
        store.check_name(document)
        if (data := txn.get(source.key(document))) is None:
            raise NotFound(f"{source} has no document named {document}")
        context = _document(base, document, parsing.decode(data))
    readable = catalog.containers(txn) if program.reads else []
    readable.sort(key=lambda each: each.namespace == catalog.MAIN)  # Its "a.b" wins, as in SQL.
    absent = {_uri(each): each for each in readable if each.model == store.MODEL}
    absent |= {base: source.container} if program.reads else {}
    wanted = [uri for uri in absent if uri == base or program.catches]
    loaded: dict[str, list[tuple[str, str]]] = {}
    while True:
        for uri in wanted:
            loaded[uri] = _load(txn, absent.pop(uri), deadline)
        try:
            asked = language, text, values, context, base, loaded, list(absent), program.strips
            answer = _POOL.ask(deadline, *asked)
            return list(map(_read, json.loads(answer))) if language == XQUERY else answer
        except RecursionError:
            raise QueryError("the result's maps and arrays are nested too deep") from None
        except QueryError as error:
            found = _WANTED.search(str(error))
            if not (wanted := list(absent)[int(found[1]) - 1 :][:1] if found else []):
                raise


def _load(txn: Transaction, container: Container, deadline: Deadline) -> list[tuple[str, str]]:
    documents, base = [], _uri(container)
    for records in store.require(txn, container.namespace, container.name).live(txn):
        deadline.left()
        documents += [_document(base, each["name"], each["doc"]) for each in records]
    return documents


def _uri(container: Container) -> str:
    return f"facetdb:/{quote(str(container), _PLAIN)}/"


def _document(base: str, name: str, text: str) -> tuple[str, str]:
    return base + quote(name, f"/{_PLAIN}"), parsing.standalone(parsing.parse(text))


def _written(name: str, value: Any) -> list[Any]:
    if value is None or isinstance(value, list | tuple):
        return ["sequence", [_written(name, each) for each in value or ()]]
    if isinstance(value, str) and _NOT_XML.search(value):
        raise InvalidArgument(f"${name} has a character that XML cannot hold: {value!r:.80}")
    if isinstance(value, Mapping):
        return ["map", [[_written(name, each) for each in pair] for pair in value.items()]]
    for kind, spelled in _TYPES.items():
        if isinstance(value, kind):
            return [spelled, _SPELLINGS.get(spelled, str)(value)]
    raise InvalidArgument(f"${name} cannot hold a {type(value).__name__}")


def _read(pair: list[Any]) -> Any:
    return _READERS[pair[0]](pair[1])


def _read_map(entries: list[Any]) -> dict[Any, Any]:
    found = {_read(key): _read(value) for key, value in entries}
    if len(found) < len(entries):
        raise QueryError("a map has keys that are equal in Python, as 1 and true() are")
    return found
