"""The benchmarks at a small size: not for their times, but to see that the peers' answers agree."""

import sys
from collections import Counter
from pathlib import Path

import pytest
from lxml import etree
from outside import output

from benchmarks import chart, results, ycsb
from benchmarks.__main__ import SUITES
from benchmarks.harness import Line, faster, within

# Two rings at once would starve each other.
GROUPS = {"ring": pytest.mark.xdist_group("ring")}
SCALES = {"tenfold": "0.001"}  # It also runs at ten times that.


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "suite", [pytest.param(name, marks=GROUPS.get(name, ())) for name in SUITES]
)
def test_a_suite_runs_and_agrees_with_its_peers(suite):
    command = [sys.executable, "-m", "benchmarks", suite, "--scale", SCALES.get(suite, "0.01")]
    assert f"| {suite} " in output(*command, cwd=Path(__file__).parents[1])


def test_a_suite_that_fails_is_a_result(tmp_path):
    assert "No module named 'benchmarks.absent'" in results.measure("absent", 1, tmp_path).failure


def test_the_chart_has_the_latest_saved_result_of_each_suite(tmp_path):
    for suite, line in [
        ("keys", faster("replaced", {"FacetDB": 1, "Redis": 1}, "Redis")),
        ("cql", within("a < b", {"FacetDB": 4, "Cassandra": 1}, "Cassandra", 2)),
        ("keys", faster("GET", {"FacetDB": 1, "Redis": 4}, "Redis", 2)),
        ("sync", Line("without a peer", "1 s")),
    ]:
        results.save(tmp_path / "saved.json", suite, results.Result(1, "here", 1, None, [line]))
    drawn = etree.fromstring(chart.draw(SUITES, results.load(tmp_path / "saved.json")))
    texts = ["".join(text.itertext()) for text in drawn.iterfind("{*}text")]
    assert texts[-6:] == ["Keys", "GET vs Redis", "4.0x", "CQL", "a < b vs Cassandra", "0.25x ✗"]
    win, loss = (drawn.findall(f"*[@class='{kind}']")[-1] for kind in ("win", "loss"))
    assert win.get("width") == loss.get("width")


def test_ycsb_draws_its_records_by_zipfs_law():
    requests = ycsb.Requests()
    keys = [requests.insert()[1][0][0] for _ in range(1000)]
    assert keys[0] == "user6284781860667377211"
    for kind, top, zeta in [
        ("read", keys[ycsb.fnv(0) % 1000], ycsb.RANKS_ZETA),
        ("latest", keys[-1], sum(rank**-0.99 for rank in range(1, 1001))),
    ]:
        [(key, count)] = Counter(key for _, key in requests.of({kind: 1}, 20_000)).most_common(1)
        assert (key, count) == (top, pytest.approx(20_000 / zeta, rel=0.1))
