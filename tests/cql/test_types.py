"""CQL's types: bytes, order, literals, and values as Python, SQL and JSON see them."""

import math
import pickle
import random
import struct
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from itertools import pairwise, product
from types import SimpleNamespace
from uuid import UUID

import pytest

from facetdb.columnar.arrow import to_result
from facetdb.core import tuples
from facetdb.core.scalars import Duration, with_nanoseconds
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.syntax.parser import parse

ADDRESS = types.user_type("ks", "address", ["street", "Zip", "zip"], [types.TEXT, *[types.INT] * 2])


def named(text):
    name = parse(f"CREATE TYPE t (f {text})")[0].fields[0].type
    return types.resolve(name, lambda place: ADDRESS)


def uuids(*texts):
    return [bytes.fromhex(text.replace("-", "").ljust(32, "0")) for text in texts]


ASCENDING = {
    "tinyint": [-128, -1, 0, 127],
    "bigint": [-(2**63), -256, -255, 0, 255, 256, 2**63 - 1],
    "varint": [-(10**900), -(2**127) - 1, -(2**127), 1 - 2**127, 0, 2**127 - 1, 2**127, 10**900],
    "float": [-math.inf, -2.5, -0.0, 0.0, 2.0**-149, 2.5, math.inf, math.nan],
    "double": [-math.inf, -1e308, -5e-324, -0.0, 0.0, 5e-324, 0.1, math.inf, math.nan],
    "decimal": list(map(Decimal, ["-1e999", "-0.1", "-1e-999", "0", "0.1", "0.10001", "1e999"])),
    "text": ["", "\0", "\1", "a", "a\0", "\uffff", "😀"],
    "blob": [b"", b"\0", b"\0\0", b"\1", b"\xff"],
    "boolean": [False, True],
    "inet": [bytes(4), bytes(15) + b"\1", b"\1\2\3\4", b"\1\2\3\4" + bytes(12), b"\xff" * 4],
    "timestamp": [-(10**12), -1, 0, 10**12],
    "date": [-1, 0, 20_000],
    "time": [0, 1000, 86_399_999_999_000],
    "uuid": uuids(
        "ffffffff-0000-0000",
        "ffffffff-0000-1000-7f",
        "ffffffff-0000-1000-80",
        "00000000-0001-1000",
        "00000000-0001-4000",
        "ffffffff-0000-4000",
    ),
    "timeuuid": uuids("ffffffff-0000-1000-80", "ffffffff-0000-1000-7f", "00000000-0001-1000-80"),
    "list<int>": [(), (-1,), (0,), (0, -1), (0, 0), (1,)],
    "set<frozen<list<text>>>": [(), ((),), ((), ("a",)), (("",),)],
    "map<int, text>": [(), ((0, "z"), (1, "a")), ((1, ""),), ((1, "a"),)],
    "map<frozen<map<int, decimal>>, varint>": [(((), 1),), ((((1, Decimal("1.50")),), 10**50),)],
    "tuple<int, text>": [(None, None), (None, ""), (1, None), (1, ""), (2, None)],
    "address": [(None, None, 1), ("a", None, None), ("a", 1, 2)],
}
"""In the order of a real node."""


@pytest.mark.parametrize("name", ASCENDING)
def test_terms_sort_as_cassandra_does_and_can_be_followed_by_more(name):
    terms = list(map(named(name).term, ASCENDING[name]))
    for low, high in pairwise(terms):
        assert low + b"\xff" < high
        assert tuples.descending(high) + b"\xff" < tuples.descending(low)
    assert all(term[0] not in (0, 255) and tuples.unpack(term) for term in terms)


@pytest.mark.parametrize("name", ASCENDING)
def test_values_survive_bytes_python_and_the_catalog(name):
    type = named(name)
    assert types.load(type.dump()) == type
    for value in ASCENDING[name]:
        assert repr(type.decode(type.encode(value))) == repr(value)
        given = type.to_python(value) if type.to_python else value
        assert repr(type.from_python(given)) == repr(value)
        if type.to_json(value) != "null":
            assert type.term(type.from_json(types.parse_json(type.to_json(value)))) == type.term(
                value
            )


