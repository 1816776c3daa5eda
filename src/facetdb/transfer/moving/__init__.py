"""Copying another system's data into a database, beside whatever that already holds.

A source is a module with `copy(move, source)`, which only reads it. All that it writes is one
transaction that spills, since keys and the graph cannot be staged: a copy that fails, or is killed,
leaves nothing.
"""

import os
import re
from importlib import import_module

from facetdb.core.access import ADMINISTER
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate
from facetdb.core.store import is_url
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.transfer.files import Progress
from facetdb.transfer.moving.move import Define, Move, MoveReport

_MODULES = {
    **dict.fromkeys(("redis", "rediss"), "keys"),
    **dict.fromkeys(("mongodb", "mongodb+srv"), "mongo"),
    **{name + tls: "graph" for name in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")},
    "cassandra": "cql",
    **dict.fromkeys(("postgresql", "postgres"), "postgres"),
}
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


def is_foreign(source: str) -> bool:
    """Whether it is another system's. A PostgreSQL server or a file is looked at to tell."""
    name = _module_for(source)
    if name not in ("postgres", "sqlite"):
        return True
    return bool(import_module(f"{__name__}.{name}").is_foreign(source))


def copy(
    runner: Autocommit, source: str, define: Define, progress: Progress | None = None
) -> MoveReport:
    if not is_foreign(source):
        raise InvalidArgument(
            "the source is missing, or is no database of another system. Give a URL, a SQLite file "
            "or a mongodump folder; to copy a FacetDB database, open it and call copy_to."
        )
    module = import_module(f"{__name__}.{_module_for(source)}")

    def job() -> MoveReport:
        with runner.block(Mode.LOCKED, spills=True) as txn:
            gate.require(txn, ADMINISTER)
            move = Move(txn, define, progress)
            module.copy(move, source)
        return move.report()

    return runner.persist(job)


def _module_for(source: str) -> str:
    if url := _SCHEME.match(source):
        if url[1] not in _MODULES:
            known = "redis://, mongodb://, bolt://, cassandra:// and postgresql://"
            raise Unsupported(f"nothing can be copied from a {url[0]} URL; the sources are {known}")
        return _MODULES[url[1]]
    if os.path.isdir(source):
        return "dump"
    is_url(source)  # It refuses a mistyped URL, whose password a file's error would show.
    return "sqlite"
