"""SET, USE, ADD FILE and CACHE TABLE, which change a session or a process, and no data."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from facetdb.core import catalog
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.columns import quote
from facetdb.errors import NotFound, Unsupported
from facetdb.models.tables import views
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse import cache as caches
from facetdb.sql import evaluation, names
from facetdb.sql.context import LOCAL, SCRIPTS, Context
from facetdb.sql.hive import naming
from facetdb.sql.hive.syntax.controls import AddFiles, Cache, Set, Use
from facetdb.sql.settings import Settings
from facetdb.sql.warehouse import guards

STATED = {
    "hive.exec.dynamic.partition": "true",
    "hive.exec.dynamic.partition.mode": "nonstrict",
    "hive.exec.default.partition.name": "__HIVE_DEFAULT_PARTITION__",
    "hive.exec.compress.output": "false",
    "hive.enforce.bucketing": "true",
    "hive.enforce.sorting": "true",
    "hive.groupby.position.alias": "true",
    "hive.orderby.position.alias": "true",
    "hive.groupby.orderby.position.alias": "true",
    "hive.mapred.mode": "nonstrict",
    "hive.mapred.supports.subdirectories": "true",
    "hive.resultset.use.unique.column.names": "false",
    "hive.support.concurrency": "true",
    "hive.support.quoted.identifiers": "column",
    "hive.txn.manager": "org.apache.hadoop.hive.ql.lockmgr.DbTxnManager",
    "hive.cli.print.header": "true",
    "mapred.input.dir.recursive": "true",
    "mapred.output.compress": "false",
    "mapreduce.input.fileinputformat.input.dir.recursive": "true",
    "mapreduce.output.fileoutputformat.compress": "false",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.casesensitive": "false",
    "spark.sql.session.timezone": "UTC",
    "spark.sql.sources.partitionoverwritemode": "dynamic",
}
"""Settings of which one value says what is done anyway. The others are refused."""
TUNING = (
    *("hive.auto.convert.*", "hive.cbo.*", "hive.compactor.*", "hive.compute.query.using.stats"),
    *("hive.exec.compress.intermediate", "hive.exec.max.*", "hive.exec.mode.local.auto*"),
    *("hive.exec.parallel*", "hive.exec.reducers.*", "hive.execution.engine", "hive.fetch.task.*"),
    *("hive.groupby.skewindata", "hive.input.format", "hive.map.aggr*", "hive.mapjoin.*"),
    *("hive.merge.*", "hive.optimize.*", "hive.skewjoin.*", "hive.stats.*", "hive.tez.*"),
    *("hive.vectorized.*", "mapred.child.*", "mapred.compress.map.output", "mapred.job.*"),
    *("mapred.map.*", "mapred.max.split.*", "mapred.min.split.*", "mapred.reduce.*"),
    *("mapreduce.input.fileinputformat.split.*", "mapreduce.job.*", "mapreduce.map.*"),
    *("mapreduce.reduce.*", "mapreduce.task.*", "spark.sql.adaptive.*"),
    *("spark.sql.autobroadcastjointhreshold", "spark.sql.shuffle.partitions", "tez.*"),
)
"""Settings that tell a cluster how to work, and change no answer. Any value is accepted."""

_TUNING = re.compile("|".join(re.escape(each).replace(r"\*", ".*") for each in TUNING))
_MAX_FILES = 100


def set_(context: Context, statement: Set) -> None:
    """Without a name, it forgets all of Hive's settings."""
    client, (name, value) = context.client, (statement.name, statement.value)
    if not name:
        client.settings, client.lasting = _without(client.settings), _without(client.lasting)
    elif name in STATED and value.lower() != STATED[name].lower():
        raise Unsupported(f"{name} = {value} is not supported; it is always {STATED[name]}")
    elif _is_hives(name):
        client.change(name, value, local=False)
    elif ":" in name:
        raise Unsupported(f"variables such as {name} are not supported; use parameters")
    else:
        raise NotFound(f"the setting {name} is not supported").coded("42704")


def settings(context: Context) -> dict[str, str]:
    values = context.client.settings.values
    return STATED | {name: value for name, value in values.items() if _is_hives(name)}


def use(context: Context, statement: Use) -> None:
    namespace = naming.database(context, statement.database)
    context.client.change("search_path", quote(namespace), local=False)


def add_files(context: Context, statement: AddFiles) -> None:
    guards.require(context, SCRIPTS)
    files = dict(context.client.files)
    for path in (naming.text(context, each) or "" for each in statement.paths):
        path = path.removeprefix("file://")
        if "://" in path:
            raise Unsupported(f"ADD FILE takes files of this machine, and {path} is none")
        if not os.path.isfile(path):
            raise NotFound(f"there is no file {path}").coded("58P01")
        files[os.path.basename(path)] = os.path.abspath(path)
    if len(files) > _MAX_FILES:
        raise Unsupported(f"a session keeps {_MAX_FILES} added files").coded("54000")
    context.client.files = files


def cache(context: Context, statement: Cache) -> None:
    """Spark goes by the same choice. Locally, what is not a Hive table has its mirror built."""
    held, name = context.txn.store.local(caches.Cache), statement.name
    if name is None:
        chosen = catalog.containers(context.txn)
    elif statement.if_exists and names.find(context, name, SELECT) is None:
        return
    else:
        chosen = list(_containers(context, name))
    if statement.tag != "CACHE TABLE":
        for container in chosen:
            held.forget(container.id)
        return
    held.chosen.update(container.id for container in chosen)
    if name is not None and not statement.lazy and context.client.engine == LOCAL:
        evaluation.answer(context, f"SELECT count(*) FROM {names.spelled(name)}")


def _containers(context: Context, name: Name) -> Iterator[Container]:
    """A view stands for what it reads."""
    container = names.find(context, name, SELECT)
    if container is not None and container.model == views.MODEL:
        for read in views.of(container).reads:
            yield from _containers(context, read)
    elif (source := names.source(context, name)) is not None:
        yield source.container
    else:
        raise names.missing(context, name)


def _is_hives(name: str) -> bool:
    return name in STATED or bool(_TUNING.fullmatch(name))


def _without(old: Settings) -> Settings:
    return Settings({name: value for name, value in old.values.items() if not _is_hives(name)})
