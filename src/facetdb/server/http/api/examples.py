"""Queries to begin with, written for the user's own containers. They only read.

They are drawn from one record, read as the user, so they name nothing that is hidden.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from facetdb.core import catalog
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.columns import quote
from facetdb.core.records import Record, Source
from facetdb.core.transaction import Transaction
from facetdb.models.graph.sources import LabelSource, TypeSource
from facetdb.models.tables.language.expressions import RESERVED
from facetdb.server.http.api.messages import Json

Example = tuple[str, str, str]
"""A title, a language and a text."""

_FEW_KEYS = 50
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FIRST_STEPS: list[Example] = [
    ("Make a table", "sql", "CREATE TABLE notes (id INT PRIMARY KEY, body TEXT)"),
    ("Add a document", "mongo", 'db.orders.insertOne({customer: "C001", total: 12})'),
    (
        "Link two nodes",
        "cypher",
        "CREATE p = (:City {name: 'Oslo'})-[:IN]->(:Country {name: 'Norway'})\nRETURN p",
    ),
    ("Set a key", "redis", "SET greeting hello"),
]
_READERS = {
    "strings": "GET {}",
    "hashes": "HGETALL {}",
    "lists": "LRANGE {} 0 19",
    "sets": "SSCAN {} 0",
    "sorted_sets": "ZRANGE {} 0 19 WITHSCORES",
    "streams": "XRANGE {} - + COUNT 20",
}


def of(txn: Transaction, container: Container, source: Source | None) -> list[Json]:
    found = [_first_rows(container, (source or container).name)]
    record = _sample(txn, source) if source else None
    if source and record:
        found += [*_own(source, record), *_grouped(source, record)]
    return [_spelled(each) for each in found]


def tour(txn: Transaction, sources: list[Source]) -> list[Json]:
    """The first of each kind that has records. With none, drafts that make some."""
    found: list[Example] = []
    seen: set[tuple[str, bool]] = {("admin", False)}
    for source in sources:
        kind = source.container.model, isinstance(source, TypeSource)
        if kind not in seen and (record := _sample(txn, source)):
            seen.add(kind)
            found += [*_own(source, record)] or [_first_rows(source.container, source.name)]
            found += _grouped(source, record) if source.schemaless else ()
    if not found:
        return [_spelled(each) | {"draft": True} for each in _FIRST_STEPS]
    return [_spelled(each) for each in found]


def _spelled(example: Example) -> Json:
    return dict(zip(("title", "language", "text"), example, strict=True))


def _sample(txn: Transaction, source: Source) -> Record | None:
    """What lies outside is not opened, since it may be slow or away."""
    if source.outside:
        return None
    catalog.find(txn, source.container.namespace, source.container.name, SELECT)  # For the audit.
    batches: Iterable[list[Record]] = source.live(txn)
    if source.container.model == "keys":  # A kind that there is none of would have all keys read.
        pairs = list(txn.scan(*source.span, limit=_FEW_KEYS))
        batches = (rows.records for rows in source.rows(txn, pairs))
    return next((batch[0] for batch in batches if batch), None)


def _first_rows(container: Container, name: str) -> Example:
    return f"The first rows of {name}", "sql", f"SELECT * FROM {_table(container, name)} LIMIT 100"


def _grouped(source: Source, record: Record) -> Iterator[Example]:
    """By the last field of text that is no key, since the first is so often an id."""
    others = {name: value for name, value in record.items() if name[:1] not in ("_", "")}
    texts = [n for n, v in others.items() if type(v) is str and (n,) != source.identity]
    if not texts:
        return
    by, table = _name(texts[-1]), _table(source.container, source.name)
    amount = next((name for name, value in others.items() if type(value) in (Decimal, float)), None)
    measure = "count(*)" if amount is None else f"sum({_name(amount)})"
    title = f"Count {source.name}" if amount is None else f"Sum {amount}"
    text = f"SELECT {by}, {measure}\nFROM {table}\nGROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10"
    yield f"{title} by {texts[-1]}", "sql", text


def _own(source: Source, record: Record) -> Iterator[Example]:
    """In the model's own language."""
    if (write := _LANGUAGES.get(source.container.model)) is not None:
        yield write(source, record)


def _documents(source: Source, record: Record) -> Example:
    namespace, name = source.container.namespace, source.name
    db = "db" if namespace == catalog.MAIN else f"db.getSiblingDB({json.dumps(namespace)})"
    is_bare = _WORD.fullmatch(name) and name.islower()
    collection = name if is_bare else f"getCollection({json.dumps(name)})"
    return f"The documents of {source}", "mongo", f"{db}.{collection}.find({{}}).limit(20)"


def _graph(source: Source, record: Record) -> Example:
    if isinstance(source, TypeSource):
        text = f"MATCH p = ()-[:{_ticked(source.type)}]->()\nRETURN p LIMIT 40"
        return f"Draw {source.type}", "cypher", text
    assert isinstance(source, LabelSource)
    text = f"MATCH p = (:{_ticked(source.label)})--()\nRETURN p LIMIT 40"
    return f"Draw around {source.label}", "cypher", text


def _keys(source: Source, record: Record) -> Example:
    if not re.fullmatch(r"[\w:./-]{1,100}", record["key"], re.ASCII):
        return "Some keys", "redis", "SCAN 0 COUNT 100"
    return f"One of {source}", "redis", _READERS[source.name].format(record["key"])


def _cql(source: Source, record: Record) -> Example:
    table = f"{quote(source.container.namespace)}.{quote(source.name)}"
    return f"The rows of {source}", "cql", f"SELECT * FROM {table} LIMIT 100"


def _rdf(source: Source, record: Record) -> Example:
    pattern = "?s ?p ?o" if record["graph"] is None else "GRAPH ?g { ?s ?p ?o }"
    return "Draw some triples", "sparql", f"SELECT ?s ?p ?o\nWHERE {{ {pattern} }} LIMIT 40"


def _xml(source: Source, record: Record) -> Example:
    table = _table(source.container, source.name)
    text = f"SELECT name, xpath(doc, 'name(/*)') AS root\nFROM {table} LIMIT 100"
    return f"XPath on {source}", "sql", text


_LANGUAGES: dict[str, Callable[[Source, Record], Example]] = {
    "documents": _documents,
    "graph": _graph,
    "keys": _keys,
    "cql": _cql,
    "rdf": _rdf,
    "xml": _xml,
}


def _table(container: Container, name: str) -> str:
    is_main = container.namespace == catalog.MAIN
    return _name(name) if is_main else f"{_name(container.namespace)}.{_name(name)}"


def _name(name: str) -> str:
    from sqlglot.dialects.duckdb import DuckDB

    is_keyword = name.lower() in DuckDB.Generator.RESERVED_KEYWORDS or name.upper() in RESERVED
    return name if _WORD.fullmatch(name) and not is_keyword else quote(name)


def _ticked(name: str) -> str:
    return name if _WORD.fullmatch(name) else f"`{name.replace('`', '``')}`"
