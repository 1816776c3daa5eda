"""What fuzzing has found."""

import base64
import tracemalloc
from decimal import Decimal

import msgpack
import pytest

import facetdb
from facetdb.core import values
from facetdb.errors import Corrupt, InvalidArgument
from facetdb.models.buckets import clocks, states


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
