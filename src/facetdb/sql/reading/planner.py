"""How each table of a query is read: through a key or an index if it can be, else whole."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from facetdb.columnar.shapes import Shape, declared, record_shape, take_census
from facetdb.core import catalog, reclaim
from facetdb.core.access import SELECT
from facetdb.core.layout import OWNER_BYTES
from facetdb.core.records import Conditions, Rows, Source
from facetdb.core.security import gate
from facetdb.core.security.veils import Veil
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, InvalidArgument
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import functions, names, system
from facetdb.sql.context import Context
from facetdb.sql.dialect.respelling import CYPHER, SPARQL
from facetdb.sql.duck.instances import Instances
from facetdb.sql.duck.views import View
from facetdb.sql.names import INTERNAL
from facetdb.sql.query import Query
from facetdb.sql.reading import joins, mentions, pushdown
from facetdb.sql.reading.mentions import Mention
from facetdb.sql.reading.mirror import Image, Mirror
from facetdb.sql.reading.parts import folder_name, keyed_table, supersedes

MAX_NARROWED = 5000
"""Past this many records the mirror is quicker than fetching them."""

_MAX_MIRRORS, _MIN_MEGABYTES = 256, 32

Given = Mapping[str, Source | View]
"""What the names in the schema `INTERNAL` stand for. Each has its records' keys as a column."""


class Access(NamedTuple):
    view: View
    path: str
    """key, index NAME, mirror, files, ring, or scan for a source too small to have a mirror."""
    detail: str


class _Fetched(NamedTuple):
    via: str
    rows: Rows


class Planners:
    """One for each process: a child of a fork must not touch its parent's."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._started: dict[object, Planner] = {}

    def here(self) -> Planner:
        process = self._store.process
        return self._started.get(process) or self._started.setdefault(process, Planner(self._store))

    def limit_memory(self, megabytes: int) -> None:
        if type(megabytes) is not int or not _MIN_MEGABYTES <= megabytes < 1 << 30:
            raise InvalidArgument(f"sql_memory is a number of megabytes, {_MIN_MEGABYTES} or more")
        self.here().instances.limit_memory(megabytes)

    def close(self) -> None:
        if (planner := self._started.pop(self._store.process, None)) is not None:
            planner.instances.close()


class Planner:
    """One process's DuckDB and mirrors, for one database."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.instances = Instances(store)
        self._mirrors: dict[Path, Mirror] = {}
        self._lock = threading.Lock()
        self._tidied = False
        self._on_disk = store.key is None
        self._catalog: object = None
        """The cached catalog under which mirrors in memory were last checked."""

    def plan(
        self, context: Context, query: Query, given: Given, *, empty: bool = False
    ) -> dict[Name, Access]:
        """If `empty`, the views have their types and need have no rows."""
        self.tidy(context.txn)
        plan: dict[Name, Access] = {}
        sources: dict[Mention, Source] = {}
        outside: dict[Mention, Source] = {}
        for mention in mentions.of(query):
            found = None
            if mention.name[0] == INTERNAL:
                found = given.get(mention.name[1]) or context.made.get(mention.name[1])
            found = found or system.view(context, mention.name, mentions.of(query), empty)
            if isinstance(found, View):
                plan[mention.slot] = Access(found, "scan", _in_memory(found.image))
            elif found is None and mention.optional and not _may_read(context, mention.name):
                continue
            elif (source := found or names.source(context, mention.name)) is not None:
                (outside if source.outside else sources)[mention] = source
            elif not mention.optional:
                raise names.missing(context, mention.name)
        plan |= self._accesses(context, query, sources, empty)
        if outside:
            plan |= _outside(context, outside, empty)
        if CYPHER in (text := query.text.lower()) or SPARQL in text:
            for name, view in functions.other_languages(context, query):
                plan[INTERNAL, name] = Access(view, str(view.source), _count(len(view.image.fresh)))
        return plan

    def tidy(self, txn: Transaction) -> None:
        """Let go of the mirrors of what has been dropped."""
        if not self._tidied:
            self._tidied = True
            txn.on_snapshot(reclaim.drop_stale_caches)
        if self._catalog is not self._store.catalog:
            self._catalog = self._store.catalog
            txn.on_snapshot(self._forget_dropped)

    def shape(self, txn: Transaction, source: Source) -> Shape:
        """With the types that were declared, where they were."""
        if source.schemaless:
            return self.image(txn, source).shape
        return declared(source.columns)

    def _accesses(
        self, context: Context, query: Query, sources: Mapping[Mention, Source], empty: bool
    ) -> dict[Name, Access]:
        txn, slots = context.txn, _by_slot(sources)
        # Inferred types are those of the whole source, however little of it is read. The position
        # comes first: asked for afterwards, it could be that of a snapshot which has moved since.
        wholes = {
            slot: (txn.position(), self.image(txn, source))
            for slot, [first, *_] in slots.items()
            if (source := sources[first]).schemaless
        }
        shapes = {
            each: wholes[each.slot][1].shape if source.schemaless else declared(source.columns)
            for each, source in sources.items()
        }
        context.inferred |= bool(wholes)
        nothing = dict.fromkeys(sources, _Fetched("", Rows([], [])))
        fetched = nothing if empty else _narrow(context, query, sources, shapes)
        plan = {}
        for slot, group in slots.items():
            source, keyed = sources[group[0]], slot[0] == INTERNAL
            if all(each in fetched for each in group):
                rows = _union([fetched[each].rows for each in group])
                shape = shapes[group[0]]
                if not source.schemaless:
                    shape = record_shape(source, take_census(source, rows))
                view = View(source, Image(shape, keyed_table(source, shape, rows)), txn.now, keyed)
                path = ", ".join(dict.fromkeys(fetched[each].via for each in group))
                plan[slot] = Access(view, path, f"{_count(len(rows.keys))} fetched")
                continue
            txn.depend_on(*source.basis)
            position, image = wholes.get(slot, (None, None))
            if image is None or position != txn.position():  # The snapshot may have moved.
                image = self.image(txn, source)
            path, detail = "scan", _in_memory(image)
            if source.container.veil is not None:  # How it is held depends on hidden writes too.
                path, detail = "scan", "of what you may see"
            elif image.parts:
                stored = _count(sum(part.rows for part in image.parts))
                form = "Parquet" if self._on_disk else "Arrow"
                path, detail = "mirror", f"{stored} in {form}, {len(image.fresh):,} newer in memory"
            plan[slot] = Access(View(source, image, txn.now, keyed), path, detail)
        return plan

    def image(self, txn: Transaction, source: Source, share: float = 1) -> Image:
        veils = source.container.veil, txn.veils.get(source.prefix[:OWNER_BYTES])
        if len({veil.sight if isinstance(veil, Veil) else None for veil in veils}) > 1:
            # One sight's mirror would be filled with what another sees.
            raise AccessDenied(f"{source} is not veiled as its transaction is")
        return self._mirror(source).image(txn, source, share)

    def _mirror(self, source: Source) -> Mirror:
        container = source.container
        folder, alone = (
            self._store.cache_of(container.id) / folder_name(source),
            bool(container.name),
        )
        with self._lock:
            mirror = self._mirrors.pop(folder, None)
            if mirror is None:
                mirror = Mirror(folder if self._on_disk else None, alone=alone)
                for other in [each for each in self._mirrors if alone and supersedes(folder, each)]:
                    del self._mirrors[other]
            self._mirrors[folder] = mirror  # Last, as the most recently used.
            if len(self._mirrors) > _MAX_MIRRORS:
                del self._mirrors[next(iter(self._mirrors))]
        return mirror

    def _forget_dropped(self, txn: Transaction) -> None:
        with self._lock:
            owners = [int(folder.parent.name) for folder in self._mirrors]
        if dropped := owners and catalog.dropped_ids(txn, owners):
            gone = set(map(self._store.cache_of, dropped))
            with self._lock:
                self._mirrors = {at: m for at, m in self._mirrors.items() if at.parent not in gone}


