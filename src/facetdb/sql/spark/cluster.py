"""A database's Spark: which one it is, and the sessions in which our work runs.

A process has one SparkContext. If it is the user's, it is never changed or stopped, and our
settings go into sessions of our own beside theirs. If we start it, it stops with the last database
that has used it.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from facetdb.core.store import Store
from facetdb.errors import InvalidArgument, StorageError, Unsupported, UsageError
from facetdb.models.warehouse import places
from facetdb.models.warehouse.cache import Cache
from facetdb.sql.spark.holdings import Holdings
from facetdb.sql.spark.staging import Staging
from facetdb.sql.syntax.common import HIVE, SQL

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_COMMON = {
    "session.timeZone": "UTC",
    "timestampType": "TIMESTAMP_LTZ",
    "caseSensitive": "false",
    "runSQLOnFiles": "false",
    "variable.substitute": "false",
    "parser.escapedStringLiterals": "false",
    "parser.quotedRegexColumnNames": "false",
    "files.ignoreMissingFiles": "false",
    "files.ignoreCorruptFiles": "false",
    "files.maxRecordsPerFile": "0",
    "parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "parquet.writeLegacyFormat": "false",
    "execution.pythonUDF.arrow.enabled": "false",
    **{
        f"parquet.{kind}RebaseModeIn{way}": "CORRECTED"
        for kind in ("datetime", "int96")
        for way in ("Read", "Write")
    },
}
_SETTINGS = {
    HIVE: {"ansi.enabled": "false", "groupByOrdinal": "true", "orderByOrdinal": "true"},
    SQL: {
        "ansi.enabled": "true",
        "groupByOrdinal": "false",
        "orderByOrdinal": "false",
        "decimalOperations.allowPrecisionLoss": "false",
        "legacy.decimal.retainFractionDigitsOnTruncate": "true",
    },
}
"""Each is `spark.sql.` and this. They decide what a query means, so a cluster's own give way."""

_AT_START = {
    "spark.app.name": "FacetDB",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    # For the rows of scripts: see `scripts.check_rows`. Nothing asks the metastore.
    "spark.sql.catalogImplementation": "hive",
    **{
        f"spark.{each}.defaultJavaOptions": "-Duser.timezone=UTC" for each in ("driver", "executor")
    },
    "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:facetdb;create=true",
}
_ON_LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


class Cluster:
    """One for each database. Nothing starts before the first `session`."""

    def __init__(self, store: Store) -> None:
        self._process = os.getpid()
        self.given: str | SparkSession | None = None
        self.master = ""
        self.staging = Staging(store, (store.cache_folder / "spark").as_posix())
        self.holdings = Holdings(store.local(Cache).chosen)
        store.local(Cache).on_forget = self.holdings.uncache
        self._base: SparkSession | None = None
        self._sessions: dict[str, SparkSession] = {}
        self._lock = threading.Lock()

    @property
    def is_local(self) -> bool:
        return self.master.startswith("local")

    def reaches(self, url: str) -> bool:
        """Whether the executors can surely read there, by where they read what is staged."""
        root = self.staging.root
        if places.is_local(url):
            return self.is_local or places.is_within(url, root)
        shared = 1 if url.startswith("s3:") else 3
        return url.split("/")[:shared] == root.split("/")[:shared]

    def for_hadoop(self, url: str) -> str:
        """What Spark calls a place that the executors reach."""
        if url.startswith("webhdfs:") and self._native_hdfs:
            return f"{self._native_hdfs}/{url.split('/', 3)[3]}"
        return f"file://{url}" if places.is_local(url) else re.sub("^s3:", "s3a:", url)

    @cached_property
    def _native_hdfs(self) -> str:
        """Spark's default file system, if it is the HDFS that we reach over WebHDFS.

        Its own protocol is the quicker, and the only one that PySpark's copy of Hadoop can speak.
        """
        base = self.base()
        settings = base._jsc.hadoopConfiguration()
        if not (default := settings.get("fs.defaultFS").rstrip("/")).startswith("hdfs:"):
            return ""
        folder = self.staging.folder()
        try:
            path = base._jvm.org.apache.hadoop.fs.Path(
                f"{default}/{folder.lease().split('/', 3)[3]}"
            )
            return str(default) if path.getFileSystem(settings).exists(path) else ""
        finally:
            folder.remove()

    def base(self) -> SparkSession:
        """The session as the user knows it."""
        if self._process != os.getpid():
            raise _forked()
        with self._lock:
            if self._base is None:
                given = self.given
                self._base = _context.joined(self, given) if isinstance(given, str) else given
            assert self._base is not None
            if self._base.sparkContext._jsc is None:
                raise UsageError("this database's Spark session has been stopped; open it again")
            return self._base

    def session(self, dialect: str) -> SparkSession:
        base = self.base()
        with self._lock:
            if dialect not in self._sessions:
                session = base.newSession()
                for name, value in (_COMMON | _SETTINGS[dialect]).items():
                    session.conf.set(f"spark.sql.{name}", value)
                self._sessions[dialect] = session
            return self._sessions[dialect]

    def close(self) -> None:
        if self._process == os.getpid():
            self.holdings.close()
            self.staging.close()
            _context.leave(self)


