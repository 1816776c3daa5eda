"""FacetDB as a PEP 249 module, for code and tools that are written against that interface.

    connection = facetdb.dbapi.connect("shop.facet")
    connection.cursor().execute("UPDATE accounts SET balance = balance - ? WHERE id = ?", [5, "a"])
    connection.commit()

A connection is a session, as a PostgreSQL client has: it takes BEGIN, SET, PREPARE and cursors too.
"""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from facetdb import database, errors
from facetdb.core.access import OWNER
from facetdb.core.cancelling import Cancellation
from facetdb.core.columns import CLOCKS, INTEGER_BITS
from facetdb.core.security.leases import Lease
from facetdb.sql import syntax
from facetdb.sql.context import Client
from facetdb.sql.result import Result, Row
from facetdb.sql.session import COMMIT, ROLLBACK, Session, introduce
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.controls import Begin, CopyFrom, End

apilevel, paramstyle = "2.0", "qmark"
threadsafety = 1
"""Threads may share the module, and an open `facetdb.Database`, but not a connection."""

Parameters = Sequence[Any] | Mapping[str, Any]

_BEGIN = Begin("BEGIN", None)


class Warning(Exception):
    """Never raised."""


class Error(errors.Error):
    """It has the `sqlstate` of the fault, and FacetDB's own error as its cause."""


class InterfaceError(Error): ...


class DatabaseError(Error): ...


class DataError(DatabaseError): ...


class OperationalError(DatabaseError): ...


class IntegrityError(DatabaseError): ...


class InternalError(DatabaseError): ...


class ProgrammingError(DatabaseError): ...


class NotSupportedError(DatabaseError): ...


class SerializationFailure(OperationalError):
    """The transaction lost to another, and is over. Run it again."""

    retryable = True


_BY_CLASS: dict[str, type[DatabaseError]] = {
    "0A": NotSupportedError,
    "22": DataError,
    "23": IntegrityError,
    **dict.fromkeys(("21", "26", "34", "3F", "42"), ProgrammingError),
    **dict.fromkeys(("25", "2B", "XX"), InternalError),
}