@pytest.mark.parametrize("name", [name for name in ASCENDING if name not in ("varint", "decimal")])
def test_arrow_holds_what_sql_is_given(name):
    type = named(name)
    values = [type.to_sql(value) if type.to_sql else value for value in ASCENDING[name]]
    array = to_result(type.column_type, [*values, None])
    array.validate(full=True)
    assert array.null_count == 1


def test_random_numbers_sort_by_value():
    rng = random.Random(1)
    wholes = [rng.choice((1, -1)) * rng.getrandbits(rng.randrange(1, 300)) for _ in range(500)]
    decimals = [Decimal(f"{whole}e{rng.randrange(-400, 400)}") for whole in wholes]
    doubles = [v for _ in range(500) if (v := struct.unpack("d", rng.randbytes(8))[0]) == v]
    for type, values in (types.VARINT, wholes), (types.DECIMAL, decimals), (types.DOUBLE, doubles):
        assert sorted(values, key=type.term) == sorted(values)


def test_equal_values_have_one_term():
    assert types.DECIMAL.term(Decimal("1.0")) == types.DECIMAL.term(Decimal("1.00"))
    assert types.DOUBLE.term(math.nan) == types.DOUBLE.term(-math.nan)
    assert ADDRESS.term(("a",)) == ADDRESS.term(("a", None, None))
    assert types.DURATION.term((0, 1, 0)) != types.DURATION.term((0, 0, 86_400 * 10**9))


@pytest.mark.parametrize(
    ("name", "value", "term", "wire"),
    [
        ("smallint", -2, "1ffd", "fffe"),
        ("varint", 128, "2180", "0080"),
        ("float", -0.0, "1ffe", "80000000"),
        ("decimal", Decimal("1.50"), "07bff800000000000002", "000000020096"),
        ("date", -1, "1ffe", "7fffffff"),
        ("duration", (0, 0, 3600 * 10**9), "202026034630b8a000", "0000fc068c61714000"),
        ("tuple<int, text>", (None, "a"), "060105610000", "ffffffff0000000161"),
        ("set<boolean>", (True,), "060300", "000000010000000101"),
    ],
)
def test_stored_and_sent_bytes_never_change(name, value, term, wire):
    assert (named(name).term(value).hex(), named(name).encode(value).hex()) == (term, wire)


