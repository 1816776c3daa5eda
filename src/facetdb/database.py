"""The public API, and the only place that wires the models together.

Everything above `core` is imported when it is first used, so that opening a database is quick.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from facetdb.core.access import ADMINISTER, OWNER, Principal
from facetdb.core.deadlines import TIMEOUT
from facetdb.core.runners import Autocommit, Runner, Within
from facetdb.core.security import gate
from facetdb.core.store import Key, Store
from facetdb.errors import AccessDenied, InvalidArgument, UsageError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from facetdb.core import transaction as core
    from facetdb.core.feed import ChangeFeed
    from facetdb.core.info import Info
    from facetdb.core.records import Model
    from facetdb.core.tallies import Port
    from facetdb.models.buckets.bucket import Bucket
    from facetdb.models.buckets.ring.layout import Layout
    from facetdb.models.documents.client.collection import Collection
    from facetdb.models.documents.client.namespace import DocumentDatabase
    from facetdb.models.graph.graph import Graph
    from facetdb.models.keys.client.keys import Keys
    from facetdb.models.wide.table import WideTable
    from facetdb.models.xml.collection import XmlCollection
    from facetdb.server.server import Server
    from facetdb.sql.mapreduce.jobs import Input, Mapper, Reducer
    from facetdb.sql.result import Result
    from facetdb.transfer.backup import CopyReport, Progress
    from facetdb.transfer.exporter import ExportReport
    from facetdb.transfer.files import PathLike
    from facetdb.transfer.importer import ImportReport
    from facetdb.transfer.moving.move import MoveReport

T = TypeVar("T")

_MODEL_MODULES = {
    **{name: f"{name}.model" for name in ("documents", "graph", "keys", "rdf", "wide")},
    "admin": "admin.model",
    "bucket": "buckets.model",
    "cql": "wide.cql.model",
    "hive": "warehouse.model",
    "table": "tables.model",
    "xml": "xml.model",
    **dict.fromkeys(("schema", "sequence", "view"), "tables.schemas"),
}


@cache
def _model(name: str) -> Model:
    return cast("Model", import_module(f"facetdb.models.{_MODEL_MODULES[name]}"))


def _tallies() -> Port:
    from facetdb.sql.reading import tallying

    return tallying


class _Models:
    """The accessors that a database and a transaction share."""

    _runner: Runner

    @cached_property
    def keys(self) -> Keys:
        """A `redis.Redis` that runs in this process."""
        from facetdb.models.keys.client.keys import Keys

        return Keys(self._runner)

    def collection(self, name: str, namespace: str = "main") -> Collection:
        """A collection, with pymongo's methods. Its first write creates it."""
        return _collection_class()(self._runner, _namespace(namespace), name)

    def documents(self, namespace: str = "main") -> DocumentDatabase:
        """A namespace's collections and views, with the methods of pymongo's `Database`."""
        from facetdb.models.documents.client.namespace import DocumentDatabase

        return DocumentDatabase(self._runner, _namespace(namespace))

    def wide(self, name: str, namespace: str = "main") -> WideTable:
        """A wide-column table, with happybase's methods. `create_wide` makes one."""
        return _wide_class()(self._runner, _namespace(namespace), name)

    def create_wide(
        self, name: str, families: Mapping[str, Mapping[str, Any]], namespace: str = "main"
    ) -> WideTable:
        """Create a wide-column table. `families` is like {"content": {"max_versions": 3}}."""
        table = self.wide(name, namespace)
        table.create(families)
        return table

    def bucket(self, name: str, namespace: str = "main") -> Bucket:
        """Keys whose concurrent versions are all kept, as in Dynamo. A first write creates it."""
        return _bucket_class()(self._runner, _namespace(namespace), name)

    def create_bucket(
        self,
        name: str,
        namespace: str = "main",
        *,
        merge: str | None = None,
        max_siblings: int = 100,
        ring: str | None = None,
        n: int | Mapping[str, int] | None = None,
        r: int | str | None = None,
        w: int | str | None = None,
        plain: bool = False,
    ) -> Bucket:
        """Create a bucket: in this database, or on the Cassandra `ring` at a cassandra:// URL.

        There each key has `n` replicas (3), of which a read waits for `r` and a write for `w` (a
        quorum). An encrypted database must say that the ring may hold them `plain`.
        """
        from facetdb.models.buckets import lifecycle
        from facetdb.models.buckets.definition import Definition

        definition, where = Definition(max_siblings, merge), lifecycle.Ring(ring, n, r, w, plain)
        lifecycle.create(self._runner, _namespace(namespace), name, definition, where)
        return self.bucket(name, namespace)

    def drop_bucket(
        self, name: str, namespace: str = "main", *, keep_data: bool | None = None
    ) -> None:
        """Drop a bucket. A ring's keyspace goes too if it was made for it, unless `keep_data`.

        A copy of the database that made it must say `keep_data`, one way or the other.
        """
        from facetdb.models.buckets import lifecycle

        lifecycle.drop(self._runner, _namespace(namespace), name, keep_data)

    def xml(self, name: str, namespace: str = "main") -> XmlCollection:
        """A collection of XML documents, with XPath, XQuery and XSLT. A first write creates it."""
        from facetdb.models.xml.collection import XmlCollection

        return XmlCollection(self._runner, _namespace(namespace), name)

    @cached_property
    def graph(self) -> Graph:
        """The property graph."""
        from facetdb.models.graph.graph import Graph

        return Graph(self._runner)

    def sql(
        self,
        text: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        dialect: str = "sql",
        engine: str = "local",
    ) -> Result:
        """Run one SQL statement over any of the models.

        `params` is a sequence for `?` and `$1`, or a mapping for `$name`. The `dialect` may be
        "hive", and the `engine` "spark".
        """
        return _sql()(self._runner, text, params, dialect, engine)

    def mapreduce(
        self,
        source: Input,
        mapper: Mapper,
        reducer: Reducer,
        combiner: Reducer | None = None,
        into: str | None = None,
        *,
        engine: str = "local",
        **options: Any,
    ) -> Result:
        """Run a job over a container, a query or files.

        `mapper(record)` yields keys with values, and `reducer(key, values)` any number of values.
        They are the result's `key` and `value`, or are written `into` a container.
        """
        from facetdb.sql.mapreduce import jobs

        return jobs.run(self._runner, source, mapper, reducer, combiner, into, engine, **options)

    def spark_frame(self, name: str) -> DataFrame:
        """Whatever SQL calls `name`, as it is now, as a DataFrame of Spark's."""
        from facetdb.sql.spark import frames

        return frames.read(self._runner, name)

    def write_frame(self, frame: DataFrame, into: str, *, replace: bool = False) -> Result:
        """Add a DataFrame's rows to a container, all or none. A new one is a collection."""
        from facetdb.sql.spark import frames

        return frames.write(self._runner, frame, into, replace=replace)

    def cypher(
        self, text: str, params: Mapping[str, Any] | None = None, *, timeout: float | None = TIMEOUT
    ) -> Result:
        """Run one Cypher statement on the graph. It is stopped after `timeout` seconds."""
        return _cypher()(self._runner, text, params, timeout)

    def sparql(
        self,
        text: str,
        params: Mapping[str, Any] | None = None,
        *,
        infer: str | None = None,
        terms: bool = False,
        timeout: float | None = TIMEOUT,
        load_from: PathLike | None = None,
    ) -> Result:
        """Run a SPARQL query or update. `params` gives variables their values, by name.

        `infer` is "rdfs" or "owl-rl". With `terms`, each value is its exact text in N-Triples.
        `load_from` is a folder whose files LOAD may read, which only the owner can give.
        """
        fetch = None
        if load_from is not None:
            from facetdb.transfer.rdf import fetcher

            fetch = fetcher(self._runner, load_from)
        return _sparql()(
            self._runner, text, params, infer=infer, terms=terms, timeout=timeout, fetch=fetch
        )

    def cql(
        self,
        text: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        keyspace: str = "main",
    ) -> Result:
        """Run CQL. `params` is a sequence for `?`, or a mapping for `:name`."""
        return _cql()(self._runner, text, params, keyspace)


