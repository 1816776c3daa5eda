"""PostgreSQL's types, binary formats and COPY formats, without a server."""

import io
import random
import struct
from datetime import UTC, date, timedelta
from decimal import Decimal

import pytest

from facetdb.core import columns as c
from facetdb.errors import Error, QueryError, Unsupported
from facetdb.server.postgres import copy_dialects
from facetdb.server.postgres.binary import decoder, encoder
from facetdb.server.postgres.copy_formats import CopyFormat
from facetdb.sql.oids import OIDS, modifier_of, oid_of, size_of, type_of
from tests.spellings import KINDS, maybe, mutated, value

GRID = c.list_of(c.list_of(c.TINYINT))
POINT = c.struct_of({"x": c.INTEGER})
RECORD = c.ColumnType("STRUCT", members=(("", c.INTEGER),))
PAIR = [c.Column("id", c.INTEGER), c.Column("note", c.VARCHAR)]
CSV, BINARY = {"format": "csv"}, {"format": "binary"}
BYTES = [b"\0", b"\xff", b"\x7f\xff\xff\xff", b"\x80", b"\n", b"\r", b'"', b"\\", b"\t", b","]


def read(options, data, columns=PAIR):
    batches = CopyFormat.of(options, columns).read(io.BytesIO(data), UTC)
    return [row for batch in batches for row in batch]


def written(options, rows, columns=PAIR):
    form = CopyFormat.of(options, columns)
    return form.header() + b"".join(form.lines(rows, UTC)) + form.trailer()


def failure(action, *arguments):
    with pytest.raises(Error) as caught:
        action(*arguments)
    return f"{caught.value.sqlstate} {caught.value}"


@pytest.mark.parametrize(
    ("kind", "name", "modifier"),
    [
        (c.VARCHAR, "text", -1),
        (c.ColumnType("VARCHAR", 5), "varchar", 9),
        (c.decimal(10, 2), "numeric", 655_366),
        (c.ColumnType("TIME", 1, 3), "time", 3),
        (GRID, "_int2", -1),
        (c.list_of(POINT), "json", -1),
        (RECORD, "record", -1),
    ],
)
def test_how_a_type_is_served(kind, name, modifier):
    assert (oid_of(kind), modifier_of(kind)) == (OIDS[name], modifier)


def test_declared_types():
    assert [type_of(oid_of(kind)) for kind in KINDS.values()][:-1] == list(KINDS.values())[:-1]
    assert [type_of(oid) for oid in (0, 705, 19, 26)] == [None, None, c.VARCHAR, c.BIGINT]
    assert [size_of(oid) for oid in (20, 25, 99_999)] == [8, -1, -1]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (c.TINYINT, -2, "fffe"),
        (c.NUMERIC, Decimal("-12345.60"), "0003 0001 4000 0002 0001 0929 1770"),
        (c.decimal(5, 2), 0, "0000 0000 0000 0002"),
        (c.DATE, date(1999, 12, 31), "ffffffff"),
        (c.INTERVAL, timedelta(2, 0, 3), "0000000000000003 00000002 00000000"),
        (c.JSONB, "1", "01 31"),
        (c.ColumnType("CHAR", 2), "a", "6120"),
        (GRID, [], "00000000 00000000 00000015"),
        (RECORD, (None,), "00000001 00000017 ffffffff"),
    ],
)
def test_encoding(kind, given, expected):
    assert encoder(kind)(given) == bytes.fromhex(expected)


@pytest.mark.parametrize(
    ("kind", "given", "state"),
    [
        (c.INTEGER, 1 << 31, "22003"),
        (c.FLOAT, 1e300, "22003"),
        (c.DATE, "today", "22003"),
        (c.VARCHAR, "\ud800", "22021"),
        (GRID, [[1], [1, 2]], "2202E"),
        (GRID, [[1], None], "2202E"),
    ],
    ids=ascii,
)
def test_what_cannot_be_encoded(kind, given, state):
    assert failure(encoder(kind), given).startswith(state)


@pytest.mark.parametrize(
    ("name", "data", "state"),
    [
        ("int4", "0001", "22P03"),
        ("text", "ff", "22021"),
        ("text", "6100", "22021"),
        ("jsonb", "0231", "22P03"),
        ("date", "7fffffff", "22008"),
        ("timestamptz", "8000000000000000", "22008"),
        ("numeric", "0000 0000 c000 0000", "22003"),
        ("numeric", "0001 7fff 0000 0000 0001", "22003"),
        ("numeric", "0001 0000 0000 0000 2710", "22P03"),
        ("_int4", "00000002 00000000 00000017" + "7fffffff 00000001" * 2, "22P03"),
        ("_int4", "00000000 00000000 00000019", "22P03"),
    ],
)
def test_what_cannot_be_decoded(name, data, state):
    assert failure(decoder(OIDS[name]), bytes.fromhex(data)).startswith(state)


def test_records_nest_only_so_far():
    data = bytes(4)
    for _ in range(2000):
        data = struct.pack("!iii", 1, OIDS["record"], len(data)) + data
    assert failure(decoder(OIDS["record"]), data).startswith("22P03")


def test_a_type_that_we_lack_is_named():
    with pytest.raises(Unsupported, match="inet"):
        decoder(OIDS["inet"])


@pytest.mark.parametrize("name", KINDS)
def test_bytes_read_back_and_damage_is_refused_or_harmless(name, long):
    rng, kind = random.Random(name), KINDS[name]
    encode, decode, states = encoder(kind), decoder(oid_of(kind)), set()
    for _ in range(3000 if long else 40):
        given = value(rng, kind)
        assert decode(encode(given)) == given
        try:
            decode(mutated(rng, encode(given), BYTES))
        except QueryError as error:
            states.add(error.sqlstate[:2])
    assert states <= {"22"}