def _outside(context: Context, tables: Mapping[Mention, Any], empty: bool) -> dict[Name, Access]:
    plan = {}
    for slot, group in _by_slot(tables).items():
        if tables[group[0]].remote:
            from facetdb.sql.reading import remote

            plan[slot] = Access(*remote.planned(context, tables[group[0]], group, empty=empty))
            continue
        from facetdb.sql.warehouse import scanning

        keyed = slot[0] == INTERNAL
        view, detail = scanning.planned(context, tables[group[0]], group, keyed=keyed, empty=empty)
        plan[slot] = Access(view, "files", detail)
    return plan


def _by_slot(named: Iterable[Mention]) -> dict[Name, list[Mention]]:
    slots = defaultdict(list)
    for mention in named:
        slots[mention.slot].append(mention)
    return slots


def _may_read(context: Context, name: Name) -> bool:
    places = names.namespaces(context, name[0])
    return any(gate.allows(context.txn, SELECT, namespace, name[1]) for namespace in places)


def _narrow(
    context: Context,
    query: Query,
    sources: Mapping[Mention, Source],
    shapes: Mapping[Mention, Shape],
) -> dict[Mention, _Fetched]:
    """The rows of each mention that constants narrow, or the rows of another that is narrowed."""
    fetched: dict[Mention, _Fetched] = {}
    own = {m: pushdown.conditions(m.comparisons, shapes[m], context.params) for m in sources}
    for mention, conditions in own.items():
        if found := _fetch(context.txn, sources[mention], conditions):
            fetched[mention] = found
    links = joins.links(query.tree, shapes) if 0 < len(fetched) < len(sources) else []
    waiting = list(fetched)
    while links and waiting:
        origin = waiting.pop(0)
        for mention in dict.fromkeys(x.target.mention for x in links if x.source.mention is origin):
            conditions = dict(own[mention])
            for target, side in links:
                if target.mention is mention and side.mention is origin:
                    values = [record.get(side.name) for record in fetched[origin].rows.records]
                    if (points := pushdown.among(values, side.shape, target.shape)) is not None:
                        conditions[target.name,] = points
            if mention not in fetched and conditions != own[mention]:
                own[mention] = conditions
                if found := _fetch(context.txn, sources[mention], conditions):
                    fetched[mention] = found
                    waiting.append(mention)
    return fetched


def _fetch(txn: Transaction, source: Source, conditions: Conditions) -> _Fetched | None:
    """None if no key or index serves, or they leave too many."""
    narrowing = source.narrow(txn, conditions) if conditions else None
    keys = [] if narrowing is None else list(islice(narrowing.keys, MAX_NARROWED + 1))
    if narrowing is None or len(keys) > MAX_NARROWED:
        return None
    rows = Rows([], [])
    for page in source.fetch(txn, sorted(set(keys))):
        rows.keys.extend(page.keys)
        rows.records.extend(page.records)
        if len(rows.keys) > MAX_NARROWED * 20:  # A key may have many records.
            return None
    return _Fetched(narrowing.via, rows)


def _union(parts: Sequence[Rows]) -> Rows:
    whole = Rows([], [])
    for part in parts:
        seen = set(whole.keys)
        for key, record in zip(*part, strict=True):
            if key not in seen:
                whole.keys.append(key)
                whole.records.append(record)
    return whole


def _in_memory(image: Image) -> str:
    return f"{_count(len(image.fresh))} in memory"


def _count(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"
