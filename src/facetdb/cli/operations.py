"""The commands that look after a whole database."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import facetdb
from facetdb.cli.commands import Target
from facetdb.cli.opening import KeyFile, open_database, read_key
from facetdb.cli.output import printable, say, table_lines
from facetdb.cli.transfer import opened_or_made, progress_bar
from facetdb.core.check import UNCHECKED
from facetdb.core.spelling import quantity

if TYPE_CHECKING:
    from facetdb.transfer.backup import CopyReport
    from facetdb.transfer.moving.move import MoveReport

_INCOMPLETE = 3
"""The exit status of a copy that was made, but lacks data. A failure has 1, and a misuse 2."""

NewKeyFile = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Holds the copy's key. [default: $FACETDB_NEW_KEY, or the same key]"
    ),
]
Plain = Annotated[bool, typer.Option("--plain", help="Do not encrypt the copy.")]


def check_command(database: Target, key_file: KeyFile = None) -> None:
    """Read the whole database and report any damage."""
    with open_database(database, key_file, create=False) as db:
        faults = db.check()
    print(*map(printable, faults or ["ok"]), sep="\n")
    if faults and all(f": {UNCHECKED}: " in fault for fault in faults):
        raise facetdb.StorageError("no damage was found, but not everything could be checked")
    if faults:
        raise facetdb.Corrupt("the database is damaged; restore it from a backup")


def info_command(database: Target, key_file: KeyFile = None) -> None:
    """List the containers, with their sizes and indexes."""
    with open_database(database, key_file, create=False) as db:
        info = db.info()
    rows: list[tuple[Any, ...]] = []
    for container in info.containers:
        records = container.records
        is_unknown = container.model in ("hive", "bucket") and not records
        count = "unknown" if is_unknown else sum(records.values())
        rows.append((container.name, container.model, count, container.size))
        if container.uncounted:
            say(f"{container.name} was not counted: {container.uncounted}")
        rows += [(f"  {name}", "", n, "") for name, n in records.items() if name != container.name]
        for index in container.indexes:
            fields = ", ".join(name + " desc" * (way < 0) for name, way in index.fields)
            kind = f"{'unique ' * index.unique}index on {fields}"
            rows.append((f"  {index.name}", kind, index.entries, index.size))
    print(printable(f"{info.name}: format {info.format}, {_size(info.size)} on disk"), end="\n\n")
    print(*table_lines(["name", "kind", "records", "bytes"], rows), sep="\n")


def backup_command(
    database: Target,
    path: Annotated[str, typer.Argument(metavar="FILE", help="A new file.", show_default=False)],
    key_file: KeyFile = None,
    new_key_file: NewKeyFile = None,
    plain: Plain = False,
) -> None:
    """Write a consistent, verified copy to a file, while writers go on.

    The file is a database: open it as it is, or restore it with copy.
    """
    with open_database(database, key_file, create=False) as db, progress_bar() as progress:
        report = db.backup(path, key=_new_key(new_key_file), plain=plain, progress=progress)
    _report("Backed up", report)


def copy_command(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A database, or another system's URL or file.")
    ],
    database: Annotated[
        str, typer.Argument(metavar="DB", help="New or empty, unless SOURCE is another system.")
    ],
    key_file: KeyFile = None,
    new_key_file: NewKeyFile = None,
    plain: Plain = False,
    warehouse: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="For Hive tables' files. [default: DB-warehouse]"),
    ] = None,
) -> None:
    """Copy a database to a file or a server, and verify the copy.

    SOURCE may also be redis://, mongodb://, bolt://, cassandra://, an ordinary PostgreSQL or SQLite
    database, or a mongodump folder. Its data is then added to DB, and the exit status is 3 if any
    was left behind.
    """
    from facetdb.transfer import moving

    if moving.is_foreign(source):
        if warehouse is not None:
            raise facetdb.InvalidArgument("--warehouse is only for copying a FacetDB database")
        key = _new_key(new_key_file)
        if plain and key is not None:
            raise facetdb.InvalidArgument("a copy cannot both have a key and be plain")
        if key is None and not plain:
            key = read_key(key_file, "--key-file", "FACETDB_KEY")
        elif key_file is not None:
            raise facetdb.InvalidArgument(
                "another system has no key, so --key-file is that of DB; give it without --plain, "
                "--new-key-file and FACETDB_NEW_KEY"
            )
        with opened_or_made(database, key) as db:
            with progress_bar() as progress:
                moved = db.copy_from(source, progress=progress)
            _report_move(moved, db.name)  # Closing may take long, and be interrupted.
        if moved.left_behind:
            raise typer.Exit(_INCOMPLETE)
        return
    with open_database(source, key_file, create=False) as db, progress_bar() as progress:
        report = db.copy_to(
            database,
            key=_new_key(new_key_file),
            plain=plain,
            progress=progress,
            warehouse=warehouse,
        )
    _report("Copied", report)


def compact_command(database: Target, key_file: KeyFile = None) -> None:
    """Return unused space to the file system. Other clients wait meanwhile."""
    with open_database(database, key_file, create=False) as db:
        before, after = db.compact()
    say(f"Compacted from {_size(before)} to {_size(after)}")


def _report(done: str, report: "CopyReport") -> None:
    files = f" and {report.files:,} files ({_size(report.file_size)})" if report.files else ""
    what = f"{report.keys:,} keys ({_size(report.size)}){files}"
    say(f"{done} {what} to {report.target}, and verified")
    if report.not_copied:
        names = ", ".join(report.not_copied)
        say(f"Files at a LOCATION of their own were not copied. These tables read them: {names}")


def _report_move(report: "MoveReport", target: str) -> None:
    part = "part of " * bool(report.left_behind)
    say(f"Copied {part}{report.source} to {target}, and verified the counts")
    width = min(40, max((len(each.name) for each in report.copied), default=0))
    for each in report.copied:
        say(f"  {each.name:{width}}  {quantity(each.records, each.noun)}")
    for heading, remarks in [
        ("Changed:", [each for each in report.changed if each not in report.left_behind]),
        ("Not carried:", [each for each in report.not_carried if each not in report.left_behind]),
        ("Data left behind:", report.left_behind),
    ]:
        for line in [heading, *(f"  {each}" for each in remarks)] if remarks else ():
            say(line)


def _new_key(file: str | None) -> str | bytes | None:
    return read_key(file, "--new-key-file", "FACETDB_NEW_KEY")


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