class Transaction(_Models):
    """The models as one transaction sees them. All of its writes commit, or none.

    A call that raises leaves nothing behind, and the transaction may go on.
    """

    def __init__(self, runner: Within) -> None:
        self._runner = runner


class Database(_Models):
    """An open database; see `open`. Threads may share it, and so may both sides of a fork.

    Each call on its models is a transaction of its own, durable when it returns.
    """

    _runner: Autocommit

    def __init__(self, store: Store, principal: Principal) -> None:
        self._store = store
        self._runner = Autocommit(store, principal)
        self._servers: list[Server] = []

    def __repr__(self) -> str:
        return f"<facetdb.Database {self.name}>"

    @property
    def name(self) -> str:
        """What was opened, without any password."""
        return self._store.name

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A serializable transaction that commits when the block ends, unless the block raises.

        It blocks no one. If another commit changed what it read, it raises `Conflict`.
        """
        with self._runner.block() as txn:
            yield Transaction(Within(txn))

    def run(self, function: Callable[[Transaction], T]) -> T:
        """Call `function(tx)` in a transaction, again after each `Conflict`, and commit it."""

        def attempt(txn: core.Transaction) -> T:
            if isinstance(result := function(Transaction(Within(txn))), CoroutineType):
                result.close()
                raise UsageError(
                    "this database cannot await an async def, so nothing was written; "
                    "use facetdb.open_async"
                )
            return result

        return self._runner.retry(attempt)

    def as_user(self, name: str) -> Database:
        """The same database under a user's grants and labels. It takes no password.

        Closing it does nothing, and it lasts as long as this one does.
        """
        from facetdb.core.security import accounts

        return _Visit(self._store, self._runner.read(lambda txn: accounts.impersonate(txn, name)))

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[str] | None = None,
        returns: str | None = None,
        **options: Any,
    ) -> None:
        """Let this process's SQL call a function. Its types are given, or are its annotations."""
        from facetdb.sql import udfs

        udfs.create(self._runner, name, function, parameters, returns, **options)

    def changes(self, name: str, since: str | None = None, wait: float | None = 0) -> ChangeFeed:
        """The committed changes to whatever SQL calls `name`, from now or after a token.

        Iteration stops when nothing has changed for `wait` seconds; None waits for ever.
        """
        from facetdb.core.feed import ChangeFeed

        return ChangeFeed(self._runner, name, since, wait)

    def unwatch(self, name: str) -> None:
        """Stop recording the values that `changes` needs. Its tokens become invalid."""
        from facetdb.core import feed

        self._runner.write(lambda txn: feed.unwatch(txn, name))

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        redis_port: int | None = None,
        mongo_port: int | None = None,
        bolt_port: int | None = None,
        cql_port: int | None = None,
        postgres_port: int | None = None,
        http_port: int | None = None,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        keytab: PathLike | None = None,
        private_network: bool = False,
        allowed_hosts: Sequence[str] = (),
        sql_memory: int | None = None,
        allow_locations: bool = False,
        allow_scripts: bool = False,
        slow_query: float | None = None,
        log_literals: bool = False,
    ) -> Server:
        """Serve other programs' clients from a thread, until the server or the database is closed.

        Every protocol gets a free port, unless any port is named: then only those named start.
        `tls_cert` and `tls_key` are PEM files, with which every port needs TLS. A `host` beyond
        loopback needs users, and either those or `private_network`. `keytab` accepts Kerberos
        tickets. `allowed_hosts` are further names by which HTTP clients may know the server.
        `sql_memory` is the megabytes past which clients' SQL queries spill to disk, or stop.
        `allow_locations` and `allow_scripts` let superusers name files and run programs in HiveQL.
        A request of `slow_query` seconds or more is logged, with its values only if `log_literals`.
        """
        from facetdb.server.server import Server
        from facetdb.server.settings import Settings

        settings = Settings.load(tls_cert, tls_key, keytab, allowed_hosts)
        settings = settings.logging(slow_query, log_literals)
        allowed = {"locations": allow_locations, "scripts": allow_scripts}
        settings = replace(settings, permits=frozenset(filter(allowed.get, allowed)))
        ports = {"redis": redis_port, "mongo": mongo_port, "bolt": bolt_port}
        ports |= {"cql": cql_port, "postgres": postgres_port, "http": http_port}
        if sql_memory is not None:
            from facetdb.sql.reading.planner import Planners

            self._store.owned(Planners).limit_memory(sql_memory)
        self._servers.append(Server(self._runner, host, ports, settings, private_network))
        return self._servers[-1]

    def import_files(
        self, paths: PathLike | Sequence[PathLike], into: str | None = None, **options: Any
    ) -> ImportReport:
        """Import files, all or none, as `facetdb import` does. `kind` is its `--as`."""
        from facetdb.sql.executor import append
        from facetdb.transfer.importer import import_files

        return import_files(self._runner, paths, into, insert=append, **options)

    def export_file(self, name: str, path: PathLike, **options: Any) -> ExportReport:
        """Write whatever SQL calls `name` to a file, as `facetdb export` does."""
        from facetdb.transfer.exporter import export_file

        return export_file(self._runner, name, path, **options)

    def backup(
        self,
        path: PathLike,
        *,
        key: str | bytes | None = None,
        plain: bool = False,
        progress: Progress | None = None,
    ) -> CopyReport:
        """Write one snapshot to a new file, and verify it. The file is a database.

        It has this database's key, if any, unless it is given another `key` or is to be `plain`.
        """
        from facetdb.transfer.backup import backup, key_of_copy

        return backup(self._runner, os.fspath(path), key_of_copy(self._store, key, plain), progress)

    def copy_to(
        self,
        target: PathLike,
        *,
        key: str | bytes | None = None,
        plain: bool = False,
        progress: Progress | None = None,
        warehouse: PathLike | None = None,
    ) -> CopyReport:
        """Copy one snapshot to a new or empty database on any engine, and verify it.

        `key` and `plain` are as for `backup`. `warehouse` is an empty folder for the files of Hive
        tables, which a copy needs if it is on a server or has a key.
        """
        from facetdb.transfer.backup import copy, key_of_copy

        folder = None if warehouse is None else os.fspath(warehouse)
        copy_key = key_of_copy(self._store, key, plain)
        return copy(self._runner, os.fspath(target), copy_key, progress, folder)

    def copy_from(self, source: PathLike, *, progress: Progress | None = None) -> MoveReport:
        """Add all of another system's data, or none, and report what could not be carried.

        `source` is a redis://, mongodb://, bolt://, cassandra:// or postgresql:// URL, a SQLite
        file, or a folder that mongodump wrote. It is only read.
        """
        from facetdb.sql.executor import define
        from facetdb.transfer import moving

        return moving.copy(self._runner, os.fspath(source), define, progress)

    def info(self) -> Info:
        """The containers, with their records, sizes and indexes."""
        from facetdb.core.info import describe

        return self._runner.survey(describe)

    def describe_ring(
        self, bucket: str, namespace: str = "main", *, key: str | None = None
    ) -> Layout:
        """The nodes of a bucket's ring, their shares, and the replicas of a `key`."""
        from facetdb.models.buckets import lifecycle

        return lifecycle.describe(self._runner, _namespace(namespace), bucket, key)

    def check(self) -> list[str]:
        """Read everything, and describe each fault found. A sound database has none."""
        from facetdb.core import check

        return self._runner.survey(lambda txn: list(check.faults(txn)))

    def reclaim(self) -> None:
        """Finish freeing what is dropped or expired. Writers otherwise do it bit by bit."""
        from facetdb.core import reclaim
        from facetdb.models.warehouse import folders

        self._runner.read(lambda txn: gate.require(txn, ADMINISTER))
        folders.tidy(self._store)
        reclaim.finish(self._store)
        self._runner.read(reclaim.drop_stale_caches)

    def compact(self) -> tuple[int, int]:
        """Shrink the files, while other clients wait. Returns the bytes before and after."""
        before = self._store.size()
        self.reclaim()
        self._store.engine.compact()
        return before, self._store.size()

    def close(self) -> None:
        """Release the database. Open transactions are rolled back."""
        while self._servers:
            self._servers.pop().close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Visit(Database):
    def __repr__(self) -> str:
        return f"<facetdb.Database {self.name} as {self._runner.principal.user}>"

    def serve(self, **options: Any) -> Server:
        raise AccessDenied(
            "only the owner can serve the database, since clients log in by themselves"
        )

    def close(self) -> None:
        pass


