"""The server's messages."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from facetdb.core.columns import Column, ColumnType
from facetdb.errors import Error
from facetdb.models.tables import spelling
from facetdb.server.postgres import binary
from facetdb.sql import oids
from facetdb.sql.reply import Reply
from facetdb.sql.result import Row, counted

_INT2, _INT4, _COLUMN = struct.Struct(">H"), struct.Struct(">I"), struct.Struct(">IhIhih")
_SUBJECTS = {"schema": b"s", "table": b"t", "column": b"c", "constraint": b"n", "routine": b"R"}


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + _INT4.pack(len(body) + 4) + body


PARSED, BOUND, CLOSED, NO_DATA = (message(kind) for kind in (b"1", b"2", b"3", b"n"))
EMPTY, SUSPENDED, COPY_DONE = (message(kind) for kind in (b"I", b"s", b"c"))
AUTHENTICATED = message(b"R", bytes(4))
IDLE, IN_TRANSACTION, FAILED = (message(b"Z", status) for status in (b"I", b"T", b"E"))


@lru_cache(maxsize=256)
def complete(tag: str, count: int | None) -> bytes:
    if count is None or tag in ("SHOW", "EXPLAIN"):
        return message(b"C", _text(tag))
    return message(b"C", _text(f"{'INSERT 0' if tag == 'INSERT' else tag} {count}"))


def challenge(code: int, data: bytes = b"") -> bytes:
    return message(b"R", _INT4.pack(code) + data)


def setting(name: str, value: str) -> bytes:
    return message(b"S", _text(name) + _text(value))


def key(number: int, secret: bytes) -> bytes:
    return message(b"K", _INT4.pack(number) + secret)


def negotiation(unknown: Sequence[str]) -> bytes:
    """Says that the newest version is 3.0, and which extensions of the protocol are not known."""
    return message(b"v", struct.pack(">II", 3 << 16, len(unknown)) + b"".join(map(_text, unknown)))


def failure(error: BaseException, severity: str = "ERROR") -> bytes:
    known = error if isinstance(error, Error) else Error(f"internal error: {error!r}")
    fields = [(b"S", severity), (b"V", severity), (b"C", known.sqlstate), (b"M", str(known))]
    fields += [(_SUBJECTS[name], value) for name, value in known.subject.items()]
    return message(b"E", b"".join(code + _text(value) for code, value in fields) + b"\0")


def notices(reply: Reply) -> list[bytes]:
    """Of what a statement has counted, once all its rows are sent."""
    if reply.counters is None or not (said := counted(reply.counters())):
        return []
    fields = (b"S", "NOTICE"), (b"V", "NOTICE"), (b"C", "00000"), (b"M", said)
    return [message(b"N", b"".join(code + _text(value) for code, value in fields) + b"\0")]


def parameters(types: Sequence[int]) -> bytes:
    return message(b"t", _INT2.pack(len(types)) + b"".join(map(_INT4.pack, types)))


def copying(kind: bytes, is_binary: bool, columns: int) -> bytes:
    return message(kind, bytes([is_binary]) + _INT2.pack(columns) + _INT2.pack(is_binary) * columns)


def copy_data(lines: Sequence[bytes]) -> bytes:
    return b"".join([message(b"d", line) for line in lines if line])


class Layout:
    """How the rows of some columns are sent, each column in its format."""

    def __init__(self, columns: tuple[Column, ...], formats: tuple[int, ...]) -> None:
        self._count = _INT2.pack(len(columns))
        self._cells = [_cell(c.type, f) for c, f in zip(columns, formats, strict=True)]
        described = (
            _text(name) + _COLUMN.pack(0, 0, oid, oids.size_of(oid), oids.modifier_of(kind), form)
            for (name, kind, _), form in zip(columns, formats, strict=True)
            for oid in [oids.oid_of(kind)]
        )
        self.description = message(b"T", self._count + b"".join(described))

    def rows(self, rows: Sequence[Row], zone: tzinfo) -> bytes:
        count, cells, size, made = self._count, self._cells, _INT4.pack, list[bytes]()
        for row in rows:
            parts = [count]
            for cell, value in zip(cells, row, strict=True):
                if value is None:
                    parts.append(binary.NULL)
                else:
                    data = cell(value, zone)
                    parts += size(len(data)), data
            body = b"".join(parts)
            made += b"D", size(len(body) + 4), body
        return b"".join(made)


layout = lru_cache(maxsize=1024)(Layout)


def _cell(kind: ColumnType, form: int) -> Callable[[Any, tzinfo], bytes]:
    if form:
        encode = binary.encoder(kind)
        return lambda value, _: encode(value)
    write = spelling.writer(kind)
    return lambda value, zone: write(value, zone).encode()


def _text(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="replace") + b"\0"
