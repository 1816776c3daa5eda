"""What a job computes, against a dict in Python, and what it says when its functions are wrong."""

import random
import threading
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import combinations
from uuid import UUID

import pytest
from bson import ObjectId

import facetdb
from facetdb.sql.mapreduce import keys
from facetdb.sql.mapreduce.sorting import Sorter

ONE = "SELECT 1 AS n"


def total(key, values):
    yield sum(values)


def test_a_reducer_keeps_only_the_customers_who_spent_enough(db):
    orders = [("ann", 700), ("bob", 20), ("ann", 400), ("cy", 1001)]
    db.collection("orders").insert_many({"who": w, "total": Decimal(t)} for w, t in orders)
    least = 1000
    result = db.mapreduce(
        "orders",
        lambda order: [(order["who"], order["total"])],
        lambda who, totals: [spent] if (spent := sum(totals)) > least else [],
    )
    assert result.columns == ["key", "value"]
    assert [kind.name for kind in result.types] == ["VARCHAR", "DECIMAL"]
    assert result.fetchall() == [("ann", Decimal(1100)), ("cy", Decimal(1001))]


@pytest.mark.parametrize(("workers", "combines"), [(0, False), (0, True), (2, False)])
def test_a_job_larger_than_its_memory_agrees_with_a_dict(db, workers, combines):
    def mapper(row):
        draw = random.Random(row["n"])
        for _ in range(100):
            yield draw.choice(["hot", draw.randrange(9000), ("t", draw.randrange(50))]), 1000

    expected = Counter()
    for n in range(600):
        for key, value in mapper({"n": n}):
            expected[key] += value
    query, combiner = "SELECT range AS n FROM range(600)", total if combines else None
    rows = db.mapreduce(query, mapper, total, combiner, workers=workers, memory=1).fetchall()
    assert rows == sorted(expected.items(), key=lambda row: keys.encode(row[0]))


def test_one_huge_key_streams_to_one_reducer(db):
    def mapper(row):
        return [("big", random.randbytes(20_000)), (row["n"] % 3, b"")]

    def reducer(key, values):
        yield iter(values) is values
        yield sum(1 for _ in values)

    query = "SELECT range AS n FROM range(300)"
    rows = db.mapreduce(query, mapper, reducer, workers=2, memory=1).fetchall()
    assert rows == [(k, v) for k in (0, 1, 2, "big") for v in (True, 300 if k == "big" else 100)]


@pytest.mark.parametrize("seed", range(3))
def test_the_sorter_merges_runs_of_any_overlap(db, seed):
    draw = random.Random(seed)
    entries = [(draw.randbytes(seed + 1), draw.randbytes(draw.randrange(40))) for _ in range(1200)]
    entries[:400] = sorted(entries[:400])
    with Sorter(db._store, 24_000) as sorter:
        for start in range(0, len(entries), 50):
            sorter.add(entries[start : start + 50])
        found = [entry for batch in sorter.batches() for entry in batch]
    assert [key for key, _ in found] == sorted(key for key, _ in entries)
    assert sorted(found) == sorted(entries)


def test_keys_have_equal_bytes_when_equal_and_sort_as_python_does():
    noon = datetime(2024, 1, 1, 12)
    plain = [None, False, 0, -0.0, True, 1, 1.0, Decimal("1.00"), Decimal("0.1"), 0.1, -5]
    plain += [2**53, 2**53 + 1, float(2**53), 10**400, float("inf"), "", "a", "a\0", "é", "\ud800"]
    plain += [b"", b"a", noon, noon.date(), date.min, noon.replace(tzinfo=UTC), time(1), time(2)]
    plain += [noon.replace(hour=13, tzinfo=timezone(timedelta(hours=1))), timedelta(-1)]
    plain += [timedelta(1), UUID(int=1), UUID(int=2), ObjectId(b"a" * 12), ObjectId(b"b" * 12)]
    every = [*plain, (), *((each,) for each in plain), ("a", 1), ("a", (1,)), (("a",), 1)]
    for one, other in combinations(every, 2):
        first, second = keys.encode(one), keys.encode(other)
        assert (first == second) == (one == other), (one, other)
        try:
            is_less = one < other
        except TypeError:
            continue
        assert (first < second) == is_less, (one, other)


def test_all_nans_are_one_key(db):
    rows = db.mapreduce(ONE, lambda _: [(float("nan"), 1), (float("nan"), 1)], total).fetchall()
    assert [value for _, value in rows] == [2]


@pytest.mark.parametrize("key", [[1], {"a": 1}, ("a", [1]), frozenset([1]), object, 1j])
def test_what_cannot_be_a_key_is_refused(db, key):
    with pytest.raises(facetdb.InvalidArgument, match="cannot be a key"):
        db.mapreduce(ONE, lambda _: [(key, 1)], total)


