"""Text, binary forms and COPY, against what a real PostgreSQL reads and writes."""

import io
import random
from datetime import UTC
from zoneinfo import ZoneInfo

import psycopg
import pytest

from facetdb.core.columns import INTEGER, VARCHAR, Column, ColumnType, decimal, list_of
from facetdb.errors import Error
from facetdb.models.tables.spelling import reader, writer
from facetdb.server.postgres.binary import decoder, encoder
from facetdb.server.postgres.copy_formats import CopyFormat
from facetdb.sql.oids import TYPES, modifier_of, oid_of
from tests.spellings import KINDS, TEXTS, maybe, mutated, value

ZONE = ZoneInfo("America/New_York")
RESPELL = """
CREATE FUNCTION pg_temp.respell(given text, kind text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE spelled text;
BEGIN
    EXECUTE format('SELECT format(''%%s'', %L::%s)', given, kind) INTO spelled;
    RETURN spelled;
EXCEPTION WHEN OTHERS THEN RETURN 'error ' || left(SQLSTATE, 2);
END $$"""


@pytest.fixture(scope="module")
def real(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"SET TimeZone = '{ZONE}'")
        connection.execute(RESPELL)
        connection.execute("CREATE TEMP TABLE pair (a text, b text)")
        yield connection


def theirs(real, name, texts):
    query = "SELECT pg_temp.respell(given, %s) FROM unnest(%s::text[]) given"
    return dict(zip(texts, (text for (text,) in real.execute(query, [name, texts])), strict=True))


def ours(kind, text):
    try:
        return writer(kind)(reader(kind)(text, ZONE), ZONE)
    except Error as error:
        return f"error {error.sqlstate[:2]}"


@pytest.mark.parametrize("name", TEXTS)
def test_texts_are_read_or_refused_alike(real, name):
    texts = TEXTS[name]
    if name == "timetz":  # The others take today's offset, which may change between two readings.
        texts = [f"2020-07-01 {text}" if text[:4].count(":") else text for text in texts]
        texts = [text for text in texts if text not in ("040506", "T040506", "0405")]
    assert {text: ours(KINDS[name], text) for text in texts} == theirs(real, name, texts)


@pytest.mark.parametrize("name", KINDS)
def test_values_have_the_same_text_and_bytes(real, name):
    rng, kind = random.Random(name), KINDS[name]
    values = [value(rng, kind) for _ in range(30 if "[" in name else 200)]
    texts = [writer(kind)(item, ZONE) for item in values]
    query = "SELECT " + ", ".join(f"${place + 1}::{name}" for place in range(len(values)))
    given = [text.encode() for text in texts]
    as_text, as_bytes = (
        real.pgconn.exec_params(query.encode(), given, result_format=form) for form in (0, 1)
    )
    assert as_text.error_message == b""
    assert as_text.ftype(0) == oid_of(kind)
    assert [as_text.get_value(0, place) for place in range(len(values))] == given
    sent = [as_bytes.get_value(0, place) for place in range(len(values))]
    assert [encoder(kind)(item) for item in values] == sent
    assert [decoder(oid_of(kind))(data) for data in sent] == values


def test_records_have_the_same_text_and_bytes(real):
    kind = ColumnType("STRUCT", members=(("", INTEGER), *[("", VARCHAR)] * 3))
    record, query = (
        (1, 'a "b" \\', None, ""),
        rb"""SELECT (1, 'a "b" \'::text, NULL::text, ''::text)""",
    )
    text, data = (real.pgconn.exec_params(query, [], result_format=form) for form in (0, 1))
    assert text.get_value(0, 0).decode() == writer(kind)(record, UTC)
    assert data.get_value(0, 0) == encoder(kind)(record)
    assert decoder(data.ftype(0))(data.get_value(0, 0)) == record


def test_the_table_of_types_is_true(real):
    query = """SELECT oid, typname, format_type(oid, NULL), typlen, typcategory, typarray
               FROM pg_type WHERE oid = ANY(%s) AND typname <> 'aclitem'"""  # It grew in 16.
    listed = {row[:6] for row in TYPES.values() if row.name != "aclitem"}
    assert set(real.execute(query, [list(TYPES)])) == listed


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (decimal(12, 2), "numeric(12,2)"),
        (ColumnType("VARCHAR", 7), "character varying(7)"),
        (list_of(ColumnType("CHAR", 3)), "character(3)[]"),
        (ColumnType("TIMESTAMPTZ", 1, 0), "timestamp(0) with time zone"),
        (ColumnType("TIME"), "time without time zone"),
    ],
)
def test_modifiers_name_the_type(real, kind, name):
    named = real.execute("SELECT format_type(%s, %s)", [oid_of(kind), modifier_of(kind)])
    assert named.fetchone() == (name,)


