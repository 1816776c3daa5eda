"""The five wire codecs, alone. A stream must decode alike however it is cut."""

import io
import struct
from collections.abc import Callable, Iterator
from datetime import UTC

import bson

from facetdb.core.columns import Column
from facetdb.models.documents.values import codec as documents
from facetdb.models.tables.language import types as sql_types
from facetdb.server.bolt import framing as bolt_framing
from facetdb.server.bolt import packstream, structures
from facetdb.server.contract import ProtocolError
from facetdb.server.cql import framing as cql_framing
from facetdb.server.cql import requests
from facetdb.server.mongo import codec as mongo_codec
from facetdb.server.postgres import binary
from facetdb.server.postgres import codec as postgres_codec
from facetdb.server.postgres.copy_formats import CopyFormat
from facetdb.server.redis.parser import Parser
from facetdb.sql import oids
from fuzz.table import chosen, target

BOLT_HANDSHAKE = b"\x60\x60\xb0\x17\0\0\4\5" + bytes(12)


def op_msg(sections: bytes) -> bytes:
    return struct.pack("<iiiiI", 20 + len(sections), 1, 0, mongo_codec.OP_MSG, 0) + sections


def cql_frame(message: bytes) -> bytes:
    """The first byte is the opcode."""
    return b"\4\0\0\1" + message[:1] + sized(message[1:])


