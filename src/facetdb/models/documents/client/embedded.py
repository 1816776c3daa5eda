"""Running a command in this process, as the server would run it for a client."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import Any

from facetdb.core import reclaim
from facetdb.core.batches import begun
from facetdb.core.runners import Runner
from facetdb.models.documents import cursors
from facetdb.models.documents.commands import common
from facetdb.models.documents.commands.table import COMMANDS, Call
from facetdb.models.documents.errors import OperationFailure, Reason, show, unsupported
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document


class _Streaming(Call):
    """Its cursor is the results themselves, so no registry has to keep it or to time it out."""

    __slots__ = ()

    def cursor(
        self,
        name: str,
        results: Callable[[Run], Iterable[cursors.Result]],
        batch_size: int | None,
        *,
        single_batch: bool = False,
    ) -> Document:
        # The first result is found at once, and still waits behind the lease.
        found = stream(self.runner, self.seconds, lambda run: chain([{}], begun(results(run))))
        next(found)
        return {"cursor": found}


def execute(runner: Runner, namespace: str, body: Document) -> Document:
    """The reply to a command, without "ok". Both are as decoded."""
    return codec.decode(codec.encode_reply(_handle(Call, runner, namespace, body)))


def results(runner: Runner, namespace: str, body: Document) -> Iterator[Document]:
    """The documents of a command that has a cursor. As with a server, it has begun on return."""
    found = _handle(_Streaming, runner, namespace, body)["cursor"]
    if isinstance(found, dict):  # The command has run to its end, as one with $out does.
        found = (document.raw for document in found["firstBatch"])
    documents = _decoded(found)
    next(documents)
    return documents


def stream(
    runner: Runner, seconds: float | None, produce: Callable[[Run], Iterable[Any]]
) -> Iterator[Any]:
    reclaim.catch_up(runner)
    return runner.stream(lambda txn: (run := Run(txn, seconds)).metered(produce(run)))


def _decoded(found: Iterator[cursors.Result]) -> Generator[Document]:
    """It first yields an empty document, so that closing it closes `found`."""
    try:
        yield {}
        for result in found:
            # Encoding applies the limits, and parts the values that a stage has shared.
            yield codec.decode(result if isinstance(result, bytes) else codec.encode_result(result))
    finally:
        if isinstance(found, Generator):
            found.close()


def _handle(kind: type[Call], runner: Runner, namespace: str, body: Document) -> Document:
    name = next(iter(body), "")
    if (command := COMMANDS.get(name)) is None:
        raise OperationFailure(f"no such command: {show(name)}", Reason.CommandNotFound)
    fields = Fields({**body, "$db": namespace}, name)
    argument = fields.anything(name)
    shared = common.read(fields, command, any_namespace=True)
    if shared.session is not None:
        raise unsupported("sessions in the embedded API, where db.transaction does their work")
    reclaim.catch_up(runner)
    call = kind(runner, namespace, fields, argument)
    call.seconds = shared.seconds
    return command.handler(call)
