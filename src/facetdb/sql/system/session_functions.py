"""Functions of the session and its transaction: time, settings and sequences."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from importlib.metadata import version

from facetdb.core.access import SELECT, UPDATE
from facetdb.core.columns import BIGINT, BOOLEAN, DOUBLE
from facetdb.core.store import POLL_SECONDS
from facetdb.errors import InvalidArgument, NotFound, UsageError
from facetdb.models.tables import casts, lifecycle, sequences
from facetdb.models.tables import table as tables
from facetdb.models.tables.language.mentions import spelled
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.settings import SERVER_VERSION
from facetdb.sql.system.routines import hosted


@hosted("now", "transaction_timestamp", "get_current_timestamp", returns="TIMESTAMPTZ")
def _now(context: Context) -> datetime:
    return context.now


@hosted("clock_timestamp", "statement_timestamp", returns="TIMESTAMPTZ", volatile=True)
def _clock(context: Context) -> datetime:
    return datetime.fromtimestamp(context.txn.store.now() / 1000, UTC)


@hosted("pg_sleep", volatile=True)
def _sleep(context: Context, seconds: str) -> str:
    until = time.monotonic() + casts.spelled(DOUBLE)(seconds, UTC)
    while (left := until - time.monotonic()) > 0:
        context.heed()
        time.sleep(min(left, POLL_SECONDS))
    return ""


@hosted("version")
def _version(context: Context) -> str:
    return f"PostgreSQL {SERVER_VERSION} (FacetDB {version('facetdb')})"


@hosted("current_database")
def _database(context: Context) -> str:
    return context.client.database


@hosted("current_schema")
def _schema(context: Context) -> str | None:
    return next(iter(context.client.settings.path), None)


@hosted("current_user", "session_user", "user")
def _user(context: Context) -> str:
    return context.user


@hosted("pg_backend_pid", returns="INTEGER")
def _number(context: Context) -> int:
    return context.client.number


@hosted("current_setting")
def _setting(context: Context, name: str, missing_ok: str = "false") -> str | None:
    lacking = _is_true(missing_ok) and name.lower() not in context.client.settings.values
    return None if lacking else context.setting(name)


@hosted("set_config", volatile=True, reads=True)
def _configure(context: Context, name: str, value: str, local: str) -> str:
    context.client.change(name.lower(), value, local=_is_true(local))
    return context.client.settings[name]


@hosted("nextval", returns="BIGINT", volatile=True, reads=True)
def _next(context: Context, sequence: str) -> int:
    if context.client.settings.read_only:
        raise UsageError("cannot call nextval() in a read-only transaction").coded("25006")
    return context.next_value(sequence)


@hosted("currval", "lastval", returns="BIGINT", volatile=True, reads=True)
def _current(context: Context, sequence: str = "") -> int:
    which = names.sequence(context, sequence, SELECT).id if sequence else None
    if which not in context.client.drawn:
        raise UsageError(f"{sequence or 'any sequence'} has given this session no value yet")
    return context.client.drawn[which]


@hosted("setval", returns="BIGINT", volatile=True, reads=True)
def _set(context: Context, sequence: str, value: str, called: str = "true") -> int:
    container = names.sequence(context, sequence, UPDATE)
    counter, number = sequences.of(container), casts.spelled(BIGINT)(value, UTC)
    if not counter.least <= number <= counter.most:
        raise InvalidArgument(f"{number} is outside the range of {container}").coded("22003")
    following = number + counter.increment * _is_true(called)
    with context.txn.as_system():
        sequences.restart(context.txn, container, counter._replace(next=following))
    if _is_true(called):
        context.client.drawn[container.id] = number
    return int(number)


@hosted("pg_get_serial_sequence", reads=True)
def _serial_sequence(context: Context, name: str, column: str) -> str | None:
    container = names.find(context, names.from_text(name), SELECT)
    if container is None:
        raise NotFound(f"there is no table named {name}")
    if container.model != tables.MODEL:
        return None
    table = tables.of(container)
    owned = lifecycle.owned_sequence(context.txn, table, table.field(column))
    return f"{spelled(owned.namespace)}.{spelled(owned.name)}" if owned else None


def _is_true(text: str) -> bool:
    return bool(casts.spelled(BOOLEAN)(text, UTC))
