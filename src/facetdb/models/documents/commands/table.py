"""The table of commands. A handler takes a `Call`, and returns its reply without "ok".

A handler reaches data only through `call.runner` and `call.cursor`. So the same code runs by
itself, in a client's transaction, and in a group that the server runs on its loop. It may be
abandoned at any point and run again elsewhere, so it changes nothing but through the runner.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto
from itertools import chain
from typing import Any, NamedTuple

from facetdb.core.runners import Runner
from facetdb.core.security import leases
from facetdb.core.transaction import TooLong, Transaction
from facetdb.models.documents import cursors
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.loading import Vocabulary
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import type_name


class Trait(Flag):
    PLAIN = 0
    WRITES = auto()
    ALONE = auto()
    """It never runs in a group: it waits, or takes several transactions."""
    IN_TRANSACTION = auto()
    """It may be part of a client's transaction."""
    RETRYABLE = auto()
    """With a transaction number, it is applied once however often it is sent."""
    ADMIN = auto()
    """It must be sent to the database "admin"."""
    OPEN = auto()
    """It needs no log-in."""


class Call:
    """One command as it is being run. The fields that any command may have are already read."""

    __slots__ = (
        "argument",
        "fields",
        "grouped",
        "namespace",
        "peer",
        "runner",
        "seconds",
        "session",
    )

    def __init__(self, runner: Runner, namespace: str, fields: Fields, argument: Any) -> None:
        self.runner = runner
        self.namespace = namespace
        self.fields = fields
        """The rest of the command. "documents" may hold `RawBSONDocument`s."""
        self.argument = argument
        """The value of the first field, which names the command."""
        self.seconds: float | None = None
        self.grouped = False
        self.session: Any = None
        """What its cursors end with: the id of its session, or its `sessions.OpenTransaction`."""
        self.peer: Document = {}
        """What the server knows of the connection."""

    def collection(self) -> str:
        """The argument, as the name of a collection."""
        if type(self.argument) is not str:
            raise OperationFailure(
                f"collection name has invalid type {type_name(self.argument)}",
                Reason.InvalidNamespace,
            )
        if not self.argument or self.argument[0] == "." or "\x00" in self.argument:
            raise OperationFailure(
                f"Invalid namespace specified '{self.namespace}.{self.argument}'",
                Reason.InvalidNamespace,
            )
        return self.argument

    def start(self, txn: Transaction) -> Run:
        """Begin this command's work within an operation."""
        return Run(txn, self.seconds)

    def leave_group(self) -> None:
        """Call it before writing in a command that does not usually write."""
        if self.grouped:
            raise TooLong

    def cursor(
        self,
        name: str,
        results: Callable[[Run], Iterable[cursors.Result]],
        batch_size: int | None,
        *,
        single_batch: bool = False,
    ) -> Document:
        """The reply that has the first batch. `name` is the collection's, or like "$cmd.x"."""

        def operation(txn: Transaction) -> Iterable[cursors.Result]:
            run = self.start(txn)
            return run.metered(results(run))

        if self.grouped:  # Nothing may outlive the group's transaction.
            found = self.runner.read(operation)
            return cursors.only_batch(f"{self.namespace}.{name}", found, batch_size, single_batch)
        stream: Iterator[Any] = self.runner.stream(
            lambda txn: chain([leases.take(txn)], operation(txn))
        )
        return self.keep(name, cursors.Finite(stream, next(stream)), batch_size, single_batch)

    def keep(
        self, name: str, batches: cursors.Batches, size: int | None, single: bool = False
    ) -> Document:
        """The reply that has the first batch, outside a group."""
        registry, who = self.runner.store.local(cursors.Cursors), self.runner.principal
        return registry.begin(who, f"{self.namespace}.{name}", batches, size, self.session, single)


Handler = Callable[[Call], Document]


class Command(NamedTuple):
    name: str
    handler: Handler
    traits: Trait
    writes: bool
    alone: bool
    needs_login: bool


COMMANDS: Vocabulary[Command] = Vocabulary(__name__.rpartition(".")[0])


def command(name: str, traits: Trait = Trait.PLAIN) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        flags = Trait.WRITES in traits, Trait.ALONE in traits, Trait.OPEN not in traits
        COMMANDS.enter(name, Command(name, handler, traits, *flags))
        return handler

    return register
