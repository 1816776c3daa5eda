"""Moments with and without a time zone, and the clock."""

from datetime import UTC, datetime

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


def test_now_is_the_time_of_the_transaction(db, clock):
    for _ in range(2):
        clock.advance(86_400)
        now = datetime.fromtimestamp(clock(), UTC)
        assert db.sparql("SELECT (NOW() AS ?now) {}").fetchall() == [(now,)]
