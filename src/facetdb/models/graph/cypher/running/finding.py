"""Where a match begins: finding nodes or edges by id, through an index, or by a scan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, product
from typing import Any, NamedTuple
from uuid import UUID

from facetdb.core import indexes
from facetdb.core.catalog import Index
from facetdb.core.keyset import Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.records import Interval
from facetdb.core.transaction import Pair
from facetdb.core.tuples import prefix_end
from facetdb.models.graph import indexed
from facetdb.models.graph.adjacency import Link, NodeId
from facetdb.models.graph.cypher.functions.elements import id_within
from facetdb.models.graph.cypher.running.run import Batch, Eval, Row, Run
from facetdb.models.graph.cypher.running.steps import BATCH, Batches, Plan, Work, flow, in_batches
from facetdb.models.graph.cypher.values import kinds, order, sizes
from facetdb.models.graph.cypher.values.kinds import KINDS
from facetdb.models.graph.layout import MAX_ID, decode_edge, pack_name
from facetdb.models.graph.properties import term, term_range

Pages = Iterable[list[Any]]
Finder = Callable[[Batch, dict[str, Any]], Iterable[Pages]]
"""For each row, its candidates. They may include some that do not match, but none twice.

Its second argument lasts for as long as the graph cannot change.
"""

_FEW = 128
_MAX_PROBED = 4096
_UUID_TEXT = 36
_WHOLE: Range = b"", b"\xff"
_UUIDS = term(UUID(int=0)), prefix_end(term(UUID(int=(1 << 128) - 1)))


def found(slot: int, finder: Finder) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        memo = seed[0].graph.memo.setdefault(finder, {})
        for batch in batches:
            for rows in (batch,) if len(batch) == 1 else in_batches(batch, 4, 256):
                made: Batch = []
                for row, pages in zip(rows, finder(rows, memo), strict=True):
                    for page in pages:
                        seed[0].spend(len(page))
                        for row[slot] in page:
                            made.append(row.copy())
                        if len(made) >= BATCH or (made and len(rows) == 1):
                            yield made
                            made = []
                if made:
                    yield made

    return work


def cheapest(finders: Sequence[tuple[Finder, float]], row: Row) -> int:
    """Which finder has the fewest candidates, each at its weight. They are read side by side."""
    readers = [chain.from_iterable(finder([row], {})) for finder, _ in finders]
    counts = [0] * len(finders)
    while True:
        at = min(range(len(finders)), key=lambda at: (counts[at] + 1) * finders[at][1])
        if counts[at] >= _MAX_PROBED:
            return min(range(len(finders)), key=lambda at: finders[at][1])
        if (page := next(readers[at], None)) is None:
            return at
        counts[at] += len(page)


# Scans


def all_nodes(label: str | None) -> Callable[[Run], Pages]:
    def pages(run: Run) -> Pages:
        layout = run.graph.store.layout
        prefix = layout.nodes if label is None else layout.labels + pack_name(label)
        start = len(prefix) + 1
        for pairs in run.txn.pages(prefix, prefix_end(prefix)):
            yield [NodeId.from_bytes(key[start:]) for key, _ in pairs]

    return pages


def all_edges(types: Sequence[str]) -> Callable[[Run], Pages]:
    def pages(run: Run) -> Pages:
        for name in dict.fromkeys(map(pack_name, types)) or [b""]:
            prefix = run.graph.store.layout.edges + name
            for pairs in run.txn.pages(prefix, prefix_end(prefix)):
                yield _links(run, pairs)

    return pages


def scanning(pages: Callable[[Run], Pages]) -> Finder:
    """From the second row on, the candidates are kept and not read again."""

    def find(rows: Batch, memo: dict[str, Any]) -> Iterator[Pages]:
        for row in rows:
            if memo and "pages" not in memo:
                memo["pages"] = []
                for page in pages(row[0]):
                    row[0].hold(sizes.weigh(page) * 2)
                    memo["pages"].append(page)
            memo["begun"] = True
            yield memo["pages"] if "pages" in memo else pages(row[0])

    return find


def hashing(pages: Callable[[Run], Pages], name: str, value: Eval) -> Finder:
    """For an equality that no index serves. From the second row on, a table made once does."""

    def find(rows: Batch, memo: dict[str, Any]) -> Iterator[Pages]:
        for row in rows:
            run: Run = row[0]
            if memo and "table" not in memo:
                memo["table"] = defaultdict(list)
                for page in pages(run):
                    run.spend(len(page))
                    run.graph.fetch(page)
                    held = [run.graph.properties(element).get(name) for element in page]
                    run.hold(sizes.weigh(held) + 160 * len(page))
                    for key, element in zip(order.group_keys(held), page, strict=True):
                        memo["table"][key].append(element)
            memo["begun"] = True
            if "table" not in memo:
                yield pages(run)
            else:
                sought = value(row)
                yield () if sought is None else [memo["table"].get(order.group_key(sought), [])]

    return find


# Look-ups


def one_of(values: Eval) -> Eval:
    """The list on the right of IN."""

    def evaluate(row: Row) -> list[Any]:
        if (items := values(row)) is not None and type(items) is not list:
            raise kinds.wrong_type("IN", kinds.LIST, items)
        return items or []

    return evaluate


def by_id(values: Eval, types: Sequence[str] | None) -> Finder:
    """Nodes, or with `types` edges, that have one of some ids or element ids."""

    def find(rows: Batch, memo: dict[str, Any]) -> Iterator[Pages]:
        run: Run = rows[0][0]
        store = run.graph.store
        wanted = [list(dict.fromkeys(filter(None, map(_as_id, values(row))))) for row in rows]
        if types is None:
            keys = [list(map(store.layout.node_key, ids)) for ids in wanted]
        else:
            known = dict.fromkeys(types or store.possible_types())
            keys = [
                [store.layout.edge_key(type, id) for id in ids for type in known] for ids in wanted
            ]
        stored = run.txn.get_many(chain.from_iterable(keys))
        for own in keys:
            pairs = [(key, stored[key]) for key in own if key in stored]
            yield [_node_ids([key for key, _ in pairs]) if types is None else _links(run, pairs)]

    return find


class Bounds(NamedTuple):
    """What is asked of the field that follows those with given values."""

    low: Eval | None = None
    high: Eval | None = None
    prefix: Eval | None = None


def seeking(index: Index, equal: Sequence[Eval], bounds: Bounds | None) -> Finder:
    """Each of `equal` gives the values that one field may have. `bounds` is None after the last."""
    base, of_nodes = indexes.prefix(index), indexed.LABEL in index.options

    def ranges(row: Row) -> list[Range]:
        heads = [base]
        for values in equal:
            terms = _equal_terms(values(row))
            if terms is None:
                return [(head, prefix_end(head)) for head in heads]
            sizes.check(len(heads) * len(terms) * 200)
            heads = [head + tail for head, tail in product(heads, terms)]
        spans = _spans(bounds, row) if bounds else [_WHOLE]
        return [(head + low, head + high) for head in heads for low, high in spans if low < high]

    def elements(run: Run, keys: list[bytes]) -> list[Any]:
        if of_nodes:
            return _node_ids(keys)
        return _links(run, list(chain.from_iterable(run.txn.pages_of(keys))))

    def read(run: Run, spans: list[Range], few: list[list[Pair] | None]) -> Pages:
        if keys := [key for pairs in few if pairs for _, key in pairs]:
            yield elements(run, keys)
        for span, pairs in zip(spans, few, strict=True):
            for page in run.txn.pages(*span, first=_FEW) if pairs is None else ():
                yield elements(run, [key for _, key in page])

    def find(rows: Batch, memo: dict[str, Any]) -> Iterator[Pages]:
        run: Run = rows[0][0]
        wanted = list(map(ranges, rows))
        spans = wanted[0] if len(rows) == 1 else list(chain.from_iterable(wanted))
        few = iter(run.txn.scan_few(spans, _FEW))
        for own in wanted:
            yield read(run, own, list(islice(few, len(own))))

    return find


def by_key(slot: int, index: Index, value: Eval, otherwise: Plan) -> Work:
    """Find and check the node that has a unique value. `otherwise` does so for any value."""
    base, label = indexes.prefix(index), index.options[indexed.LABEL]
    [name] = indexed.fields_of(index)

    def work(batches: Batches, seed: Row) -> Batches:
        txn, graph = seed[0].txn, seed[0].graph
        for batch in batches:
            values = list(map(value, batch))
            if not all(map(has_one_term, values)):
                yield from flow(otherwise, [batch], seed)
                continue
            if len(batch) == 1:
                keys = [txn.get(base + term(values[0]))]
            else:
                seed[0].spend(len(batch))
                entries = [base + term(each) for each in values]
                keys = list(map(txn.get_many(entries).get, entries))
                graph.fetch(_node_ids(list(filter(None, keys))))
            made = []
            for row, sought, key in zip(batch, values, keys, strict=True):
                if key is not None:
                    row[slot] = node = NodeId.from_bytes(key[SPACE_BYTES + 1 :])
                    labels, properties, _ = graph.nodes[node]
                    if label in labels and order.equals(properties.get(name), sought):
                        made.append(row)
            if made:
                yield made

    return work


def has_one_term(value: Any) -> bool:
    return type(value) is int or (type(value) is str and len(value) != _UUID_TEXT)


def _equal_terms(values: list[Any]) -> list[bytes] | None:
    """The terms of all that equals one of some values, or None if they cannot be listed."""
    terms: dict[bytes, None] = {}
    for value in values:
        kind = type(value)
        if kind is dict or (kind is list and not {int, bool}.issuperset(map(type, value))):
            return None
        if not KINDS[kind] & (kinds.NULL | kinds.ELEMENT | kinds.PATH):
            terms[term(value)] = None
        if kind is float or kind is Decimal:
            terms[term(Decimal(repr(value)) if kind is float else float(value))] = None
        elif kind is UUID or (kind is str and len(value) == _UUID_TEXT):
            with suppress(ValueError):
                terms[term(str(value) if kind is UUID else UUID(value))] = None
    return list(terms)


def _spans(bounds: Bounds, row: Row) -> list[Range]:
    if bounds.prefix is not None:
        if not KINDS[type(prefix := bounds.prefix(row))] & kinds.STRING:
            return []
        start = term(str(prefix))[:-1]
        return [(start, prefix_end(start)), _UUIDS]
    limits = [None if bound is None else bound(row) for bound in bounds[:2]]
    given = [limit for limit, bound in zip(limits, bounds, strict=False) if bound is not None]
    if not given or any(type(limit) is list for limit in given):
        return [_WHOLE]
    if any(order.compare(limit, given[0]) is None or limit != limit for limit in given):
        return []
    span = term_range(Interval(*(str(each) if type(each) is UUID else each for each in limits)))
    return [span or _WHOLE, *([_UUIDS] if span and KINDS[type(given[0])] == kinds.STRING else [])]


def _as_id(value: Any) -> int | None:
    if type(value) is str:
        return id_within(value)
    return (
        int(value)
        if KINDS[type(value)] & kinds.NUMBER and value == value and 0 < value <= MAX_ID
        else None
    )


def _node_ids(keys: list[bytes]) -> list[NodeId]:
    return [NodeId.from_bytes(key[SPACE_BYTES + 1 :]) for key in keys]


def _links(run: Run, pairs: list[Pair]) -> list[Link]:
    run.graph.make_room(sum(len(stored) + 100 for _, stored in pairs))
    links, remembered = [], run.graph.edges
    for key, stored in pairs:
        id, source, type, target, properties = decode_edge(key, stored)
        links.append(link := Link(id, NodeId(source), type, NodeId(target)))
        remembered[link] = properties
    return links
