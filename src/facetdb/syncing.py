"""`facetdb.sync`, which opens the two sides that `transfer.sync` reconciles."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from facetdb import database
from facetdb.core import catalog
from facetdb.database import Database
from facetdb.errors import InvalidArgument

if TYPE_CHECKING:
    from facetdb.transfer.sync import Progress, Side, SyncReport

Target = Database | str | os.PathLike[str]


def sync(
    first: Target,
    second: Target,
    bucket: str,
    *,
    namespace: str = "main",
    password: str | None = None,
    second_password: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    private_network: bool = False,
    timeout: float = 60.0,
    progress: Progress | None = None,
) -> SyncReport:
    """Give each of two databases the versions of a bucket that only the other has.

    Each is an open database, a path, a postgresql:// URL, or a server's http(s):// URL.

    password: that of the user whom an http(s):// URL names.
    second_password: the second side's, if both are served and it has another.
    ca_file: the authorities to trust, in place of the system's.
    private_network: whether http:// may be used beyond loopback.
    timeout: seconds to wait for a server's answer, or for other writers.
    """
    from facetdb.transfer import served
    from facetdb.transfer import sync as walk

    catalog.check_name(namespace, "namespace")
    catalog.check_name(bucket)
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
        raise InvalidArgument("timeout must be a positive number of seconds, up to a day")

    def side(target: Target, password: str | None) -> Side:
        if isinstance(target, Database):
            return walk.Opened(target._runner)
        if not isinstance(target, str | os.PathLike):
            raise InvalidArgument(
                f"a side of a sync is a database, a path or a URL, not a {type(target).__name__}"
            )
        if not served.is_served(name := os.fspath(target)):
            opened = stack.enter_context(database.open(name, create=False, timeout=timeout))
            return walk.Opened(opened._runner)
        link = served.Served(
            name, password, ca_file=ca_file, private_network=private_network, timeout=timeout
        )
        return stack.enter_context(closing(link))

    with ExitStack() as stack:
        one = side(first, password)
        other = side(second, password if second_password is None else second_password)
        return walk.sync(one, other, namespace, bucket, progress)
