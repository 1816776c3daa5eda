"""The commands that query and index a collection of XML documents."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import facetdb
from facetdb.cli.commands import Format, Target, print_rows
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import printable
from facetdb.core.records import place_of

if TYPE_CHECKING:
    from facetdb.models.xml.collection import XmlCollection

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Query and index a collection of XML."
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The collection, or NAMESPACE.NAME.")]
Expression = Annotated[str, typer.Argument(metavar="XPATH", help="In XPath 1.0.")]
Prefixes = Annotated[
    list[str] | None, typer.Option("--ns", metavar="PREFIX=URI", help="May be repeated.")
]
Variables = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=TEXT", help="May be repeated.")
]
Document = Annotated[str | None, typer.Option(metavar="NAME", help="The context item.")]
Folder = Annotated[
    str | None, typer.Option(metavar="DIR", help="Let it import and read the files in this folder.")
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="0 is no limit.")]


@app.command("xpath")
def xpath_command(
    database: Target,
    name: Name,
    expression: Expression,
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.table,
    ns: Prefixes = None,
    var: Variables = None,
    timeout: Timeout = 60,
    key_file: KeyFile = None,
) -> None:
    """Print what an XPath gives in each document."""
    with _opened(database, name, key_file) as documents:
        found = documents.xpath(
            expression, _variables(var), namespaces=_prefixes(ns), timeout=timeout or None
        )
    print_rows(["name", "value"], [(each.name, _whole(each.value)) for each in found], format)


@app.command("find")
def find_command(
    database: Target,
    name: Name,
    condition: Expression,
    explain: Annotated[bool, typer.Option("--explain", help="Name the indexes instead.")] = False,
    ns: Prefixes = None,
    var: Variables = None,
    timeout: Timeout = 60,
    key_file: KeyFile = None,
) -> None:
    """Print the names of the documents for which an XPath is true."""
    variables, prefixes = _variables(var), _prefixes(ns)
    with _opened(database, name, key_file) as documents:
        if explain:
            indexes = documents.explain(condition, variables, namespaces=prefixes)
            lines = [f"index {each}" for each in indexes] or ["scan"]
        else:
            lines = documents.find(
                condition, variables, namespaces=prefixes, timeout=timeout or None
            )
    for line in lines:
        print(printable(line))


@app.command("index")
def index_command(
    database: Target,
    name: Name,
    path: Expression,
    drop: Annotated[bool, typer.Option("--drop", help="Drop the index instead.")] = False,
    ns: Prefixes = None,
    key_file: KeyFile = None,
) -> None:
    """Index the values at a path."""
    with _opened(database, name, key_file) as documents:
        if drop:
            documents.drop_index(path)
        else:
            documents.create_index(path, namespaces=_prefixes(ns))
    print("OK", file=sys.stderr)


@app.command("xquery")
def xquery_command(
    database: Target,
    name: Name,
    text: Annotated[str, typer.Argument(help="The XQuery, or - to read it from standard input.")],
    document: Document = None,
    folder: Folder = None,
    var: Variables = None,
    timeout: Timeout = 60,
    key_file: KeyFile = None,
) -> None:
    """Print the items of an XQuery, one a line. Maps and arrays are JSON."""
    text = sys.stdin.read() if text == "-" else text
    with _opened(database, name, key_file) as documents:
        items = documents.xquery(
            text, _variables(var), document=document, folder=folder, timeout=timeout or None
        )
    for item in items:
        _write(item if isinstance(item, str) else _json(item), "\n")


@app.command("xslt")
def xslt_command(
    database: Target,
    name: Name,
    stylesheet: Annotated[str, typer.Argument(metavar="FILE", help="Or - for standard input.")],
    document: Document = None,
    folder: Folder = None,
    var: Variables = None,
    timeout: Timeout = 60,
    key_file: KeyFile = None,
) -> None:
    """Print a stylesheet's output for a --document, or else that of its xsl:initial-template."""
    given = sys.stdin.buffer.read() if stylesheet == "-" else Path(stylesheet)
    with _opened(database, name, key_file) as documents:
        output = documents.xslt(
            given, _variables(var), document=document, folder=folder, timeout=timeout or None
        )
    _write(output)


@contextmanager
def _opened(database: str, name: str, key_file: str | None) -> Iterator[XmlCollection]:
    with open_database(database, key_file, create=False) as db:
        namespace, own = db._runner.read(lambda txn: place_of(txn, name))
        yield db.xml(own, namespace)


def _variables(given: list[str] | None) -> dict[str, str]:
    return _assigned(given, "--var is NAME=TEXT")


def _prefixes(given: list[str] | None) -> dict[str, str]:
    return _assigned(given, "--ns is PREFIX=URI")


def _assigned(given: list[str] | None, usage: str) -> dict[str, str]:
    """The value may have an equals sign of its own."""
    for text in given or ():
        if text.find("=") < 1:
            raise facetdb.InvalidArgument(f"{usage}, not {text!r}")
    return dict(text.split("=", 1) for text in given or ())


def _whole(value: Any) -> Any:
    """XPath has only doubles, and spells a count without a point."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _json(value: Any) -> str:
    """Decimals keep all their digits."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_json(str(key))}: {_json(it)}' for key, it in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _write(text: str, end: str = "") -> None:
    """XML declares UTF-8, whatever the terminal has."""
    sys.stdout.buffer.write((text + end).encode())
