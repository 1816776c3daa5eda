"""What fuzzing has found."""

import base64
import tracemalloc
from decimal import Decimal
from pkgutil import resolve_name

import msgpack
import pytest

import facetdb
from facetdb.core import values
from facetdb.errors import Corrupt, InvalidArgument
from facetdb.languages import secrets
from facetdb.models.buckets import clocks, states
from facetdb.models.rdf.sparql import functions
from facetdb.models.rdf.sparql import values as sparql_values
from facetdb.models.rdf.sparql.spelling import XSD
from facetdb.sql.system import value_functions


def _points_within_points():
    encoded = values.encode([1, [1.0]])
    for _ in range(400):
        encoded = msgpack.packb([msgpack.ExtType(9, encoded), [1.0]])
    return encoded


def _moment(*parts):
    return msgpack.packb(msgpack.ExtType(7, values.encode(parts)))


_NOON = values.decode(msgpack.packb(msgpack.ExtType(5, b"2020-01-02T12:00+00:00")))
_DAMAGED = {
    "points within points": _points_within_points(),
    "a moment that is a list": _moment([], 1, None),
    "a zone of many parts": _moment(_NOON, 1, "a/" * 999 + "a"),
    "a zone that is a module": _moment(_NOON, 1, "__init__/a"),
    "a zone that is a folder": _moment(_NOON, 1, "Europe"),
}


@pytest.mark.parametrize("name", _DAMAGED)
def test_a_damaged_value_is_refused_wherever_it_may_be_sent(db, name):
    damaged = _DAMAGED[name]
    with pytest.raises(Corrupt):
        values.decode(damaged)
    with pytest.raises(InvalidArgument, match="not a change feed token"):
        db.changes("c", since=base64.urlsafe_b64encode(damaged).decode())
    with pytest.raises(InvalidArgument, match="context is damaged"):
        db.create_bucket("b").put("k", 1, context=clocks._sealed(damaged, "b", "k"))
    with pytest.raises(InvalidArgument, match="are damaged"):
        states.received(values.encode([{1: 1}, [(1, b"\x91" + damaged)]]))


def test_lists_that_claim_items_they_lack_get_no_room():
    sent = (b"\xdc\xff\xff" * 1000).ljust(1 << 16, b"\0")
    tracemalloc.start()
    try:
        with pytest.raises(Corrupt):
            values.decode_sent(sent)
        assert tracemalloc.get_traced_memory()[1] < 10 * len(sent)
    finally:
        tracemalloc.stop()


def test_keys_that_could_share_a_hash_are_refused():
    assert values.decode_sent(values.encode({1: {"a": _NOON}})) == {1: {"a": _NOON}}
    with pytest.raises(Corrupt, match="neither text nor an integer"):
        values.decode_sent(values.encode({Decimal(2**61 - 1) * n: 0 for n in range(9)}))


@pytest.mark.parametrize("zone", ["a/" * 999 + "a", "__init__/a", "Europe"], ids=lambda z: z[:9])
def test_a_zone_that_is_no_name_is_refused_in_every_language(db, zone):
    db.cql("CREATE TABLE t (k timestamp PRIMARY KEY)")
    with pytest.raises(facetdb.Error, match="not a valid timestamp"):
        db.cql(f"INSERT INTO t (k) VALUES ('2020-01-02 03:04:05 {zone}')")
    with pytest.raises(facetdb.Error, match="no time zone"):
        db.cypher("RETURN datetime({year: 2020, timezone: $zone})", {"zone": zone})
    with pytest.raises(facetdb.Error, match="not a valid TIMESTAMP"):
        db.sql(f"SELECT TIMESTAMP '2020-01-02 03:04:05 {zone}'", dialect="hive")


_SERDE = "CREATE TABLE t (a string) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe'"


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("(?:(a{1000}){1000}){1000}", "too large"), ("()" * 40_000, "groups that capture")],
    ids=["repeats", "groups"],
)
def test_a_pattern_that_is_dear_to_compile_is_refused_in_every_language(db, pattern, said):
    with pytest.raises(facetdb.Error, match=said):
        db.cypher("RETURN 'a' =~ $pattern", {"pattern": pattern})
    with pytest.raises(facetdb.Error, match=said):
        db.sql("SELECT regexp_match('a', ?)", [pattern]).fetchall()
    with pytest.raises(facetdb.Error, match=said):
        db.sql(f"{_SERDE} WITH SERDEPROPERTIES ('input.regex' = '{pattern}')", dialect="hive")


@pytest.mark.parametrize("call", ["printf('%N$s', 1)", "regexp_extract('a', '(?=a)a{N}', 0)"])
def test_more_digits_than_python_converts_are_refused(db, call):
    with pytest.raises(facetdb.Error, match=r"not supported|regular expression"):
        db.sql(f"SELECT {call.replace('N', '9' * 5000)}", dialect="hive")


_MANY = 500_000
_ONCE_QUADRATIC = {
    "sql.syntax.common:_LONE_NUMBER.fullmatch": "1",
    "models.xml.paths:_NUMBER.fullmatch": "1",
    "models.warehouse.formats.scalars:_NUMBER.fullmatch": "1",
    "transfer.convert:_ANY_NUMBER.fullmatch": "1",
    "sql.system.formatting:_DIGITS.fullmatch": "$",
    "transfer.bulk:_WITH_OPTIONS.fullmatch": " ",
    "transfer.bulk:_TYPED.fullmatch": ":a(",
    "server.postgres.startup:_OPTION.search": "-c",
    "sql.duck.faults:_ADVICE.search": " ",
}


@pytest.mark.parametrize("name", _ONCE_QUADRATIC)
def test_a_long_near_miss_is_read_once(name):
    """As with the next test, to read it again from each place would outlast the suite's timeout."""
    assert resolve_name(f"facetdb.{name}")(_ONCE_QUADRATIC[name] * _MANY + "!") is None


def test_what_is_never_closed_is_read_once(db):
    with pytest.raises(facetdb.Error, match="comment is not closed"):
        db.cql("SELECT " + "/* " * _MANY)
    assert secrets.has_secret("://a:" * _MANY)
    assert len(value_functions._SIMILAR.findall("[" * _MANY)) == 1
    assert functions._GROUP.findall("[" * _MANY) == [""]
    assert sparql_values.plain([f'"{"1" * _MANY}!"^^<{XSD}decimal>']) == ["1" * _MANY + "!"]


def test_an_exponent_past_any_decimal_is_read_as_a_double(db):
    assert db.sql("SELECT 1e-9999999999999999999").fetchall() == [(0.0,)]


@pytest.mark.parametrize(
    "call",
    [
        *("to_char(@, '9')", "'@'::regclass", "format_type(1700, @)"),
        *("has_table_privilege('@', 'delete')", "'{}'::jsonb || '@'"),
    ],
)
def test_what_python_cannot_convert_is_refused_by_any_function(db, call):
    with pytest.raises(InvalidArgument, match="malformed, too large"):
        db.sql(f"SELECT {call.replace('@', '9' * 5000)}").fetchall()


def test_an_empty_template_reads_nothing(db):
    assert db.sql("SELECT to_date('20240229', '')::text").fetchall() == [("0001-01-01",)]


def test_a_refusal_that_quotes_half_of_a_character_is_still_ours(db):
    with pytest.raises(facetdb.QueryError, match="hex escape"):
        db.sql("SELECT '\\x0²ff'::bytea::text").fetchall()