def test_damaged_bytes_are_refused_or_understood():
    rng, refused = random.Random(2), 0
    for name, values in (ASCENDING | {"duration": [(1, 2, 2**62)]}).items():
        type = named(name)
        for value, _ in product(values, range(12)):
            raw = bytearray(type.encode(value))
            at = rng.randrange(len(raw) + 1)
            raw[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
            try:
                decoded = type.decode(bytes(raw))
            except Invalid:
                refused += 1
            else:
                assert type.term(type.decode(type.encode(decoded))) == type.term(decoded)
    assert refused > 300


def test_decoding_normalises_collections():
    assert named("set<int>").decode(named("list<int>").encode((3, 1, 3))) == (1, 3)
    pairs = named("map<double, int>")
    assert pairs.decode(pairs.encode(((2.0, 1), (1.0, 2), (2.0, 3)))) == ((1.0, 2), (2.0, 3))
    with pytest.raises(Invalid, match="null"):
        named("list<int>").decode(bytes.fromhex("00000001ffffffff"))


@pytest.mark.parametrize("name", ["int", "varint", "double", "uuid", "timestamp", "list<int>"])
def test_zero_length_values_are_refused(name):
    with pytest.raises(Invalid, match="zero-length"):
        named(name).decode(b"")


@pytest.mark.parametrize(
    ("name", "text", "json"),
    [
        ("timestamp", "2011-02-03 4:5+01:00", '"2011-02-03 03:05:00.000Z"'),
        ("timestamp", "2011-02-03T04:05:06.123999999Z", '"2011-02-03 04:05:06.123Z"'),
        ("timestamp", "2011-07-03 04:05 PST", '"2011-07-03 11:05:00.000Z"'),
        ("timestamp", "2011-02-03 04:05 Europe/Paris", '"2011-02-03 03:05:00.000Z"'),
        ("timestamp", "2011-02-03 04:05 GMT+01:00", '"2011-02-03 03:05:00.000Z"'),
        ("timestamp", "2011-02-30 24:00", '"2011-03-01 00:00:00.000Z"'),
        ("timestamp", "9223372036854775807", '"+292278994-08-17 07:12:55.807Z"'),
        ("date", "0", '"-5877641-06-23"'),
        ("date", "+12011-02-03", '"+12011-02-03"'),
        ("time", "1:2:3.5", '"01:02:03.500000000"'),
        ("duration", "1y2mo3w4d5H6m7s8ms9µs10ns", '"1y2mo25d5h6m7s8ms9us10ns"'),
        ("duration", "-P0001-02-03T04:05:06", '"-1y2mo3d4h5m6s"'),
        ("duration", "P2W", '"14d"'),
        ("inet", "1.2.3", '"1.2.0.3"'),
        ("inet", "::ffff:1.2.3.4", '"1.2.3.4"'),
        ("inet", "1:0:0:2::3", '"1:0:0:2:0:0:0:3"'),
        ("double", "10000000", "1.0E7"),
        ("double", "123456790", "1.2345679E8"),
        ("double", "0.001", "0.001"),
        ("double", "5e-324", "4.9E-324"),
        ("float", "1.1", "1.1"),
        ("float", "1e39", "null"),
        ("float", "16777217.000000000000001", "1.6777218E7"),
        ("decimal", "-0.0", "0.0"),
        ("decimal", "1e3", "1E+3"),
        ("text", '"\n\x1f/é', r'"\"\n\u001F/é"'),
    ],
)
def test_spellings(name, text, json):
    assert named(name).to_json(named(name).read(text)) == json


MISSPELLED = {
    "timestamp": ["", "2011-2-3", "2011-02-32", "2011-02-03 24:01", "2011-02-03 04:05 No/Where"],
    "date": ["2011-02-30", "-1", "4294967296", "12011-02-03"],
    "time": ["24:00:00", "01:02", "-1", "01:02:03.1234567891"],
    "duration": ["1d1y", "1d1d", "5", "2147483648d", "9" * 20_000 + "s"],
    "inet": ["localhost", "1.2.3.256", ""],
    "tinyint": ["128", "1_0", "\N{ARABIC-INDIC DIGIT ONE}"],
    "varint": ["1" * 10_001],
    "decimal": ["NaN", "1e2147483649", "1e" + "9" * 30, "1" * 10_001],
    "ascii": ["é"],
    "text": ["\ud800"],
    "blob": ["0xA"],
    "timeuuid": ["00000000-0000-4000-0000-000000000000"],
}


@pytest.mark.parametrize("name", MISSPELLED)
def test_misspellings(name):
    for text in MISSPELLED[name]:
        with pytest.raises(Invalid):
            named(name).read(text)


@pytest.mark.parametrize(
    ("name", "given", "returned"),
    [
        ("timestamp", datetime(1969, 12, 31), datetime(1969, 12, 31, tzinfo=UTC)),
        (
            "timestamp",
            datetime(2020, 1, 1, 1, tzinfo=timezone(timedelta(hours=1))),
            datetime(2020, 1, 1, tzinfo=UTC),
        ),
        ("timestamp", 2**62, 2**62),
        ("date", date.min, date.min),
        ("date", 2**30, 2**30),
        ("time", 1001, with_nanoseconds(time(), 1001)),
        ("duration", timedelta(hours=-25), Duration(0, -1, -3600 * 10**9)),
        ("inet", ip_address("::1"), "::1"),
        ("uuid", UUID(int=5), UUID(int=5)),
        ("decimal", 0.1, Decimal("0.1")),
        ("float", Decimal("-Infinity"), -math.inf),
        ("tuple<int, int>", [1], (1, None)),
        ("set<frozen<set<int>>>", [[2, 1]], {frozenset({1, 2})}),
        ("map<frozen<list<int>>, frozen<list<int>>>", {(1,): (2,)}, {(1,): [2]}),
        ("set<double>", [0.0, -0.0], [-0.0, 0.0]),
    ],
)
def test_python_values(name, given, returned):
    type = named(name)
    value = type.from_python(given)
    result = type.to_python(value) if type.to_python else value
    assert repr(pickle.loads(pickle.dumps(result))) == repr(returned)


def test_a_user_type_is_a_named_tuple():
    for given in {"street": "a", "Zip": 1}, ("a", 1), SimpleNamespace(street="a", Zip=1):
        made = ADDRESS.to_python(ADDRESS.from_python(given))
        assert made._asdict() == {"street": "a", "Zip": 1, "zip": None}
    assert ADDRESS.to_sql(("a", 1)) == {"street": "a", "Zip": 1, "zip_": None}
    assert ADDRESS.to_json(("a", 1)) == r'{"street": "a", "\"Zip\"": 1, "zip": null}'


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *product(["int", "varint", "double", "decimal"], [True, "1"]),
        *product(["list<text>", "set<text>", "map<text, text>", "address"], ["ab", 1, [None]]),
        ("int", 1.0),
        ("int", 2**31),
        ("float", 1e300),
        ("double", -(10**400)),
        ("double", Decimal("1e400")),
        ("boolean", 1),
        ("text", b"a"),
        ("blob", "a"),
        ("date", datetime(2020, 1, 1)),
        ("time", time(tzinfo=UTC)),
        ("duration", Duration(1, -1, 0)),
        ("address", {"city": "x"}),
        ("tuple<int>", (1, 2)),
    ],
)
def test_python_values_of_the_wrong_kind(name, given):
    with pytest.raises(Invalid):
        named(name).from_python(given)