@pytest.mark.parametrize(
    ("returned", "values"),
    [("abc", ["abc"]), (b"ab", [b"ab"]), (0, [0]), ({"a": 1}, [{"a": 1}]), (None, []), ((), [])],
)
def test_a_reducer_may_return_one_value(db, returned, values):
    rows = db.mapreduce(ONE, lambda _: [("k", 1)], lambda key, _: returned).fetchall()
    assert rows == [("k", value) for value in values]


@pytest.mark.parametrize("returned", [(1, 2), {1, 2}])
def test_a_return_that_may_be_one_value_or_several_is_refused(db, returned):
    with pytest.raises(facetdb.FunctionFailed, match="one value or several"):
        db.mapreduce(ONE, lambda _: [("k", 1)], lambda key, _: returned)


@pytest.mark.parametrize("made", [("ab", "cd"), ["ab"], "ab", {("a", "b"): 1}, [(1, 2, 3)], 7])
def test_a_mapper_must_give_pairs(db, made):
    with pytest.raises(facetdb.FunctionFailed, match=r"must yield \(key, value\)"):
        db.mapreduce(ONE, lambda _: made, total)


def test_even_a_small_job_works_on_a_copy_of_its_closure(db):
    seen = defaultdict(int)

    def mapper(row):
        seen["calls"] += 1
        yield "calls", seen["calls"]

    assert db.mapreduce(ONE, mapper, total).fetchall() == [("calls", 1)]
    assert not seen


def test_values_may_be_of_a_local_class(db):
    class Tally:
        def __init__(self, n):
            self.n = n

    rows = db.mapreduce(ONE, lambda r: [(1, Tally(2))] * 2, lambda k, vs: [Tally(len(list(vs)))])
    [(_, tally)] = rows
    assert (type(tally), tally.n) == (Tally, 2)


def test_tuples_and_mixtures_have_arrow_types(db):
    result = db.mapreduce(ONE, lambda _: [(("a", 1), 2**70), (("b", 2), 3)], total)
    assert result.arrow().to_pylist() == [
        {"key": {"_1": "a", "_2": 1}, "value": 2**70},
        {"key": {"_1": "b", "_2": 2}, "value": 3},
    ]
    empty = db.mapreduce(ONE, lambda _: None, total)
    assert (empty.rowcount, empty.arrow().column_names) == (0, ["key", "value"])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_failing_mapper_gives_its_record_and_its_traceback(db, workers):
    def fragile(row):
        yield row["n"], 1 / (row["n"] - 7)

    with pytest.raises(facetdb.FunctionFailed) as failure:
        db.mapreduce("SELECT range n FROM range(20)", fragile, total, into="out", workers=workers)
    assert "{'n': 7}" in str(failure.value)
    assert "in fragile" in str(failure.value)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert db.documents().list_collection_names() == []


def test_a_failing_reducer_or_combiner_gives_its_key(db):
    with pytest.raises(facetdb.FunctionFailed, match="reducer failed on the key 'k'"):
        db.mapreduce(ONE, lambda _: [("k", "x")], total)
    with pytest.raises(facetdb.FunctionFailed, match="combiner failed on the key 'k'"):
        db.mapreduce(ONE, lambda _: [("k", "x")] * 2, total, total)


def test_what_cannot_be_pickled_is_refused_even_in_a_small_job(db):
    lock = threading.Lock()
    with pytest.raises(facetdb.InvalidArgument, match="cannot be sent"):
        db.mapreduce(ONE, lambda _: [(1, lock.locked())], total)
    with pytest.raises(facetdb.InvalidArgument, match="must be picklable"):
        db.mapreduce(ONE, lambda _: [(1, threading.Lock())], total)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"engine": "flink"}, "flink"),
        ({"shards": 2}, "shards"),
        ({"workers": -1}, "workers"),
        ({"memory": 0}, "memory"),
        ({"replace": True}, "into"),
        ({"format": "csv"}, "applies to files"),
        ({"params": [1]}, "param"),
        ({"combiner": "cat"}, "combiner is a function"),
    ],
)
def test_wrong_options_are_refused_by_name(db, options, said):
    with pytest.raises(facetdb.Error, match=said):
        db.mapreduce(ONE, lambda _: [], total, **options)


def test_progress_is_told_and_can_stop_a_job(db, tmp_path, capsys):
    (path := tmp_path / "words.txt").write_text("a\nb\n" * 50)
    told = []
    db.mapreduce(path, lambda line: [(line, 1)], total, into="out", progress=told.append)
    last = {each.stage: (each.done, each.total) for each in told}
    assert last == {"map": (200, 200), "reduce": (2, 2), "write": (2, 2)}
    with pytest.raises(ZeroDivisionError):
        db.mapreduce(path, lambda line: [(line, 1)], total, workers=0, progress=lambda _: 1 / 0)
    db.mapreduce(path, lambda line: [], total, progress=True)
    assert capsys.readouterr().err.startswith("\rmap: 0 MB, 0%")
