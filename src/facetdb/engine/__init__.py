"""Ordered, transactional maps from bytes to bytes. `contract` says what each one promises."""

from importlib.util import find_spec

from facetdb.engine.contract import Engine
from facetdb.engine.encryption import Key
from facetdb.engine.targets import is_url
from facetdb.errors import Unsupported


def open_engine(target: str, *, create: bool, timeout: float, key: Key | None = None) -> Engine:
    """Open the engine that `target` names. A writer waits `timeout` seconds for its turn."""
    if not is_url(target):
        from facetdb.engine.sqlite import SQLiteEngine

        return SQLiteEngine(target, create=create, timeout=timeout, key=key)
    if key is not None:
        raise Unsupported(
            "a key is for a file, and cannot be used with postgresql://; encrypt the server's disk"
        )
    if find_spec("psycopg") is None:
        raise Unsupported("PostgreSQL needs psycopg; install the extra facetdb[postgres]")
    from facetdb.engine.postgres import PostgresEngine

    return PostgresEngine(target, create=create, timeout=timeout)
