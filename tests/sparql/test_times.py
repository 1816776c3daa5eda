"""Moments with and without a time zone, and the clock."""

from datetime import UTC, datetime
from itertools import permutations

import pytest

NOON = '"2024-01-31T12:00:00{}"^^xsd:dateTime'


@pytest.fixture
def found(run):
    run(f"""INSERT DATA {{ :east :at {NOON.format("+02:00")} . :bare :at {NOON.format("")} .
                          :west :at {NOON.format("-02:00")} . :text :at "2024-01-31T12:00:00" }}""")
    return lambda rest: [s[6:] for (s,) in run(f"SELECT ?s {{ ?s :at ?t {rest}")]


@pytest.mark.parametrize("zone", ["", "Z"])
@pytest.mark.parametrize(
    ("test", "names"),
    [
        ("?t < {}", ["east"]),
        ("?t >= {}", ["bare", "west"]),
        ("?t = {}", ["bare"]),
        ("?t IN (1, {})", ["bare"]),
        ("?t <= xsd:dateTime(STR({}))", ["east", "bare"]),
    ],
)
def test_a_moment_without_a_zone_is_in_utc(found, zone, test, names):
    assert found(f"FILTER({test.format(NOON.format(zone))}) }} ORDER BY ?t") == names


@pytest.mark.parametrize("zones", list(permutations(["+02:00", "", "-02:00"], 2)))
def test_min_and_max_give_the_moments_as_they_were(run, zones):
    listed = " ".join(map(NOON.format, zones))
    [row] = run(f"SELECT (MIN(?t) AS ?a) (MAX(?t) AS ?b) {{ VALUES ?t {{ {listed} }} }}")
    in_order = [zone for zone in ("+02:00", "", "-02:00") if zone in zones]
    assert [moment.isoformat()[19:] for moment in row] == in_order


def test_now_is_the_time_of_the_transaction(db, clock):
    for _ in range(2):
        clock.advance(86_400)
        now = datetime.fromtimestamp(clock(), UTC)
        assert db.sparql("SELECT (NOW() AS ?now) {}").fetchall() == [(now,)]


def test_other_extremes_are_the_same_beside_such_moments(found, run):
    query = "SELECT (MIN(?n) AS ?a) (MAX(?n) AS ?b) { VALUES ?n { %s } }"
    assert run(query % "2 10 1") == [(1, 10)]
    assert run(query % '"aZ" "a" :b') == [("urn:x:b", "aZ")]
    assert run(query % "2 UNDEF") == [(None, 2)]