class _TypeObject:
    """Equals the `type_code` of each of its types, which is that type's name."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other in self._names)

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _TypeObject("CHAR", "VARCHAR", "JSON", "JSONB")
BINARY = _TypeObject("BLOB")
NUMBER = _TypeObject(*INTEGER_BITS, "DECIMAL", "NUMERIC", "FLOAT", "DOUBLE")
DATETIME = _TypeObject("DATE", "INTERVAL", *CLOCKS)
ROWID = _TypeObject()

Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


def connect(
    target: str | os.PathLike[str] | database.Database, *, autocommit: bool = False, **options: Any
) -> Connection:
    """`target`, `key` and other `options` are those of `facetdb.open`; or give an open database."""
    with _translating():
        if isinstance(target, database.Database):
            if options:
                raise errors.InvalidArgument(f"an open database takes no {', '.join(options)}")
            return Connection(target, autocommit, owns=False)
        return Connection(database.open(target, **options), autocommit, owns=True)


class Connection:
    """As a context manager it commits, or rolls back if the block raises; and it stays open."""

    def __init__(self, opened: database.Database, autocommit: bool, *, owns: bool) -> None:
        self.autocommit = autocommit
        """Unless it is set, the first statement begins a transaction."""
        self._owned, self._runner = opened if owns else None, opened._runner
        client = Client()
        if self._runner.principal is not OWNER:
            self._runner.read(lambda txn: introduce(txn, client))
        self._session: Session | None = Session(self._runner.store, self._runner.principal, client)

    def cursor(self) -> Cursor:
        self._open()
        return Cursor(self)

    def execute(self, operation: str, parameters: Parameters | None = None) -> Cursor:
        return self.cursor().execute(operation, parameters)

    def commit(self) -> None:
        """After an error, this can only roll back, and says so."""
        spoiled = self._open().failed
        self._run([COMMIT], ())
        if spoiled:
            raise InternalError("an error had ended the transaction; nothing was written").coded(
                "25P02"
            )

    def rollback(self) -> None:
        self._run([ROLLBACK], ())

    def close(self) -> None:
        """What is not committed is lost. May be repeated."""
        session, self._session = self._session, None
        if session is not None:
            session.close()
            if self._owned is not None:
                self._owned.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.commit()
        else:
            self.rollback()

    def _open(self) -> Session:
        if self._session is None:
            raise InterfaceError("the connection is closed").coded("08003")
        return self._session

    def _execute(self, text: str, parameter_sets: Iterable[Parameters | None]) -> list[Result]:
        """All of it is one transaction, even under `autocommit`."""
        session, results = self._open(), list[Result]()
        with _translating(session):
            statements, constants = syntax.parse(text, dialect=session.client.settings["dialect"])
            if not statements or any(isinstance(each, CopyFrom) for each in statements):
                raise errors.QueryError("give a statement; COPY needs a PostgreSQL client")
            sets = list(map(_copied, parameter_sets))
            if not (
                self.autocommit or session.is_explicit or isinstance(statements[0], Begin | End)
            ):
                session.execute(self._runner, _BEGIN, ())
            for given in sets:
                params = (Statement() if constants else statements[0]).check(given)
                results.append(self._run(statements, constants or params, len(sets) > 1))
            if session.transaction is not None and not session.is_explicit:
                self._run([COMMIT], ())
        return results

    def _run(self, statements: Sequence[Statement], params: Any, grouped: bool = False) -> Result:
        session = self._open()
        client = session.client
        with _translating(session):
            for statement in statements:
                if grouped or len(statements) > 1:
                    session.group()
                timeout = client.settings.timeout
                with Cancellation(timeout) if timeout else nullcontext():
                    result = session.execute(self._runner, statement, params).result()
        return result


class Cursor:
    lastrowid = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize, self.rowcount = 1, -1
        self._result: Result | None = None
        self._lease: Lease | None = None
        self._closed = False

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        if self._result is None or not self._result.columns:
            return None
        return [
            (
                name,
                kind.name,
                None,
                None,
                *(kind[1:3] if kind.name == "DECIMAL" else (None, None)),
                None,
            )
            for name, kind in zip(self._result.columns, self._result.types, strict=True)
        ]

    def execute(self, operation: str, parameters: Parameters | None = None) -> Self:
        [self._result] = self._results(operation, [parameters])
        self.rowcount, self._lease = self._result.rowcount, self.connection._open().lease
        return self

    def executemany(self, operation: str, parameter_sets: Iterable[Parameters]) -> Self:
        self.rowcount = sum(each.rowcount for each in self._results(operation, parameter_sets))
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        with _translating():
            return self._rows().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        with _translating():
            return self._rows().fetchall()

    def setinputsizes(self, sizes: object) -> None:
        """PEP 249 lets this do nothing."""

    def setoutputsize(self, size: object, column: object = None) -> None:
        """PEP 249 lets this do nothing."""

    def close(self) -> None:
        self._closed, self._result = True, None

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _results(self, operation: str, parameter_sets: Iterable[Parameters | None]) -> list[Result]:
        self._check()
        self._result, self.rowcount = None, -1
        return self.connection._execute(operation, parameter_sets)

    def _rows(self) -> Result:
        self._check()
        if self._result is None or not self._result.columns:
            raise ProgrammingError("the last statement returned no rows").coded("24000")
        if self._lease is not None:
            self._lease.confirm()
        return self._result

    def _check(self) -> None:
        if self._closed:
            raise InterfaceError("the cursor is closed").coded("24000")
        self.connection._open()


def _copied(value: Any) -> Any:
    """The transaction may be run again at its commit, when its caller has reused a list."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return {name: _copied(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return (tuple if isinstance(value, tuple) else list)(map(_copied, value))
    return value


@contextmanager
def _translating(session: Session | None = None) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except BaseException as error:
        if session is not None:
            session.fail()
        if not isinstance(error, errors.Error):
            raise
        kind = _BY_CLASS.get(error.sqlstate[:2], OperationalError)
        made = (SerializationFailure if error.retryable else kind)(str(error))
        raise made.coded(error.sqlstate, **error.subject) from error