def clause(options):
    def spelled(given):
        if isinstance(given, tuple):
            return f"({', '.join(given)})"
        return "" if given is None else "*" if given == "*" else f"$q${given}$q$"

    listed = ", ".join(f'"{name}" {spelled(given)}' for name, given in options.items())
    return f"({listed})" if listed else ""


def copy_in(real, table, options, data):
    real.execute(f"DELETE FROM {table}")
    with real.cursor().copy(f"COPY {table} FROM STDIN {clause(options)}") as copy:
        copy.write(data)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"delimiter": "|", "null": "none", "header": None},
        {"format": "csv", "header": "true"},
        {"format": "csv", "delimiter": ";", "quote": "'", "escape": "\\", "null": "NULL"},
        {"format": "csv", "force_quote": "*"},
        {"format": "binary"},
    ],
    ids=str,
)
@pytest.mark.parametrize("names", [list(KINDS), ["text"]], ids=len)
def test_copy_is_the_same_byte_for_byte(real, options, names):
    rng = random.Random(7)
    columns = [Column(f"{name} ,", KINDS[name]) for name in names]
    rows = [[maybe(rng, column.type) for column in columns] for _ in range(500 // len(names))]
    form = CopyFormat.of(options, columns)
    data = form.header() + b"".join(form.lines(rows, ZONE)) + form.trailer()
    inward = {name: given for name, given in options.items() if name != "force_quote"}
    with real.transaction(force_rollback=True):
        listed = ", ".join(f'"{name} ," {name}' for name in names)
        real.execute(f"CREATE TEMP TABLE copied ({listed})")
        copy_in(real, "copied", inward, data)
        with real.cursor().copy(f"COPY copied TO STDOUT {clause(options)}") as copy:
            assert b"".join(copy) == data
    assert read(inward, columns, data) == rows


def read(options, columns, data):
    batches = CopyFormat.of(options, columns).read(io.BytesIO(data), ZONE)
    return [row for batch in batches for row in batch]


def outcomes(real, options, data):
    """Ours and PostgreSQL's: the rows of two texts, or the class of the error."""
    try:
        found = read(options, [Column("a", VARCHAR), Column("b", VARCHAR)], data)
    except Error as error:
        found = error.sqlstate[:2]
    try:
        copy_in(real, "pair", options, data)
    except psycopg.Error as error:
        return found, error.sqlstate[:2]
    return found, [list(row) for row in real.execute("SELECT * FROM pair")]


@pytest.mark.parametrize(
    ("options", "sample"),
    [
        ({}, b"a\\tb\t\\N\n\\101\\x41\\\t\tc\\\nd\n"),
        ({"delimiter": ","}, b"a,b\r\nc,\r\n"),
        ({"format": "csv"}, b'a,"b\n""c"\n"",\n'),
        ({"format": "csv", "escape": "\\"}, b'"a\\"\\\\",b\\\r"c\r",d\r'),
        ({"format": "csv", "force_null": ("a",), "force_not_null": ("b",)}, b'"",\n,""\n'),
        ({"format": "csv", "header": "match"}, b'a,"b"\n1,2\n'),
    ],
)
def test_damaged_copy_data_is_read_or_refused_alike(real, long, options, sample):
    rng, pieces = random.Random(3), [bytes([byte]) for byte in b'\t\n\r,"\\N7x\xff\0']
    for data in [sample, *(mutated(rng, sample, pieces) for _ in range(3000 if long else 60))]:
        if not data.endswith((b"\\", b"\\\n")) and data:  # It takes an escape left open.
            found, expected = outcomes(real, options, data)
            assert found == expected, data


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xml"},
        {"format": "binary", "delimiter": ","},
        {"delimiter": None},
        {"delimiter": "\n"},
        {"delimiter": "a"},
        {"delimiter": "::"},
        {"null": "\r"},
        {"quote": "'"},
        {"header": "perhaps"},
        {"format": "csv", "quote": ","},
        {"format": "csv", "force_quote": "*"},
        {"format": "csv", "force_null": ("c",)},
    ],
    ids=str,
)
def test_bad_options_are_refused_alike(real, options):
    found, expected = outcomes(real, options, b"")
    assert found == expected != []
