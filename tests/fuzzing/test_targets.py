"""The fuzz targets still reach their parsers, and can tell when one does wrong."""

import pytest

import facetdb
from facetdb.server.redis.parser import Parser
from fuzz import guided, sessions, stretching
from fuzz.table import Findings, Target, targets

pytestmark = pytest.mark.sqlite


@pytest.fixture(autouse=True)
def _close_databases():
    yield
    sessions.close()


@pytest.mark.parametrize("name", targets())
def test_a_target_accepts_its_seeds_and_survives_their_halves(name):
    target = targets()[name]
    assert all(target._replace(sources=each).files() for each in target.sources.split())
    for seed in target.seeds:
        target.run(seed)
        target.check(seed[: len(seed) // 2])


@pytest.mark.parametrize(
    ("name", "seed", "said"),
    [
        ("redis-session", 0, b"11.5"),
        ("mongo-session", 2, b"some words"),
        ("bolt-session", 2, b"bookmark"),
        ("cql-session", 2, b"no statement is prepared"),
        ("postgres-session", 2, b"COPY 1"),
    ],
)
def test_a_session_gets_as_far_as_the_data(name, seed, said):
    target = targets()[name]
    assert said in target.run(target.seeds[seed])


def test_a_fault_that_a_session_only_logs_is_found(monkeypatch):
    monkeypatch.setattr("facetdb.server.mongo.codec.command_of", lambda message: {}[0])
    with pytest.raises(AssertionError, match="logged a fault"):
        targets()["mongo-session"].check(b"ping: 1")


def test_a_codec_that_depends_on_the_cuts_is_found(monkeypatch):
    feed = Parser.feed
    monkeypatch.setattr(Parser, "feed", lambda self, data, eager: feed(self, data.lstrip()))
    with pytest.raises(AssertionError):
        targets()["resp"].check(b"a" + b" " * 20 + b"b\n" + b"c " * 20 + b"\n")


def test_stretching_finds_unbounded_recursion(tmp_path):
    def nested(data):
        if data.count(b"(") != data.count(b")"):
            raise facetdb.QueryError("unbalanced")
        return data.startswith(b"(") and nested(data[1:-1])

    shapes = list(stretching.shapes(b"(a)"))
    stretching.run(Target(nested, "", []), Findings(tmp_path), shapes, 60)
    assert [path.name for path in tmp_path.glob("*.input")] == ["RecursionError-test_targets.input"]


def test_a_dictionary_has_the_words_of_the_grammar():
    assert {b"ALLOW", b"FILTERING"} <= guided.dictionary(targets()["cql"])
