"""`facetdb shell`: every language at one prompt, or from a script.

`driver` runs statements and `commands`, `printing` shows their answers, and `terminal` is the
prompt, which a script never loads.
"""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

import facetdb
from facetdb.cli.commands import Target
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import printable

_ADDS = re.compile(r"create|insert|merge|upsert|\bload\b|\A\\i\s", re.IGNORECASE)


class Format(StrEnum):
    table = "table"
    expanded = "expanded"
    csv = "csv"
    jsonl = "jsonl"


def shell_command(
    database: Target,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="A script to run. A pipe is read as one too."),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Read everything as sql, hive, cypher, cql, sparql, mongo or redis. "
            "[default: told from the text]",
        ),
    ] = None,
    format: Annotated[Format, typer.Option(help="How to print the answers.")] = Format.table,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Act under this user's grants and labels.")
    ] = None,
    no_history: Annotated[
        bool, typer.Option("--no-history", help="Keep nothing that is typed.")
    ] = False,
    key_file: KeyFile = None,
) -> None:
    """Run SQL, Cypher, CQL, SPARQL, MongoDB and Redis commands, at a prompt or from a script."""
    from facetdb.cli.shell.driver import Shell, language_of, read_script
    from facetdb.languages import table

    if language not in (None, table.AUTO):
        table.named(language or "")
    language = language or language_of(file or "", table.AUTO)
    script = None if file is None and sys.stdin.isatty() else read_script(file or "-")
    try:
        db = open_database(database, key_file, create=database == ":memory:")
    except facetdb.NotFound as missing:
        if script is None:
            typer.confirm(f"facetdb: {printable(str(missing))}. Create it?", abort=True, err=True)
        elif not _adds(script, language):
            raise missing from None
        db = open_database(database, key_file)
    with db, Shell(db, language, format, user, interactive=script is None) as shell:
        if script is None:
            from facetdb.cli.shell import terminal

            terminal.converse(shell, remembers=not no_history)
        else:
            raise typer.Exit(shell.run_script(script, "" if file in (None, "-") else file or ""))


def _adds(script: str, language: str) -> bool:
    """Whether it is of use in a new database. If not, the path was probably mistyped."""
    from facetdb.languages.scripts import statements

    for each in statements(script, language):
        if each.language == "redis":
            from facetdb.languages.redis import writes

            if writes(each.text):
                return True
        elif _ADDS.search(each.text):
            return True
    return False
