"""The command that runs Hadoop-streaming programs."""

import os
import sys
from typing import Annotated

import typer

import facetdb
from facetdb.cli.opening import KeyFile, read_key
from facetdb.cli.output import printable
from facetdb.cli.transfer import Database
from facetdb.cli.transfer import _option as option
from facetdb.core.spelling import quantity


def mapreduce_command(
    database: Database,
    mapper: Annotated[
        str, option("--mapper", "COMMAND", "Reads records, and writes KEY TAB VALUE.")
    ],
    reducer: Annotated[str, option("--reducer", "COMMAND", "Reads those lines, sorted by key.")],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE...", help="A container, a query, or files."),
    ] = None,
    inputs: Annotated[
        list[str] | None, option("--input", "SOURCE", "The same, as Hadoop takes it.")
    ] = None,
    combiner: Annotated[
        str | None, option("--combiner", "COMMAND", "Shrinks a mapper's lines, sorted by key.")
    ] = None,
    into: Annotated[
        str | None, option("--into", "NAME", "A container to write, in place of standard output.")
    ] = None,
    replace: Annotated[bool, option("--replace", None, "Replace what it holds.")] = False,
    dialect: Annotated[str | None, option("--dialect", "NAME", "Of a query: sql or hive.")] = None,
    encoding: Annotated[str | None, option("--encoding", "NAME", "Of files, if not UTF-8.")] = None,
    engine: Annotated[str, option("--engine", "NAME", "local (the default) or spark.")] = "local",
    spark: Annotated[str | None, option("--spark", "MASTER", "Spark's master.")] = None,
    staging: Annotated[
        str | None, option("--spark-staging", "FOLDER", "One that Spark's executors can read.")
    ] = None,
    workers: Annotated[
        int | None, option("--workers", "N", "Mappers to run at once. [default: one a core]")
    ] = None,
    memory: Annotated[
        int | None, option("--memory", "MB", "For each process's buffer. [default: 96]")
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Run Hadoop-streaming programs over a container, a query or files."""
    from facetdb.sql.mapreduce import jobs
    from facetdb.sql.mapreduce.files import looks_like_path
    from facetdb.sql.mapreduce.inputs import Reading
    from facetdb.sql.mapreduce.streaming import Programs

    if not (given := [*(sources or ()), *(inputs or ())]):
        raise typer.BadParameter("name a container, a query or files to read")
    if replace and into is None:
        raise typer.BadParameter("--replace needs --into")
    if (spark or staging) and engine != "spark":
        raise typer.BadParameter("--spark and --spark-staging need --engine spark")
    job = Programs(mapper, reducer, combiner, jobs.buffer_bytes(memory), os.getcwd())
    source = given if len(given) > 1 else given[0]
    reading = Reading(source, dialect=dialect, encoding=encoding, as_lines=True)
    key = read_key(key_file, "--key-file", "FACETDB_KEY")
    creates = database == ":memory:" or (into is not None and all(map(looks_like_path, given)))
    with facetdb.open(database, create=creates, key=key, spark=spark, spark_staging=staging) as db:
        task = jobs.Task(db._runner, job, reading, engine, workers)
        if into is not None:
            count = task.write(into, replace)
            print(f"OK, {quantity(count, 'row')}", file=sys.stderr)
        else:
            with task.pairs() as batches:
                for pairs in batches:
                    _print(pairs)
    for what, count in reading.counters.items():
        if count:
            print(f"{what.replace('_', ' ')}: {count:,}", file=sys.stderr)


def _print(pairs: list[tuple[str, str | None]]) -> None:
    """As the reducer wrote them, but that a terminal is given nothing to obey."""
    lines = ([key] if value is None else [key, *value.split("\t")] for key, value in pairs)
    if sys.stdout.isatty():
        lines = (list(map(printable, fields)) for fields in lines)
    text = "".join("\t".join(fields) + "\n" for fields in lines)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