def attach(
    store: Store, spark: str | SparkSession | None, staging: str | os.PathLike[str] | None
) -> None:
    _refuse_encrypted(store)
    if spark is None:
        raise InvalidArgument("spark_staging is of no use without spark=, a master or a session")
    cluster = store.owned(Cluster)
    cluster.given, cluster.master = spark, _master_of(spark)
    if staging is not None:
        root = places.url(store, places.canonical(store, os.fspath(staging)))
        cluster.staging = Staging(store, root)
    elif not cluster.is_local:
        raise InvalidArgument(
            f"the executors of {cluster.master} cannot read this machine's files. Pass "
            "spark_staging=, a folder that they share with it, or s3://, hdfs:// or webhdfs://"
        )


def of(store: Store) -> Cluster:
    _refuse_encrypted(store)
    if (cluster := store.owned(Cluster)).given is None:
        raise UsageError(
            'this needs Spark, and the database was opened without; pass spark="local[*]", '
            "the URL of a master or a SparkSession to facetdb.open"
        )
    return cluster


def _refuse_encrypted(store: Store) -> None:
    if store.key is not None:
        raise Unsupported(
            "an encrypted database cannot use Spark, which would write its rows to plain files; "
            'use engine="local"'
        )


def _master_of(spark: Any) -> str:
    if isinstance(spark, str) and spark and not spark.startswith("sc://"):
        return spark
    if str(spark).startswith("sc://") or type(spark).__module__.startswith("pyspark.sql.connect"):
        raise Unsupported("Spark Connect is not supported; pass a master or a classic session")
    if not hasattr(spark, "newSession"):
        raise InvalidArgument(f"spark= is the URL of a master or a SparkSession, not {spark!r:.80}")
    return str(spark.sparkContext.master)


def _forked() -> UsageError:
    return UsageError("Spark cannot be used across a fork; open the database in the new process")


class _Context:
    """The process's SparkContext, for the databases that name a master."""

    def __init__(self) -> None:
        self._started: SparkSession | None = None
        self._users: set[Cluster] = set()
        self._process = 0
        self._lock = threading.Lock()

    def joined(self, cluster: Cluster, master: str) -> SparkSession:
        try:
            from pyspark import SparkContext
            from pyspark.sql import SparkSession
        except ImportError:
            raise Unsupported("Spark needs the extra facetdb[spark]") from None
        with self._lock:
            if self._process not in (0, os.getpid()):
                raise _forked()
            if (running := SparkContext._active_spark_context) is None:
                # Started on the main thread, it would take over the handling of Ctrl-C.
                with ThreadPoolExecutor(1) as pool:
                    self._started = pool.submit(_start, master).result()
            elif running.master != master:
                raise UsageError(
                    f"this process already runs Spark on {running.master}, and can have only "
                    f"one; pass that in the place of {master}"
                )
            self._users.add(cluster)
            self._process = os.getpid()
            return SparkSession.builder.getOrCreate()

    def leave(self, cluster: Cluster) -> None:
        with self._lock:
            self._users.discard(cluster)
            if not self._users and self._started is not None:
                started, self._started = self._started, None
                with suppress(Exception):  # Java may have gone first.
                    if started.sparkContext._jsc is not None:
                        started.stop()


_context = _Context()


def _start(master: str) -> SparkSession:
    from pyspark.sql import SparkSession

    from facetdb.sql.spark import faults

    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"in JAVA_HOME, {home}" if home else "on the PATH"
        raise Unsupported(f"Spark needs Java 17 or later, and there is none {where}")
    is_local = master.startswith("local")
    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    try:
        with _by_default(variables if is_local else {}):
            settings = _AT_START | (_ON_LOOPBACK if is_local else {})
            return SparkSession.builder.master(master).config(map=settings).getOrCreate()
    except Exception as error:
        raise StorageError(f"cannot start Spark on {master}: {faults.cause(error)}") from error


@contextmanager
def _by_default(variables: Mapping[str, str]) -> Iterator[None]:
    """Spark reads these only from the environment, as it starts."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