def open(
    target: str | os.PathLike[str],
    *,
    key: str | bytes | None = None,
    create: bool = True,
    timeout: float = 30.0,
    idle_timeout: float = 60.0,
    log_retention: float = 86_400.0,
    clock: Callable[[], float] = time.time,
    spark: str | SparkSession | None = None,
    spark_staging: str | os.PathLike[str] | None = None,
) -> Database:
    """Open the database at a path or a postgresql:// URL. ":memory:" vanishes when closed.

    key: a passphrase or 32 random bytes, with which the file is encrypted.
    create: whether to make the database if there is none.
    timeout: seconds that a write waits for other writers before it raises `Busy`.
    idle_timeout: seconds after which an unused transaction or cursor lets go of its snapshot.
    log_retention: seconds for which a change feed's token stays valid.
    clock: gives the seconds since 1970, for expiry and for the timestamps of cells.
    spark: the URL of a Spark master, or a session, for `engine="spark"`.
    spark_staging: a folder or a URL that Spark's executors can read and write too.
    """
    store = Store(
        os.fspath(target),
        _model,
        _tallies,
        key=None if key is None else Key(key),
        create=create,
        timeout=timeout,
        idle_timeout=idle_timeout,
        log_retention=log_retention,
        clock=clock,
    )
    if spark is not None or spark_staging is not None:
        from facetdb.sql.spark import cluster

        try:
            cluster.attach(store, spark, spark_staging)
        except BaseException:
            store.close()
            raise
    return Database(store, OWNER)


def _namespace(namespace: str) -> str:
    if not namespace or not isinstance(namespace, str):
        raise InvalidArgument("a namespace is text, and cannot be empty; the default is 'main'")
    return namespace


# An import statement costs a microsecond each time it runs, which a point read would feel.
@cache
def _collection_class() -> type[Collection]:
    from facetdb.models.documents.client.collection import Collection

    return Collection


@cache
def _bucket_class() -> type[Bucket]:
    from facetdb.models.buckets.bucket import Bucket

    return Bucket


@cache
def _sql() -> Callable[..., Result]:
    from facetdb.sql.executor import execute

    return execute


@cache
def _cypher() -> Callable[..., Result]:
    from facetdb.sql.bridge import cypher

    return cypher


@cache
def _sparql() -> Callable[..., Result]:
    from facetdb.sql.sparql import execute

    return execute


@cache
def _cql() -> Callable[..., Result]:
    from facetdb.sql.cql import execute

    return execute


@cache
def _wide_class() -> type[WideTable]:
    from facetdb.models.wide.table import WideTable

    return WideTable
