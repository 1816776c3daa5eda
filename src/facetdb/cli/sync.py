"""`facetdb sync`. No password is an argument, which other users could list."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

import facetdb
from facetdb.cli.opening import read_key
from facetdb.cli.output import say
from facetdb.cli.transfer import progress_bar
from facetdb.core.spelling import quantity
from facetdb.core.store import is_url

_SIDE = "A file, a postgresql:// URL, or a server's http(s)://user@host:port."


def _file(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=help)
    return option


def sync_command(
    first: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    bucket: Annotated[str, typer.Option(metavar="NAME", help="The bucket to reconcile.")],
    namespace: Annotated[str, typer.Option(metavar="NAME", help="The bucket's.")] = "main",
    create: Annotated[bool, typer.Option("--create", help="Make a missing database.")] = False,
    password_file: Annotated[
        str | None, _file("Holds a served side's password. [default: $FACETDB_PASSWORD]")
    ] = None,
    second_password_file: Annotated[str | None, _file("Holds B's, if it differs.")] = None,
    key_file: Annotated[str | None, _file("Holds the files' key. [default: $FACETDB_KEY]")] = None,
    second_key_file: Annotated[str | None, _file("Holds B's, if it differs.")] = None,
    plain: Annotated[bool, typer.Option("--plain", help="B has no key, though A has.")] = False,
    ca_file: Annotated[
        str | None, _file("The authorities to trust. [default: the system's]")
    ] = None,
    private_network: Annotated[
        bool, typer.Option("--private-network", help="Allow http:// beyond loopback.")
    ] = False,
) -> None:
    """Reconcile a bucket in two databases, in both directions.

    Only the differences move, and conflicts become siblings. It can be stopped and run again.
    """
    from rich.filesize import decimal

    from facetdb.transfer.served import is_served

    if plain and second_key_file is not None:
        raise facetdb.InvalidArgument("give --plain or --second-key-file, not both")
    key = second_key = read_key(key_file, "--key-file", "FACETDB_KEY")
    if plain or second_key_file is not None:
        second_key = None if plain else read_key(second_key_file, "--second-key-file", "")
    password = _password(password_file, "--password-file")
    second_password = _password(second_password_file, "--second-password-file")

    def side(target: str, key: str | bytes | None) -> facetdb.Database | str:
        if is_served(target):
            return target
        key = None if is_url(target) else key
        if create and not (is_url(target) or os.path.lexists(target)):
            return stack.enter_context(_on_trial(target, key))
        return stack.enter_context(facetdb.open(target, key=key, create=create))

    with ExitStack() as stack:
        report = facetdb.sync(
            side(first, key),
            side(second, second_key),
            bucket,
            namespace=namespace,
            password=os.environ.get("FACETDB_PASSWORD") if password is None else password,
            second_password=second_password,
            ca_file=ca_file,
            private_network=private_network,
            progress=stack.enter_context(progress_bar()),
        )
    sent, received = quantity(report.sent, "key"), quantity(report.received, "key")
    moved = f"{sent} sent, {received} received, {decimal(report.size)}"
    say(f"Synced {bucket}: {moved}")


@contextmanager
def _on_trial(path: str, key: str | bytes | None) -> Iterator[facetdb.Database]:
    """A new database, which a failure removes again unless anything has been put in it."""
    with facetdb.open(path, key=key) as db:
        try:
            yield db
        except BaseException:
            if not any(each.size or each.model == "bucket" for each in db.info().containers):
                db.close()
                Path(path).unlink(missing_ok=True)
            raise


def _password(file: str | None, option: str) -> str | None:
    """The file's name is not shown: it may be the password itself, given by mistake."""
    try:
        return None if file is None else Path(file).read_text("utf-8-sig").partition("\n")[0]
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise facetdb.InvalidArgument(f"cannot read the file that {option} names: {why}") from None
