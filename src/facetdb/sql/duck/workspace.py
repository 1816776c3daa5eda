"""DuckDB: an in-memory instance, and a workspace for each running statement.

A workspace is a connection with a private catalog. It has a view for each source that the current
statement names and for no other, so DuckDB can never read an out-of-date one.
"""

from __future__ import annotations

import ctypes
import os
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count, groupby
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from facetdb.columnar.shapes import Shape
from facetdb.core.columns import Column, literal, quote
from facetdb.core.records import Source
from facetdb.errors import AccessDenied, UsageError
from facetdb.models.tables.language.cursor import Name
from facetdb.sql.dialect.respelling import CYPHER, SPARQL
from facetdb.sql.duck import faults
from facetdb.sql.duck.answers import Answer
from facetdb.sql.duck.aside import interruptibly
from facetdb.sql.duck.hosting import Host, Routines
from facetdb.sql.duck.views import Feed, View, merged, read_parquet, with_wide_decimals
from facetdb.sql.names import INTERNAL
from facetdb.sql.reading.mirror import Image
from facetdb.sql.reading.parts import KEY, Part, key_column

_SETTINGS: dict[str, Any] = {
    "integer_division": True,
    "ieee_floating_point_ops": False,
    "default_null_order": "postgres",
    "python_enable_replacements": False,  # Or a missing table would read a Python variable.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_IDLE_WORKSPACES, _MAX_LOADED = 8, 64
_PART_BYTES = 4 << 20


class Duck:
    def __init__(self, cache_folder: Path | None, reach: Iterable[Path] | None) -> None:
        """Unless `reach` is None, it is confined: it can open no file outside those folders, and
        no network. Its queries then spill or stop at half of the memory that DuckDB would take.

        Without a cache folder, nothing spills.
        """
        self._folder = cache_folder
        spill = "" if cache_folder is None else str(cache_folder / f"spill-{os.urandom(8).hex()}")
        self._instance = duckdb.connect(config={**_SETTINGS, "temp_directory": spill})
        self._instance.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true"
        )
        if reach is not None:
            [(usual,)] = self._instance.sql("SELECT current_setting('memory_limit')").fetchall()
            amount, unit = usual.split()
            allowed = ", ".join(literal(str(folder)) for folder in reach)
            self._instance.execute(
                f"SET memory_limit = '{float(amount) / 2}{unit}'; "
                f"SET allowed_directories = [{allowed}]; "
                "SET enable_external_access = false"
            )
        [(self._cores,)] = self._instance.sql("SELECT current_setting('threads')").fetchall()
        self._threads = self._cores
        self._routines = Routines(self._instance)
        self._idle: deque[Workspace] = deque()
        self._busy: set[Workspace] = set()
        self._closed = False
        self._numbers = count()
        _inheritable.add(self)

    def limit_memory(self, megabytes: int) -> None:
        with self._routines.lock:
            self._instance.execute(f"SET memory_limit = '{megabytes}MiB'")

    def spare_cores(self, spared: int) -> None:
        """Call it only while no statement runs: DuckDB waits for its threads to end."""
        if (threads := max(self._cores - spared, 1)) != self._threads:
            with self._routines.lock, suppress(duckdb.ConnectionException):  # It has been closed.
                self._instance.execute(f"SET threads = {threads}")
            self._threads = threads

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """Turns DuckDB's errors into ours."""
        if self._folder is not None:
            with suppress(OSError):  # DuckDB says so itself if it needs the folder.
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            space = self._idle.pop()
        except IndexError:
            space = self._new_workspace()
        reusable = False
        self._busy.add(space)
        try:
            yield space
            reusable = True
            space.drop_feeds()
        except duckdb.Error as error:
            reusable = isinstance(error, duckdb.ProgrammingError | duckdb.DataError)
            reusable &= space.is_sound
            failure = self._translated(error)
            raise failure from failure.__cause__
        except UnicodeDecodeError as error:  # DuckDB's message may quote half of a character.
            if not faults.TITLE.match(said := error.object.decode(errors="replace")):
                raise
            raise self._translated(duckdb.Error(said)) from None
        finally:
            self._busy.discard(space)
            space.host.context = None
            if reusable and len(self._idle) < _IDLE_WORKSPACES and space.is_light:
                self._idle.append(space)
            else:
                space.close()

    def close(self) -> None:
        """Running queries are stopped."""
        self._closed = True
        self._idle.clear()
        for space in self._busy.copy():
            space.interrupt()
        with suppress(duckdb.Error):  # One has yet to stop, and the instance goes when it does.
            self._instance.close()

    def _new_workspace(self) -> Workspace:
        try:
            with self._routines.lock:
                connection = self._instance.cursor()
            space = Workspace(connection, self._routines.host(next(self._numbers)))
        except duckdb.Error as error:
            raise self._translated(error) from None
        _inheritable.add(space)
        return space

    def _translated(self, error: duckdb.Error) -> BaseException:
        if self._closed:
            return UsageError("the database is closed")
        return self._routines.failure(error) or faults.translated(error)


