"""The `facetdb` command.

Data goes to standard output, progress and errors to standard error, and a failure exits non-zero.
Each command imports what it needs when it runs, so that the others start quickly.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Annotated

import typer

from facetdb.cli import operations, users, xml
from facetdb.cli.commands import (
    cql_command,
    cypher_command,
    demo_command,
    sparql_command,
    sql_command,
)
from facetdb.cli.consistency import consistency_command
from facetdb.cli.mapreduce import mapreduce_command
from facetdb.cli.output import printable
from facetdb.cli.ring import ring_command
from facetdb.cli.serve import serve_command
from facetdb.cli.shell import shell_command
from facetdb.cli.sync import sync_command
from facetdb.cli.transfer import export_command, import_command
from facetdb.core.store import masked
from facetdb.errors import Error

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo_command)
app.command("import")(import_command)
app.command("export")(export_command)
app.command("shell")(shell_command)
app.command("sql")(sql_command)
app.command("cypher")(cypher_command)
app.command("cql")(cql_command)
app.command("sparql")(sparql_command)
app.add_typer(xml.app, name="xml")
app.command("mapreduce")(mapreduce_command)
app.command("serve")(serve_command)
app.add_typer(users.app, name="user")
app.command("info")(operations.info_command)
app.command("check")(operations.check_command)
app.command("backup")(operations.backup_command)
app.command("copy")(operations.copy_command)
app.command("sync")(sync_command)
app.command("compact")(operations.compact_command)
app.command("ring")(ring_command)
app.command("consistency")(consistency_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"facetdb {version('facetdb')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """One database for keys, documents, wide columns, graphs and tables."""


def main(arguments: list[str] | None = None) -> None:
    try:
        with _orderly_exits():
            status = app(arguments, prog_name="facetdb", standalone_mode=False) or 0
    except Error as error:
        _complain(f"facetdb: {error}", arguments)
        status = 1
    except typer.Abort:
        status = 1
    except typer.TyperException as misuse:
        with redirect_stderr(StringIO()) as shown:
            misuse.show()  # type: ignore[attr-defined]
        _complain(shown.getvalue().rstrip(), arguments)
        status = misuse.exit_code
    sys.exit(status)


def _complain(message: str, arguments: list[str] | None) -> None:
    """A URL in the wrong place is quoted as a command, a value or a path. Hide its password."""
    given = sys.argv[1:] if arguments is None else arguments
    given = given + [word.partition("=")[2] for word in given if word.startswith("-")]
    for word in sorted(given, key=len, reverse=True):
        for spelling in (word, repr(word)[1:-1], os.path.normpath(word), os.path.basename(word)):
            message = message.replace(spelling, masked(spelling))
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


@contextmanager
def _orderly_exits() -> Iterator[None]:
    """Have a request to stop unwind the stack as Ctrl-C does, so that drafts are removed."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main = threading.current_thread() is threading.main_thread()
    fatal = [number for number in numbers if on_main and signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
    if received:
        sys.exit(128 + received[0])
