"""One person's statements, in any languages, with one transaction and one namespace for all.

A statement that fails or is cancelled leaves nothing, and the transaction goes on. One that has
been lost to a conflict refuses every statement until it is ended, so none commits by itself.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Self

from facetdb.core import catalog
from facetdb.core.access import OWNER
from facetdb.core.cancelling import Cancellation, stopping
from facetdb.core.columns import quote
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit, Guarded, Operation, Runner, T, Within
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import QueryError, Unsupported, UsageError
from facetdb.languages import doubts, guessing, table
from facetdb.languages.contract import Answer, Parameters, Request
from facetdb.languages.scripts import Statement
from facetdb.sql import syntax
from facetdb.sql.context import Client
from facetdb.sql.result import Result
from facetdb.sql.syntax.controls import Begin, End
from facetdb.sql.unit import Unit

_USE = re.compile(r"""USE\s+(?:([\w-]+)|"([^"]+)"|`([^`]+)`)[\s;]*""", re.IGNORECASE)


class _Inside(Within):
    """`check` may refuse its writes."""

    def __init__(self, txn: Transaction, check: Callable[[], None]) -> None:
        super().__init__(txn)
        self._check = check

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        self._check()
        return super().write(operation)


class Session:
    """For one thread at a time. Closing it rolls back."""

    def __init__(
        self,
        runner: Autocommit,
        *,
        confined: bool = False,
        permits: Collection[str] = (),
        namespace: str = catalog.MAIN,
    ) -> None:
        """One that is `confined` reaches nothing outside the database, but for its `permits`."""
        self._alone = runner
        self._inside: _Inside | None = None
        self._client = Client(confined=confined, permits=permits)
        self._state: dict[Any, Any] = {}
        self._use(namespace)
        self._before = self._client.lasting

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def runner(self) -> Runner:
        """It sees what the next statement will."""
        return self._inside or self._alone

    @property
    def namespace(self) -> str:
        return (*self._client.settings.path, catalog.MAIN)[0]

    @property
    def in_transaction(self) -> bool:
        return self._inside is not None

    @property
    def is_lost(self) -> bool:
        """Whether the transaction can only be rolled back."""
        return self._inside is not None and not self._inside.txn.is_open

    @property
    def in_multi(self) -> bool:
        """Whether Redis commands are being queued."""
        return "redis" in self._state and self._state["redis"].multi is not None

    def run(
        self,
        statement: Statement,
        params: Parameters = None,
        *,
        cancellation: Cancellation | None = None,
        limit: int | None = None,
        explains: bool = False,
    ) -> Answer:
        """Both the `cancellation` and the statement_timeout stop it. A plan writes nothing."""
        language, text, client = statement.language, statement.text, self._client
        function = table.named(language).function
        cancellation = cancellation or Cancellation()
        if steers := guessing.steers(text):
            function = table.named("hive" if language == "hive" else "sql").function
        if self.in_multi and not function.startswith("redis."):
            raise UsageError("only Redis commands can follow MULTI; end it with EXEC or DISCARD")
        if steers and not explains and (status := self._steer(language, text, cancellation)):
            return Answer(Result.written(0), status=status)
        module, _, name = function.partition(".")
        run = getattr(import_module(f"{__package__}.{module}"), name)
        runner = self._inside or Guarded(self._alone, self._check_writable)
        request = Request(
            runner, client, self.namespace, self._state, text, params, limit, explains
        )
        try:
            with self._stoppable(cancellation):
                if runner.principal is not OWNER:
                    runner.read(gate.require_login)
                if statement.is_assumed:
                    doubts.settle(runner, self.namespace, text)
                answer: Answer = run(request)
                return answer
        finally:
            if self._inside is None:
                client.settings = client.lasting

    def begin(self) -> None:
        if self._inside is not None:
            raise UsageError("a transaction is already open; COMMIT or ROLLBACK it").coded("25001")
        txn = Transaction(self._alone.store, self._alone.principal, Mode.OPTIMISTIC)
        try:
            gate.require_login(txn)
            self._inside = _Inside(txn, self._check_writable)
        except BaseException:
            txn.rollback()
            raise
        Unit.of_open(txn)
        txn.store.idle.add(txn)
        self._before = self._client.lasting

    def commit(self) -> None:
        """The transaction ends, also if this raises."""
        if self._inside is None:
            raise UsageError("no transaction is open; BEGIN one").coded("25P01")
        try:
            self._inside.read(lambda txn: txn.commit())
            self._before = self._client.lasting
        finally:
            self.rollback()

    def rollback(self) -> None:
        inside, self._inside = self._inside, None
        if inside is not None:
            self._client.settings = self._client.lasting = self._before
            inside.txn.rollback()
            inside.store.idle.remove(inside.txn)

    def close(self) -> None:
        self.rollback()
        if "redis" in self._state:
            self._state.pop("redis").close()

    @contextmanager
    def _stoppable(self, cancellation: Cancellation) -> Iterator[None]:
        cancellation.is_settled = False  # It may be a script's, whose earlier statements committed.
        with cancellation, Cancellation(self._client.settings.timeout), stopping():
            yield

    def _steer(self, language: str, text: str, cancellation: Cancellation) -> str:
        """What was done, or "" for a statement that SQL is to run."""
        if text[:3].upper() == "USE":
            if (used := _USE.fullmatch(text)) is None:
                raise QueryError("USE takes the name of one namespace")
            name = used[1].lower() if used[1] and language == "cql" else used[used.lastindex or 0]
            self._use(catalog.MAIN if (language, name.lower()) == ("hive", "default") else name)
            return "USE"
        match syntax.parse(text).statements:
            case [Begin(_, read_only)]:
                self.begin()
                if read_only is not None:
                    self._client.change("transaction_read_only", str(read_only), local=True)
                return "BEGIN"
            case [End(tag, chain)]:
                if chain:
                    raise Unsupported(f"{tag} AND CHAIN is not supported here; BEGIN again")
                if tag == "COMMIT":
                    with self._stoppable(cancellation):
                        self.commit()
                self.rollback()
                return tag
        return ""

    def _use(self, namespace: str) -> None:
        catalog.check_name(namespace, "namespace")
        self._client.change("search_path", quote(namespace), local=False)

    def _check_writable(self) -> None:
        if self._client.settings.read_only:
            raise UsageError("cannot write in a read-only transaction").coded("25006")
