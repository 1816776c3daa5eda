"""Values as text. tests/postgres/test_spellings.py compares more of them with a real server."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from facetdb.core import columns as c
from facetdb.core.scalars import Duration
from facetdb.errors import QueryError
from facetdb.models.tables.spelling import json_text, reader, writer
from tests.spellings import KINDS, TEXTS, mutated, value

PARIS = ZoneInfo("Europe/Paris")
PAIR = c.struct_of({"n": c.INTEGER, "Text": c.VARCHAR})
RECORD = c.ColumnType("STRUCT", members=(("", c.INTEGER), ("", c.VARCHAR)))
GRID = c.list_of(c.list_of(c.INTEGER))
EVERYTHING = c.struct_of({name: kind for name, kind in KINDS.items() if "json" not in name})
NESTED = {"struct": EVERYTHING, "structs": c.list_of(PAIR), "map": c.map_of(c.DATE, GRID)}


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (c.BOOLEAN, " Yes", True),
        (c.TINYINT, "-" + "0" * 5000 + "128", -128),
        (c.FLOAT, "0.1", 0.10000000149011612),
        (c.decimal(3, 1), "12345.678", Decimal("12345.678")),
        (c.NUMERIC, "1.2e3", Decimal("1200")),
        (c.NUMERIC, "-0.0", Decimal("0.0")),
        (c.ColumnType("CHAR", 2), "abc ", "abc "),
        (c.BLOB, r"a\\\001", b"a\\\x01"),
        (c.DATE, "2020-01-01 +00", date(2020, 1, 1)),
        (c.DATE, "8 January 1999", date(1999, 1, 8)),
        (c.TIME, "01:02:03.9999999", time(1, 2, 4)),
        (c.TIMETZ, "2020-07-01 01:02", time(1, 2, tzinfo=timezone(timedelta(hours=2)))),
        (c.TIMESTAMP, "2020-01-01T10:00:00+02", datetime(2020, 1, 1, 10)),
        (c.TIMESTAMPTZ, "2020-01-01 10:00:00", datetime(2020, 1, 1, 9, tzinfo=UTC)),
        (c.TIMESTAMPTZ, "2020-01-01 10:00+0230", datetime(2020, 1, 1, 7, 30, tzinfo=UTC)),
        (c.INTERVAL, "@ 1.5 months 1 us ago", Duration(-1, -15, -1000)),
        (c.JSON, ' {"b":1,  "a":1e2}', ' {"b":1,  "a":1e2}'),
        (c.JSONB, '{"aa":1,"b":0,"b":1.50e1}', '{"b": 15.0, "aa": 1}'),
        (c.JSON, '"' + "[" * 300 + '"', '"' + "[" * 300 + '"'),
        (GRID, "{{1,2},NULL,{}}", [[1, 2], None, []]),
        (PAIR, '(1,"a ""b""")', {"n": 1, "Text": 'a "b"'}),
        (PAIR, '{"text": 1.10}', {"n": None, "Text": "1.10"}),
        (RECORD, '(,"")', (None, "")),
        (c.list_of(PAIR), '{"(1,a)",NULL}', [{"n": 1, "Text": "a"}, None]),
        (c.map_of(c.INTEGER, c.JSONB), '{"1": {"a":"b"}}', {1: '{"a": "b"}'}),
    ],
    ids=lambda given: str(given)[:30],
)
def test_reading(kind, text, expected):
    assert repr(reader(kind)(text, PARIS)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "text", "state", "words"),
    [
        (c.INTEGER, "1.5", "22P02", "'1.5' is not a valid INTEGER"),
        (c.INTEGER, "1_0", "22P02", "INTEGER"),
        (c.DOUBLE, "\u0661", "22P02", "DOUBLE"),
        (c.TINYINT, "128", "22003", "'128' is out of range for TINYINT"),
        (c.BIGINT, "9" * 5000, "22003", "99'... is out of range"),
        (c.FLOAT, "1e39", "22003", "FLOAT"),
        (c.NUMERIC, "NaN", "22003", "NaN"),
        (c.NUMERIC, "1e1000", "22003", "NUMERIC"),
        (c.NUMERIC, "1e" + "9" * 30, "22003", "NUMERIC"),
        (c.DATE, "2021-02-29", "22008", "DATE"),
        (c.DATE, "infinity", "22008", "years 1 to 9999"),
        (c.DATE, "0044-03-15 BC", "22008", "years 1 to 9999"),
        (c.DATE, "10000-01-01", "22008", "years 1 to 9999"),
        (c.DATE, "1/2/03", "22007", "four digits"),
        (c.TIMESTAMP, "now", "22007", "now()"),
        (c.TIMESTAMP, "9999-12-31 24:00", "22008", "years 1 to 9999"),
        (c.TIMESTAMPTZ, "0001-01-01 00:00:00+01", "22008", "years 1 to 9999"),
        (c.TIME, "24:00:00", "22008", "23:59:59.999999"),
        (c.INTERVAL, "3000000000 days", "22015", "INTERVAL"),
        (c.JSON, "[NaN]", "22P02", "JSON has no NaN"),
        (c.JSONB, '"\\u0000"', "22P05", "u0000"),
        (c.JSONB, "[" + "1e99999," * 20 + "0]", "22003", "exponents"),
        (c.JSON, "[" * 100_000, "54001", "200 levels"),
        (c.JSONB, "[" * 201 + "]" * 201, "54001", "200 levels"),
        (PAIR, '{"n":' * 100_000, "54001", "200 levels"),
        (GRID, "{" * 100_000, "22P02", "more dimensions"),
        (GRID, "{1}", "22P02", "fewer dimensions"),
        (GRID, "[0:0][1:1]={{1}}", "22P02", "start at 1"),
        (PAIR, "(1,a,b)", "22P02", "3 fields, not 2"),
        (PAIR, '{"m": 1}', "22P02", "no field 'm'"),
        (PAIR, '{"n": 1.5}', "22P02", "'1.5' is not a valid INTEGER"),
    ],
    ids=lambda given: str(given)[:30],
)
def test_refusals(kind, text, state, words):
    with pytest.raises(QueryError) as caught:
        reader(kind)(text, UTC)
    assert caught.value.sqlstate == state
    assert words in str(caught.value)
    assert len(str(caught.value)) < 200


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (c.DOUBLE, 3, "3"),
        (c.DOUBLE, 1e15, "1e+15"),
        (c.DOUBLE, 1e23, "9.999999999999999e+22"),
        (c.DOUBLE, 2.0**89, "6.189700196426902e+26"),
        (c.DOUBLE, float("nan"), "NaN"),
        (c.FLOAT, 0.10000000149011612, "0.1"),
        (c.FLOAT, 1234567, "1.234567e+06"),
        (c.decimal(9, 2), 5, "5.00"),
        (c.NUMERIC, Decimal("1E-10"), "0.0000000001"),
        (c.ColumnType("CHAR", 3), "a", "a  "),
        (c.TIMESTAMPTZ, datetime(2020, 7, 1, 0, 0, 0, 500, UTC), "2020-07-01 02:00:00.0005+02"),
        (c.TIMESTAMPTZ, datetime.max.replace(tzinfo=UTC), "9999-12-31 23:59:59.999999+00"),
        (c.INTERVAL, timedelta(hours=-25), "-1 days -01:00:00"),
        (c.INTERVAL, Duration(-13, 1, 10**8), "-1 years -1 mons +1 day 00:00:00.1"),
        (c.list_of(c.VARCHAR), ["", "null", None, 'a"', "b"], r'{"","null",NULL,"a\"",b}'),
        (RECORD, (1, "a b"), '(1,"a b")'),
        (c.list_of(RECORD), [(1, None)], '[{"f1":1,"f2":null}]'),
        (c.struct_of({"j": c.JSON, "f": c.FLOAT}), {"j": "[1]", "f": 0.1}, '{"j":[1],"f":0.1}'),
        (c.map_of(c.INTEGER, c.BLOB), [(1, b"a")], r'{"1":"\\x61"}'),
    ],
    ids=lambda given: str(given)[:30],
)
def test_writing(kind, given, expected):
    assert writer(kind)(given, PARIS) == expected


