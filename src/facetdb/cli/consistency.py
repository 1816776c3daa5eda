"""The command that measures a ring's availability, latency and consistency."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import facetdb
from facetdb.cli.commands import Format
from facetdb.cli.output import say, table_lines, write_rows

if TYPE_CHECKING:
    from facetdb.models.buckets.consistency.plan import Work
    from facetdb.models.buckets.consistency.report import Results


def consistency_command(
    ring: Annotated[str, typer.Argument(metavar="RING", help="Such as cassandra://host1,host2.")],
    n: Annotated[str, typer.Option("--n", metavar="LIST", help="Replicas of each key.")] = "3",
    r: Annotated[
        str, typer.Option("--r", metavar="LIST", help="Replicas that a read waits for.")
    ] = "one,quorum",
    w: Annotated[
        str, typer.Option("--w", metavar="LIST", help="Replicas that a write waits for, or any.")
    ] = "one,quorum",
    operations: Annotated[int, typer.Option(help="The most calls for each setting.")] = 10_000,
    seconds: Annotated[float, typer.Option(help="The most time for each setting.")] = 30,
    clients: Annotated[int, typer.Option(help="How many make calls at once.")] = 8,
    keys: Annotated[int, typer.Option(help="How many they share.")] = 8,
    writes: Annotated[float, typer.Option(help="The share of calls that are puts.")] = 0.5,
    value_size: Annotated[int, typer.Option(metavar="BYTES", help="Of each value.")] = 100,
    seed: Annotated[int, typer.Option(help="Fixes each client's calls and keys.")] = 0,
    format: Annotated[Format, typer.Option(help="How to print the results.")] = Format.table,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="Draw them as SVG too.")] = None,
) -> None:
    """Measure availability, latency and stale reads on a Cassandra ring.

    Every combination of the lists --n, --r and --w is run on a scratch bucket, which is dropped
    afterwards. For example: --n 3 --r 1,2 --w 1,2,any
    """
    from facetdb.models.buckets.consistency import analysis, plan, scratch, workload

    settings = plan.settings(n, r, w)
    work = plan.Work(operations, seconds, clients, keys, writes, value_size, seed)
    work.check()
    if plot is not None:
        _check_plot(plot)
    results: dict[plan.Setting, analysis.Measures] = {}
    try:
        with facetdb.open(":memory:") as db:
            # The greatest N goes first, so that a ring with too few nodes refuses it at once.
            for replicas in sorted({setting.n for setting in settings}, reverse=True):
                with scratch.bucket(db, ring, replicas, _say) as bucket:
                    for setting in (each for each in settings if each.n == replicas):
                        _say(f"Measuring {setting}")
                        results[setting] = analysis.analyse(workload.record(bucket, setting, work))
    finally:
        if results:  # The settings that were finished are worth having, whatever ended the run.
            results = {each: results[each] for each in settings if each in results}
            try:
                _print(results, format)
            finally:
                if plot is not None:
                    _draw(results, work, plot)


def _print(results: Results, format: Format) -> None:
    from facetdb.models.buckets.consistency import report

    if format is Format.table:
        for table in (report.service_table(results), report.anomaly_table(results)):
            print(*table_lines(*report.split(table)), "", sep="\n")
        print(*report.notes(results), sep="\n")
    else:
        write_rows(*report.split(report.records(results)), format.value)


def _check_plot(file: str) -> None:
    if Path(file).suffix.lower() != ".svg":
        raise facetdb.InvalidArgument(f"--plot writes SVG, so its file must end in .svg: {file}")
    folder = os.path.dirname(file) or "."
    if not os.path.isdir(folder):
        raise facetdb.InvalidArgument(f"--plot cannot write {file}: there is no folder {folder}")
    if os.path.isdir(file) or not os.access(file if os.path.exists(file) else folder, os.W_OK):
        raise facetdb.InvalidArgument(f"--plot cannot write {file}; name another file")


def _draw(results: Results, work: Work, file: str) -> None:
    from facetdb.models.buckets.consistency import plot

    try:
        Path(file).write_text(plot.svg(results, str(work)), encoding="utf-8")
    except OSError as error:
        raise facetdb.StorageError(f"cannot write {file}: {error.strerror}") from error


def _say(message: str) -> None:
    # A terminal that has hung up must not keep the scratch bucket from being dropped.
    with suppress(OSError):
        say(message)
