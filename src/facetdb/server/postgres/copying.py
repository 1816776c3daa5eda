"""The messages of COPY. All data is received before any is stored: a slow client blocks no one."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import IO, Any

from facetdb.core.columns import Column
from facetdb.core.store import Store
from facetdb.errors import Error, QueryError, StorageError
from facetdb.server.postgres import codec, replies
from facetdb.server.postgres.channel import Channel
from facetdb.server.postgres.codec import Fields
from facetdb.server.postgres.copy_formats import CopyFormat
from facetdb.server.postgres.tasks import Task
from facetdb.sql.reply import Portal
from facetdb.sql.result import Row
from facetdb.sql.session import Session
from facetdb.sql.syntax.common import Parameters
from facetdb.sql.syntax.controls import CopyFrom, CopyTo

_SPOOLED_IN_MEMORY = 1 << 20


def send(channel: Channel, session: Session, statement: CopyTo, params: Parameters) -> Task[int]:
    reply = yield from channel.tasks.execute(statement, params)
    rows, zone = Portal(reply, session.lease, at_once=True), session.client.settings.zone
    try:
        form = CopyFormat.of(statement.options, reply.columns)
        header = form.header()
        # Drivers look for the header of the binary format in the message of the first row.
        joined, apart = (header, b"") if form.binary else (b"", header)

        def encode(batch: Sequence[Row], zone: tzinfo) -> bytes:
            nonlocal joined
            if lines := form.lines(batch, zone):
                lines[0], joined = joined + lines[0], b""
            return replies.copy_data(lines)

        opening = replies.copying(b"H", form.binary, len(reply.columns))
        channel.unsent += opening, replies.copy_data([apart])
        count = yield from channel.send(rows, encode, zone)
        channel.unsent += replies.copy_data([joined + form.trailer()]), replies.COPY_DONE
        return count
    finally:
        rows.close()


def receive(channel: Channel, session: Session, statement: CopyFrom) -> Task[int]:
    zone = session.client.settings.zone
    _, listed = yield from channel.tasks.threaded(lambda on: session.describe(on, statement, ()))
    is_binary = CopyFormat.of(statement.options, listed or ()).binary
    channel.unsent.append(replies.copying(b"G", is_binary, len(listed or ())))
    channel.flush()
    with _new_spool(channel.tasks.store) as spool:
        yield from _spool(channel, spool)

        def supply(columns: Sequence[Column]) -> Iterable[Sequence[Any]]:
            return CopyFormat.of(statement.options, columns).read(spool, zone)  # type: ignore[arg-type]

        reply = yield from channel.tasks.execute(statement, [supply])
    return reply.rowcount or 0


def _new_spool(store: Store) -> IO[bytes]:
    if store.key is None:
        return tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY)
    try:
        return store.scratch_file()
    except OSError as error:
        raise _no_room(error) from None


def _no_room(error: OSError) -> Error:
    return StorageError(f"cannot hold the data of COPY: {error}").coded("53100")


def _spool(channel: Channel, spool: IO[bytes]) -> Task[None]:
    while True:
        kind, body = yield from channel.take()
        if kind == "c":
            return
        if kind == "f":
            raise QueryError(f"COPY from stdin failed: {Fields(body).text()}").coded("57014")
        if kind not in "dHS":
            raise codec.malformed(f"a message of the kind {kind} cannot come within a COPY")
        try:
            spool.write(body if kind == "d" else b"")
        except OSError as error:
            raise _no_room(error) from None
