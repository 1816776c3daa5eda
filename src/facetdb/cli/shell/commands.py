"""The commands that begin with a backslash. The help is made from their table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.cli.shell import Format
from facetdb.core import catalog, records
from facetdb.core.cancelling import Cancellation
from facetdb.core.columns import VARCHAR, Column
from facetdb.errors import InvalidArgument
from facetdb.languages import names
from facetdb.languages.contract import Answer
from facetdb.languages.scripts import statements
from facetdb.languages.table import AUTO, LANGUAGES
from facetdb.sql.names import from_text, spelled
from facetdb.sql.result import Result

if TYPE_CHECKING:
    from facetdb.cli.shell.driver import Shell

BARE = {"help": "?", "quit": "q", "exit": "q"}
"""What newcomers type, without a backslash."""

_INTRODUCTION = r"""Type a statement in any language. It is told from the text:

  SELECT * FROM orders LIMIT 5;           SQL
  MATCH (c:Customer) RETURN c LIMIT 5;    Cypher
  SELECT ?s WHERE { ?s ?p ?o } LIMIT 5;   SPARQL
  db.orders.find({total: {$gt: 40}})      MongoDB
  HGETALL cart:1                          Redis
  \cql SELECT * FROM events LIMIT 5;      CQL, which is named where it reads as SQL

BEGIN, COMMIT, ROLLBACK and USE apply to them all.
Tab completes, Ctrl-R searches the history, and Ctrl-C cancels.
"""


class Command(NamedTuple):
    run: Callable[[Shell, str], None]
    argument: str
    summary: str
    choices: Sequence[str] = ()


def run(shell: Shell, text: str) -> None:
    name, *rest = BARE.get(text.lower(), text[1:]).removesuffix(";").split(None, 1) or [""]
    argument = "".join(rest).strip()
    if name in (*LANGUAGES, AUTO):
        shell.language = name
        return
    if (command := COMMANDS.get(name)) is None:
        raise InvalidArgument(rf"there is no command \{name:.40}; \? lists them")
    is_optional = command.argument[:1] in ("", "[")
    fits = argument in command.choices if command.choices else bool(command.argument)
    if not (fits if argument else is_optional):
        wanted = "|".join(command.choices) or command.argument
        raise InvalidArgument(rf"write \{name} {wanted}".rstrip())
    command.run(shell, argument)


def _help(shell: Shell, argument: str) -> None:
    listed = [(rf"\{name} {each.argument}", each.summary) for name, each in COMMANDS.items()]
    listed += [
        (r"\LANGUAGE STATEMENT", f"Run it as {', '.join(LANGUAGES)}"),
        (r"\LANGUAGE", rf"Read everything in that language, until \{AUTO}"),
    ]
    lines = [f"  {usage:<21} {summary}" for usage, summary in listed]
    shell.printer.lines([*_INTRODUCTION.split("\n"), *lines])


def _quit(shell: Shell, argument: str) -> None:
    shell.has_quit = True


def _describe(shell: Shell, name: str) -> None:
    if not name:
        return shell.show("sql", partial(_containers, shell))
    known = {
        each.spelled(shell.session.namespace): each
        for each in names.containers(shell.session.runner)
    }
    written, own = known[name][:2] if name in known else from_text(name)
    place = written or shell.session.namespace, own
    shell.show("sql", partial(_fields, shell, spelled(place)))
    source = shell.session.runner.read(lambda txn: records.find_source(txn, *place))
    if source is not None and source.container.name and source.container.indexes:
        rows = [
            (
                each.name,
                ", ".join(field for field, _ in each.fields),
                "YES" if each.unique else "NO",
            )
            for each in source.container.indexes
        ]
        shell.show("sql", lambda _: _listing(("index", "fields", "unique"), rows))
    return None


def _containers(shell: Shell, cancellation: Cancellation) -> Answer:
    found = sorted(
        names.containers(shell.session.runner), key=lambda e: e.namespace in catalog.SHARED
    )
    rows = [(each.spelled(shell.session.namespace), each.model) for each in found]
    return _listing(("name", "model"), rows)


def _fields(shell: Shell, name: str, cancellation: Cancellation) -> Answer:
    rows = []
    [describe] = statements(f"DESCRIBE {name}", "sql")
    described = shell.session.run(describe, cancellation=cancellation).result
    for field, kind, nullable, key, default in described or ():
        rule = " KEY" if key else " NOT NULL" * (nullable == "NO")
        rows.append((field, kind + rule + f" DEFAULT {default}" * (default is not None)))
    return _listing(("field", "type"), rows)


def _listing(headings: Sequence[str], rows: list[Any]) -> Answer:
    return Answer(Result([Column(name, VARCHAR) for name in headings], rows))


def _format(shell: Shell, name: str) -> None:
    shell.printer.format = Format(name)


def _timing(shell: Shell, switch: str) -> None:
    shell.timing = switch == "on"


def _pager(shell: Shell, switch: str) -> None:
    shell.printer.pages = switch == "on"


_SWITCH = "on", "off"

COMMANDS = {
    "d": Command(_describe, "[NAME]", "List the containers, or one's fields and indexes"),
    "format": Command(_format, "NAME", f"Print answers as {', '.join(Format)}", list(Format)),
    "timing": Command(_timing, "on|off", "Say how long each statement takes", _SWITCH),
    "pager": Command(_pager, "on|off", "Page what does not fit the window", _SWITCH),
    "user": Command(
        lambda shell, name: shell.become(name), "[NAME]", "Act as a user, or as the owner again"
    ),
    "i": Command(lambda shell, file: shell.include(file), "FILE", "Run a script"),
    "?": Command(_help, "", "Show this"),
    "q": Command(_quit, "", "Leave, as Ctrl-D does"),
}