def test_any_value_is_json():
    given = {1: [Decimal("0.10"), float("inf"), datetime(2020, 1, 1, tzinfo=UTC), Duration(1)]}
    assert json_text(given) == '{"1":[0.10,"Infinity","2020-01-01T00:00:00+00:00","1 mon"]}'


def test_json_nests_to_its_limit_and_no_further():
    text = "[" * 200 + "]" * 200
    assert reader(c.JSONB)(text, UTC) == json_text(json.loads(text)) == text
    with pytest.raises(QueryError, match="200 levels"):
        json_text([json.loads(text)])


@pytest.mark.parametrize("name", KINDS | NESTED)
def test_what_is_written_reads_back(name):
    rng, kind = random.Random(name), (KINDS | NESTED)[name]
    for _ in range(30):
        given = value(rng, kind)
        assert reader(kind)(writer(kind)(given, PARIS), UTC) == given


@pytest.mark.parametrize("name", [*TEXTS, "structs", "map"])
def test_damaged_text_is_refused_or_gives_a_sound_value(name, long):
    rng, kind = random.Random(name), (KINDS | NESTED)[name]
    read, write = reader(kind), writer(kind)
    samples = [*TEXTS.get(name, ()), *(write(value(rng, kind), UTC) for _ in range(20))]
    pieces, states = [*'09 -+:.,eT/{}[]()"\\\0\ud800²', "9" * 30], set()
    for _ in range(20_000 if long else 300):
        try:
            text = write(read(mutated(rng, rng.choice(samples), pieces), PARIS), UTC)
        except QueryError as error:
            states.add(error.sqlstate[:2])
        else:
            assert write(read(text, UTC), UTC) == text
    assert states == {"22"}