class Workspace:
    def __init__(self, connection: duckdb.DuckDBPyConnection, host: Host) -> None:
        self._connection = connection
        self._catalog = catalog = f"facetdb_{host.number}"
        self.host = host
        self.is_sound = True
        """False when it may not have the views that it thinks it has."""
        self._views: dict[Name, tuple[View, str]] = {}
        self._loaded: dict[tuple[Name, bool], tuple[Image | None, str, bool]] = {}
        """For each name: the image in its temporary tables, their name, and if keys were needed."""
        self._lent: dict[Name, tuple[Sequence[Part], list[str]]] = {}
        """For each view of parts in memory: those parts, and the names that they have here."""
        self._streams: dict[Name, str] = {}
        self._zone, self.folds = "UTC", False
        """Whether names without quotes are read in lower case."""
        connection.execute(f"ATTACH ':memory:' AS {catalog}; USE {catalog}")
        connection.execute("SET enable_progress_bar = false")
        for language, more in (CYPHER, ""), (SPARQL, ", infer := NULL"):
            connection.execute(
                f"CREATE MACRO {language}(name, text, parameters := NULL{more}) AS TABLE "
                f"FROM query_table({literal(quote(INTERNAL) + '.')} || name)"
            )

    def interrupt(self) -> None:
        if (context := self.host.context) is not None:
            context.interrupted = True
        with suppress(duckdb.ConnectionException):  # The database has just been closed.
            self._connection.interrupt()

    @property
    def is_light(self) -> bool:
        return len(self._loaded) <= _MAX_LOADED and not self._streams

    def configure(self, zone: str, *, folds: bool) -> None:
        if zone != self._zone:
            self._connection.execute(f"SET SESSION TimeZone = {literal(zone)}")
        if folds != self.folds:
            case = "lowercase" if folds else "preserve_case"
            self._connection.execute(f"SET SESSION preserve_identifier_case = '{case}'")
        self._zone, self.folds = zone, folds

    def define(self, names: frozenset[str]) -> None:
        """Have those of these functions that are ours."""
        for definition in self.host.definitions(names):
            self.is_sound = False
            self._connection.execute(definition)
        self.is_sound = True

    def ask(self, expression: str, argument: str) -> str:
        """A `trees.Ask`."""
        [(answer,)] = self._connection.execute(f"SELECT {expression}", [argument]).fetchall()
        return str(answer)

    def refuse_all_but_a_query(self, sql: str) -> None:
        """Whatever other parsers have made of the text, this is the one that counts."""
        kinds = [statement.type.name for statement in self._connection.extract_statements(sql)]
        if kinds not in (["SELECT"], ["MULTI"]):  # A PIVOT is several statements to DuckDB.
            raise AccessDenied("only one query can be run here")

    def show(self, views: Mapping[Name, View]) -> None:
        """Make these the only views. Names that differ only in ASCII case must not repeat."""
        self.is_sound = False
        for name in self._views.keys() - views.keys():
            self._connection.execute(f"DROP VIEW {_qualified(name)}")
            del self._views[name]
            self._take_back(name)
        for name, view in views.items():
            shown, known = self._views.get(name, (None, ""))
            same = shown is not None and shown.image is view.image and shown.wide == view.wide
            if same and not view.source.expiry:
                continue
            definition = self._define(name, view)
            if definition != known:
                self._connection.execute(
                    f"CREATE SCHEMA IF NOT EXISTS {quote(name[0])}; "
                    f"CREATE OR REPLACE VIEW {_qualified(name)} AS {definition}"
                )
            self._views[name] = view, definition
        self.is_sound = True

    def drop_feeds(self) -> None:
        """Let go of the streams, which may hold much, and are never used again."""
        if self._streams:
            self.show({name: view for name, (view, _) in self._views.items() if not view.feed})
        while self._streams:
            self._connection.unregister(self._streams.popitem()[1])

    def answers(self, sql: str, params: dict[str, Any], part_rows: int) -> Iterator[Answer]:
        """The result as DuckDB makes it, or with 0 whole. There is always a first part."""
        relation = self._relation(sql, params)
        names, types = relation.columns, relation.types
        if any(kind.id == "time with time zone" for kind in types):  # Arrow would lose the zone.
            texts = ["::VARCHAR" * (kind.id == "time with time zone") for kind in types]
            listed = ", ".join(f"#{at}{cast}" for at, cast in enumerate(texts, start=1))
            relation = self._relation(f"SELECT {listed} FROM ({sql}\n)", params)
        if not part_rows:
            yield Answer(interruptibly(relation.to_arrow_table, self.interrupt), names, types)
            return
        with relation.to_arrow_reader(part_rows) as reader:
            held, begun = pa.Table.from_batches([], reader.schema), False
            try:
                for batch in reader:  # Small ones are joined, so that a short result is one part.
                    held = pa.concat_tables([held, pa.Table.from_batches([batch])])
                    if len(held) >= part_rows or held.nbytes >= _PART_BYTES:
                        yield Answer(held.combine_chunks(), names, types)
                        held, begun = pa.Table.from_batches([], reader.schema), True
            except OSError as error:
                raise faults.revived(error) from None
            if len(held) or not begun:
                yield Answer(held.combine_chunks(), names, types)

    def describe(self, sql: str) -> Answer:
        """An answer without rows, and without running the query."""
        relation = self._relation(sql, {})
        nothing = pa.table([pa.nulls(0)] * len(relation.columns), names=relation.columns)
        return Answer(nothing, relation.columns, relation.types)

    def _relation(self, sql: str, params: dict[str, Any]) -> duckdb.DuckDBPyRelation:
        return self._connection.sql(sql, params=params or None)

    def close(self) -> None:
        try:
            self._connection.execute(f"USE memory; DETACH {self._catalog}")
        except duckdb.Error:
            pass  # The instance was closed first, and the catalog went with it.
        finally:
            self._connection.close()

    def _define(self, name: Name, view: View) -> str:
        source, image = view.source, view.image
        if view.feed is not None:
            return self._fed(name, view.feed, source.columns if view.wide else ())
        table, superseded = self._load((name, view.keyed), source, image)
        return merged(view, self._scans(name, image.parts, table), table, superseded)

    def _fed(self, name: Name, feed: Feed, widened: Sequence[Column]) -> str:
        select = feed.select
        if feed.stream is not None:
            alias = self._streams.setdefault(name, f"facetdb_stream_{len(self._streams)}")
            self._connection.register(alias, feed.stream)
            select += f"temp.{alias}"
        return with_wide_decimals(select, widened)

    def _scans(self, name: Name, parts: Sequence[Part], table: str) -> list[tuple[Shape, str]]:
        """What reads each run of parts that have one shape. DuckDB reads Arrow's where they lie."""
        runs = [(shape, list(run)) for shape, run in groupby(parts, key=lambda part: part.shape)]
        if name in self._lent and self._lent[name][0] != parts:
            self._take_back(name)
        if not parts or parts[0].table is None:
            return [(shape, read_parquet(run)) for shape, run in runs]
        if name not in self._lent:
            aliases = [f"{table.removeprefix('temp.')}_part_{at}" for at in range(len(runs))]
            for alias, (_, run) in zip(aliases, runs, strict=True):
                self._connection.register(alias, pa.concat_tables(part.table for part in run))
            self._lent[name] = parts, aliases
        lent = zip(runs, self._lent[name][1], strict=True)
        return [(shape, f"temp.{alias}") for (shape, _), alias in lent]

    def _take_back(self, name: Name) -> None:
        for alias in self._lent.pop(name, ((), []))[1]:
            self._connection.unregister(alias)

    def _load(self, slot: tuple[Name, bool], source: Source, image: Image) -> tuple[str, bool]:
        """Copy an image's fresh records and changed keys into DuckDB, which plans better so."""
        loaded, table, superseded = self._loaded.get(
            slot, (None, f"temp.facetdb_rows_{len(self._loaded)}", False)
        )
        if loaded is not image:
            self._loaded[slot] = None, table, False  # Should this stop half way.
            held = len(loaded.fresh) if loaded and image.continues(loaded) else 0
            self._copy(image.fresh.slice(held), table, append=bool(held))
            further = _further_keys(loaded, image)
            superseded &= further is not None
            changed = image.changed.keys if further is None else further
            if keys := _among_parts(changed, image.parts):
                column = pa.table({KEY: key_column(source, keys)})
                self._copy(column, f"{table}_keys", append=superseded)
                superseded = True
            self._loaded[slot] = image, table, superseded
        return table, superseded

    def _copy(self, rows: pa.Table, table: str, *, append: bool = False) -> None:
        into = f"INSERT INTO {table}" if append else f"CREATE OR REPLACE TEMP TABLE {table} AS"
        self._connection.register("facetdb_arrow", rows)
        try:
            self._connection.execute(f"{into} FROM facetdb_arrow")
        finally:
            self._connection.unregister("facetdb_arrow")


def _further_keys(earlier: Image | None, image: Image) -> set[bytes] | None:
    """The changed keys that an image adds to an earlier one's. None if it does more than add.

    Going through them all for each query would keep the interpreter from the writers.
    """
    if earlier is None or earlier.parts is not image.parts:
        return None
    further = image.changed.keys - earlier.changed.keys
    return further if len(further) + len(earlier.changed.keys) == len(image.changed.keys) else None


def _among_parts(keys: Iterable[bytes], parts: Sequence[Part]) -> list[bytes]:
    if not parts:
        return []
    first, last = parts[0].first, parts[-1].last
    return [key for key in keys if first <= key <= last]


def _qualified(name: Name) -> str:
    return f"{quote(name[0])}.{quote(name[1])}"


_inheritable: weakref.WeakSet[Duck | Workspace] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    """Keep the parent's DuckDB objects alive for ever: closing one would wait for its threads."""
    for inherited in _inheritable:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _inheritable.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