def postgres_message(message: bytes, kind_bytes: int = 1) -> bytes:
    kind, body = message[:kind_bytes], message[kind_bytes:]
    return kind + (len(body) + 4).to_bytes(4) + body


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _however_cut(data: bytes, decode: Callable[[list[bytes]], Iterator]) -> list:
    """The messages before the first fault."""

    def outcome(size: int) -> tuple[list, bool]:
        messages = []
        try:
            messages.extend(decode([data[at : at + size] for at in range(0, len(data), size)]))
        except ProtocolError:
            return messages, False
        return messages, True

    whole = outcome(len(data) or 1)
    assert outcome(1 + sum(data[-3:]) % 9 + len(data) // 50) == whole
    return whole[0]


@target(
    "server/redis/parser.py models/keys/inline.py",
    b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n",
    b"*0\r\n*1\r\n$4\r\nPING\r\nSET \"a\\x41\\n\" 'b\\'' c\r\n",
)
def _resp(data):
    def decode(pieces):
        parser = Parser()
        for piece in pieces:
            if words := parser.feed(piece, eager=True):
                yield words
            while parser.ready:
                yield from parser.take(100)

    for words in _however_cut(data, decode):
        spelled = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        assert list(decode([b"*%d\r\n%b" % (len(words), spelled)])) == [words]


_DOCUMENT = bson.encode(
    {"a": [1.5, None, {"$ref": "c", "$id": 1}], "r": bson.Regex("a", "i"), "b": b"\1"}
    | {"d": bson.Decimal128("1"), "t": bson.DatetimeMS(1), "c": bson.Code("x", {"y": True})}
)


@target(
    "server/mongo/codec.py models/documents/values/codec.py",
    op_msg(b"\0" + _DOCUMENT),
    op_msg(b"\0" + bson.encode({"insert": "c"}) + b"\1\x13\0\0\0documents\0\5\0\0\0\0"),
    struct.pack("<iiiiI", 51, 1, 0, 2004, 0) + b"a.$cmd\0" + bytes(8) + bson.encode({"hello": 1}),
)
def _mongo(data):
    def decode(pieces):
        framer = mongo_codec.Framer()
        for piece in pieces:
            framer.feed(piece)
            yield from iter(framer.take, None)

    for message in _however_cut(data, decode):
        mongo_codec.reply_to(message, mongo_codec.command_of(message))


@target("models/documents/values/codec.py models/documents/values/ordering.py", _DOCUMENT[4:-1])
def _bson(data):
    from facetdb.models.documents.values.ordering import sort_key

    sent = (len(data) + 5).to_bytes(4, "little") + data + b"\0"
    document = documents.decode_sent(sent)
    assert documents.join([element for _, element in documents.split(sent)]) == sent
    assert sort_key(documents.decode(documents.encode_result(document))) == sort_key(document)


@target("server/bolt/framing.py", BOLT_HANDSHAKE + b"\0\0\0\1\xb0\0\1\x0f\0\0")
def _bolt(data):
    def decode(pieces):
        framer = bolt_framing.Framer()
        for piece in pieces:
            yield from framer.feed(piece)

    if messages := _however_cut(data, decode):
        bolt_framing.choose_version(messages[0])
        assert list(decode([messages[0], *map(bolt_framing.framed, messages[1:])])) == messages


@target(
    "server/bolt/packstream.py server/bolt/structures.py models/graph/cypher/values/calendars.py",
    b"\xb3\x10\x81a\xa1\x81k\x93\xc0\xc9\1\0\xcc\1x\xc1" + bytes(8),
    b"\xb4\x10\xb1D\1\xb1t\1\xb2T\1\0\xb2d\xcb\0\0\0\1\0\0\0\0\1",
    b"\xb3\x10\xb3I\1\1\xc9\x0e\x10\xb3i\xca\1\0\0\0\1\x8cEurope/Paris\xb4E\1\1\1\1",
    b"\xb2\x10\xb3f\1\1\x83UTC\xb3X\xc9\x1c\x23" + (b"\xc1" + bytes(8)) * 2,
)
def _packstream(data):
    def packed(message):
        packstream.pack(message, out := bytearray(), structures.Structures(True, True).write)
        return bytes(out)

    written = packed(packstream.unpack(data, structures.read))
    assert packed(packstream.unpack(written, structures.read)) == written


@target(
    "server/cql/framing.py server/cql/requests.py",
    cql_frame(b"\7" + sized(b"q") + b"\0\1\x7d\0\1\0\1a" + sized(b"v") + bytes(18)),
    cql_frame(b"\x0d\0\0\1\1\0\1i\0\1\xff\xff\xff\xfe\0\1\0") + cql_frame(b"\5"),
)
def _cql_frames(data):
    def decode(pieces):
        framer = cql_framing.Framer()
        for piece in pieces:
            try:
                framer.feed(piece)
            finally:
                yield from iter(framer.take, None)

    for frame in _however_cut(data, decode):
        body, address = cql_framing.Body(frame.body), ("", 0)
        try:
            if frame.opcode == requests.BATCH:
                requests.batch(body, address)
            elif frame.opcode in requests.STATEMENTS:
                requests.single(body, frame.opcode == requests.EXECUTE, address)
        except cql_framing.MALFORMED as error:
            raise cql_framing.malformed(error) from None


@target(
    "server/postgres/codec.py",
    postgres_message(b"\0\3\0\0user\0a\0\0", 0)
    + postgres_message(b"Bp\0s\0\0\1\0\1\0\1" + sized(b"v") + b"\0\0"),
)
def _postgres(data):
    def decode(pieces):
        framer = postgres_codec.Framer()
        for piece in pieces:
            try:
                framer.feed(piece)
            finally:
                while framer.messages:
                    yield framer.take()

    for kind, body in _however_cut(data, decode):
        if kind == "B":
            fields = postgres_codec.Fields(body)
            fields.text(), fields.text(), fields.formats(), fields.values(), fields.formats()
            fields.finish()


@target(
    "server/postgres/binary.py",
    b"numeric \0\2\0\0\x40\0\0\2\0\1\x13\x88",
    b"_int4 " + struct.pack("!8i", 1, 1, 23, 2, 1, 4, 7, -1),
    b"record \0\0\0\1\0\0\x04\x3a" + sized(bytes(4)),
    b'jsonb \1{"a":[1]}',
    *(b"interval " + bytes(16), b"timetz " + bytes(12), b"timestamptz " + bytes(8)),
)
def _postgres_binary(data):
    name, raw = chosen(oids.OIDS, data)
    value, kind = binary.decoder(oids.OIDS[name])(raw), oids.type_of(oids.OIDS[name])
    is_flat = not (isinstance(value, list) and list in map(type, value))
    if kind is not None and value is not None and is_flat:
        encode, decode = binary.encoder(kind), binary.decoder(oids.oid_of(kind))
        assert encode(decode(written := encode(value))) == written


_COLUMNS = [Column(name, sql_types.named(name)) for name in ("int", "text", "bytea")]
_COPIES = {
    "text": {},
    "csv": {"format": "csv"},
    "odd": {"format": "csv", "header": "match", "escape": "\\", "force_null": ("text",)},
    "binary": {"format": "binary"},
}


@target(
    "server/postgres/copy_*.py",
    b"text 1\ta\\tb\\101\t\\\\x00\n2\t\\N\t\\N\n\\.\n",
    b'csv 1,"a""\nb",\\x00\r\n2,,\r\n',
    b'odd int,text,bytea\n1,"a\\"",\n',
    b"binary PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\3" + sized(bytes(4)) + bytes(8) + b"\xff\xff",
)
def _postgres_copy(data):
    def rows(form, sent):
        return [row for batch in form.read(io.BytesIO(sent), UTC) for row in batch]

    name, sent = chosen(_COPIES, data)
    read = rows(CopyFormat.of(_COPIES[name], _COLUMNS), sent)
    form = CopyFormat.of(_COPIES["csv" if name == "odd" else name], _COLUMNS)
    assert rows(form, b"".join([form.header(), *form.lines(read, UTC), form.trailer()])) == read
