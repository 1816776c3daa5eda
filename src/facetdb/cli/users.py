"""The commands that manage users. No password is an argument, which other users could list."""

import sys
from getpass import getpass
from typing import Annotated

import typer

import facetdb
from facetdb.cli.commands import Target
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import printable, say, table_lines
from facetdb.core.columns import quote

Name = Annotated[str, typer.Argument(metavar="NAME", help="The user.", show_default=False)]

_LISTING = """
    SELECT u.name, superuser, has_password AS password, coalesce(kerberos, '') AS kerberos,
        coalesce(string_agg(g.name, ', ' ORDER BY g.name), '') AS roles
    FROM admin.users u LEFT JOIN admin.grants g ON g.grantee = lower(u.name) AND privilege = 'ROLE'
    WHERE kind = 'user' GROUP BY 1, 2, 3, 4 ORDER BY lower(u.name)
"""

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="""Add, change, remove and list users.

    A password is asked for on a terminal, and is otherwise the first line of standard input.
    """,
)


@app.command("add")
def add_command(
    database: Target,
    name: Name,
    superuser: Annotated[
        bool, typer.Option("--superuser", help="It may do and see anything, and set the policy.")
    ] = False,
    kerberos: Annotated[
        str | None,
        typer.Option(metavar="NAME@REALM", help="It logs in as this, and has no password."),
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Add a user. From the first one on, every client must log in."""
    way, proof = ("PASSWORD", _password(name)) if kerberos is None else ("KERBEROS", kerberos)
    with open_database(database, key_file) as db:
        db.sql(f"CREATE USER {quote(name)} {way} ? {'SUPERUSER' * superuser}", [proof])
    say(f"Added {name}" + ", who has no grants yet" * (not superuser))


@app.command("password")
def password_command(database: Target, name: Name, key_file: KeyFile = None) -> None:
    """Give a user a new password."""
    with open_database(database, key_file, create=False) as db:
        db.as_user(name)  # So that nobody types a password for a mistyped name.
        db.sql(f"ALTER USER {quote(name)} PASSWORD ?", [_password(name)])
    say(f"Changed the password of {name}")


@app.command("remove")
def remove_command(database: Target, name: Name, key_file: KeyFile = None) -> None:
    """Remove a user, with all its grants. Its open connections can do no more."""
    with open_database(database, key_file, create=False) as db:
        db.as_user(name)  # DROP USER would also drop a role.
        db.sql(f"DROP USER {quote(name)}")
    say(f"Removed {name}")


@app.command("list")
def list_command(database: Target, key_file: KeyFile = None) -> None:
    """List the users, with their ways to log in and their roles."""
    with open_database(database, key_file, create=False) as db:
        users = db.sql(_LISTING)
    print(*table_lines(users.columns, users.fetchall()), sep="\n")


def _password(name: str) -> str:
    try:
        if not sys.stdin.isatty():
            password = sys.stdin.readline().removesuffix("\n").removesuffix("\r")
        elif (password := getpass(printable(f"Password for {name}: "))) != getpass("Again: "):
            raise facetdb.InvalidArgument("the two passwords differ; nothing was changed")
    except EOFError:
        password = ""
    except UnicodeError:
        raise facetdb.InvalidArgument("the password is not valid text") from None
    if not password:
        raise facetdb.InvalidArgument("no password was given; type one, or pipe one line in")
    return password
