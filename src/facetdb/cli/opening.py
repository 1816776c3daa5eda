"""How every command opens its database. No key is an argument, which other users could list."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

import facetdb

KeyFile = Annotated[
    str | None,
    typer.Option(
        "--key-file", metavar="FILE", help="Holds the database's key. [default: $FACETDB_KEY]"
    ),
]


def open_database(
    target: str,
    key_file: str | None,
    *,
    create: bool = True,
    spark: str | None = None,
    spark_staging: str | None = None,
) -> facetdb.Database:
    key = read_key(key_file, "--key-file", "FACETDB_KEY")
    return facetdb.open(target, create=create, key=key, spark=spark, spark_staging=spark_staging)


def read_key(file: str | None, option: str, variable: str) -> str | bytes | None:
    """The key in a file, or else in a variable: a passphrase, or `hex:` and a raw key's digits."""
    if file is None:
        text = os.environ.get(variable)
    else:
        # The name is not shown: it may be the key itself, given by mistake.
        try:
            text = Path(file).read_text(encoding="utf-8-sig").rstrip("\n")
        except OSError as error:
            raise facetdb.InvalidArgument(
                f"cannot read the file that {option} names: {error.strerror}"
            ) from None
        except UnicodeError:
            raise facetdb.InvalidArgument(
                f"the file that {option} names is not UTF-8; write a raw key as hex: and 64 digits"
            ) from None
    if text is None or not text.startswith("hex:"):
        return text
    if not re.fullmatch(r"hex:[0-9A-Fa-f]{64}", text):
        raise facetdb.InvalidArgument("a key that begins with hex: must go on with 64 hex digits")
    return bytes.fromhex(text.removeprefix("hex:"))