def test_sql_refuses_what_it_would_show_wrongly():
    with pytest.raises(Invalid, match="9999"):
        named("list<timestamp>").to_sql((2**62,))
    with pytest.raises(Invalid, match="keys"):
        named("map<double, int>").to_sql(((-0.0, 1), (0.0, 2)))


def test_json_loses_no_digits():
    long = "12345678901234567890.123456789"
    parsed = types.parse_json(f"[1.50, 1e2, {long}]")
    assert list(map(str, named("list<decimal>").from_json(parsed))) == ["1.5", "100.0", long]
    for text in "", "NaN", "[" * 100_000, "1" * 20_000:
        with pytest.raises(Invalid):
            types.parse_json(text)


def test_what_is_within_a_frozen_type_is_frozen():
    assert str(named("frozen<list<set<address>>>")) == "frozen<list<frozen<set<frozen<address>>>>>"
    assert str(named("tuple<list<varchar>>")) == "frozen<tuple<frozen<list<text>>>>"
    assert named('"int"') == ADDRESS != ADDRESS.frozen()


@pytest.mark.parametrize(
    ("name", "error"),
    [
        *product(["list<counter>", "tuple<counter>", "set<duration>"], [Invalid]),
        *product(["map<duration, int>", "list<list<int>>", "list<address>"], [Invalid]),
        *product(["frozen<int>", "list<int, int>", "map<int>", "int<int>"], [BadSyntax]),
        ("tuple<" * 21 + "int" + ">" * 21, Invalid),
    ],
)
def test_types_that_cannot_be(name, error):
    with pytest.raises(error):
        named(name)


def test_a_type_cannot_double_for_ever():
    type = types.INT
    for _ in range(11):
        type = types.tuple_of([type, type])
    with pytest.raises(Invalid, match="parts"):
        types.tuple_of([type, type])