@pytest.mark.parametrize(
    ("options", "data", "expected"),
    [
        ({}, b"", []),
        ({}, b"\xef\xbb\xbf1\t\\N\n-2\t\\303\\xa9\\n", [[1, None], [-2, "é\n"]]),
        ({}, b"1\ta\r\n\\.\r\n\xff", [[1, "a"]]),
        ({}, b"1\ta\\\rb\r2\t\r", [[1, "a\rb"], [2, ""]]),
        (CSV, b'1,"a\r\n\\.\r\n"""\r\n,""\r\n', [[1, 'a\r\n\\.\r\n"'], [None, ""]]),
        (CSV | {"header": None}, b'"x\ny"\r\n1,\r\n', [[1, None]]),
        (CSV | {"force_not_null": ("Note",), "freeze": None}, b",\n", [[None, ""]]),
        (CSV | {"force_null": "*", "encoding": "utf-8"}, b'"",""\n', [[None, None]]),
    ],
)
@pytest.mark.parametrize("chunk", [1, 1000])
def test_copy_from(monkeypatch, chunk, options, data, expected):
    monkeypatch.setattr(copy_dialects, "CHUNK", chunk)
    assert read(options, data) == expected


@pytest.mark.parametrize(
    ("options", "data", "expected"),
    [
        ({}, b"1\ta\n1_0\tb\n3\n", "22P02 COPY, line 2, column id: '1_0' is not"),
        ({}, b"1\t\n" * 2500 + b"2147483648\t\n", "22003 COPY, line 2501, column id"),
        ({}, b"1\n2\ta\tb\n", "22P04 COPY, line 1: Data for column note is missing"),
        ({}, b"1\ta\tb\n", "22P04 COPY, line 1: It has 3 fields"),
        ({}, b"1\ta\n2\t\xc3", "22021 COPY, line 2"),
        ({}, b"1\t\\0\n", "22021 COPY, line 1"),
        ({}, b"1\ta\n2\tb\r\n", "22P04 COPY, line 2: Line ends"),
        ({}, b"1\ta\\.\n", "22P04 COPY, line 1: The end marker"),
        (CSV, b'1,"a\nb"\nx,c\n', "22P02 COPY, line 3, column id"),
        (CSV, b'1,a\n2,"b\n\n', "22P04 COPY, line 2: The data ends inside"),
        (CSV | {"header": "match"}, b"id,text\n", "22P04 COPY, line 1: The header has 'text'"),
        (BINARY, b"1\ta\n", "22P04 The data does not begin"),
        (BINARY, written(BINARY, [[1, "a"]])[:-3], "22P04 COPY, line 1, column note"),
        (BINARY, written(BINARY, []) + b"x", "22P04 COPY, line 1: More data"),
        ({"on_error": "ignore"}, b"", "0A000 COPY has no option ON_ERROR"),
        ({"encoding": "latin1"}, b"", "0A000 COPY's ENCODING must be UTF8"),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_copy_names_the_fault(options, data, expected):
    assert failure(read, options, data).startswith(expected)


@pytest.mark.parametrize(
    ("options", "note"), [({}, "a" * 200), ({}, "\n" * 99), (CSV, "\n" * 200), (BINARY, "a" * 200)]
)
def test_a_line_has_a_limit(monkeypatch, options, note):
    monkeypatch.setattr(copy_dialects, "CHUNK", 16)
    monkeypatch.setattr(copy_dialects, "MAX_RECORD", 100)
    data = written(options, [[1, "a"], [2, note]])
    assert failure(read, options, data).startswith("54000 COPY, line 2")


@pytest.mark.parametrize("options", [{}, CSV, BINARY], ids=str)
def test_rows_come_in_batches(options):
    rows = [[number, "a"] for number in range(4500)]
    batches = list(CopyFormat.of(options, PAIR).read(io.BytesIO(written(options, rows)), UTC))
    assert batches == [rows[:2000], rows[2000:4000], rows[4000:]]


def test_copy_to():
    rows = [[1, 'a\t"\\'], [None, ""]]
    assert written({}, rows) == b'1\ta\\t"\\\\\n\\N\t\n'
    assert written(CSV | {"header": "on"}, rows) == b'id,note\n1,"a\t""\\"\n,""\n'
    assert written(CSV, [["\\."]], PAIR[1:]) == b'"\\."\n'
    assert read({}, written({}, [[], []], []), []) == [[], []]
    assert failure(written, CSV | {"force_null": "*"}, rows).startswith("0A000")


@pytest.mark.parametrize(
    ("kind", "given", "state"),
    [
        (c.list_of(c.SMALLINT), [1], "22P03"),
        (c.list_of(GRID), [[[1]]], "22P03"),
        (GRID, [[128]], "22003"),
    ],
)
def test_binary_copy_holds_values_to_the_column(kind, given, state):
    data = written(BINARY, [[given]], [c.Column("a", kind)])
    assert failure(read, BINARY, data, [c.Column("a", GRID)]).startswith(state)


@pytest.mark.parametrize("options", [{}, CSV, CSV | {"escape": "\\"}, BINARY], ids=str)
def test_copy_reads_back_and_damage_is_refused_or_harmless(options, long):
    rng, kinds, states = random.Random(5), [*KINDS.values(), POINT], set()
    for _ in range(5000 if long else 100):
        columns = [c.Column("a", kind) for kind in rng.sample(kinds, rng.randint(1, 3))]
        rows = [[maybe(rng, column.type) for column in columns] for _ in range(3)]
        data = written(options, rows, columns)
        assert read(options, data, columns) == rows
        try:
            read(options, mutated(rng, data, BYTES), columns)
        except QueryError as error:
            states.add(error.sqlstate[:2])
    assert states == {"22"}
