"""The measures of histories whose answers are known."""

from collections import defaultdict
from decimal import Decimal
from random import Random

import pytest

import facetdb
from facetdb.models.buckets.consistency import report
from facetdb.models.buckets.consistency.analysis import analyse
from facetdb.models.buckets.consistency.history import Read, Write

ANA, BO, CY = range(3)
FAILED = "QuorumNotMet"


def put(client, began, ended, number, over=(), failure=None, key="k"):
    return Write(client, key, began, ended, number, tuple(over), failure)


def get(client, began, *returned, failure=None, key="k"):
    return Read(client, key, began, began + 5, returned, failure)


def anomalies(history):
    m = analyse(history)
    return m.stale_reads, m.greatest_age, m.read_your_writes_breaches, m.monotonic_read_breaches


FIRST, SECOND = put(ANA, 0, 10, 1), put(ANA, 20, 30, 2, [1])
FAILED_SECOND = SECOND._replace(failure=FAILED)
NONE = (0, None, 0, 0)
CASES = {  # Stale reads, their greatest age, breaches of read-your-writes, and of monotonic reads.
    "nothing": ([], NONE),
    "fresh": ([FIRST, get(BO, 20, 1)], NONE),
    "missing": ([FIRST, get(BO, 25)], (1, 15, 0, 0)),
    "begun before the acknowledgement": ([FIRST, get(BO, 9)], NONE),
    "begun at the acknowledgement": ([FIRST, get(BO, 10)], NONE),
    "another key": ([FIRST, get(ANA, 20, key="other")], NONE),
    "superseded": ([FIRST, SECOND, get(BO, 40, 2)], NONE),
    "superseded at a remove": ([FIRST, SECOND, put(CY, 35, 99, 3, [2]), get(BO, 40, 3)], NONE),
    "the old value": ([FIRST, SECOND, get(BO, 42, 1)], (1, 12, 0, 0)),
    "aged from the first that is missed": ([FIRST, SECOND, get(BO, 42)], (1, 32, 0, 0)),
    "later is not superseding": ([FIRST, put(CY, 20, 30, 2), get(BO, 40, 2)], (1, 30, 0, 0)),
    "both siblings": ([FIRST, put(CY, 20, 30, 2), get(BO, 40, 1, 2)], NONE),
    "acknowledged out of order": (
        [put(ANA, 0, 90, 1), get(CY, 5, 1), put(CY, 20, 30, 2, [1]), get(BO, 40)],
        (1, 10, 0, 0),
    ),
    "one's own write": ([FIRST, get(ANA, 20)], (1, 10, 1, 0)),
    "one's own write, superseded": ([FIRST, put(BO, 20, 30, 2, [1]), get(ANA, 40, 2)], NONE),
    "one's own later write": ([get(ANA, 0), put(ANA, 10, 20, 1)], NONE),
    "going back": ([FIRST, SECOND, get(BO, 40, 2), get(BO, 50, 1)], (1, 20, 0, 1)),
    "staying back": ([FIRST, get(BO, 20, 1), get(BO, 30), get(BO, 40)], (2, 30, 0, 2)),
    "behind another client": ([FIRST, get(BO, 20, 1), get(CY, 30)], (1, 20, 0, 0)),
    "going back, not stale": ([put(ANA, 0, 99, 1), get(BO, 10, 1), get(BO, 20)], (0, None, 0, 1)),
    "a failed write is absent": ([FIRST, FAILED_SECOND, get(ANA, 40, 1)], NONE),
    "a failed write comes and goes": ([FIRST, FAILED_SECOND, get(BO, 40, 2), get(BO, 50, 1)], NONE),
    "what a failed write superseded goes too": (
        [FIRST, FAILED_SECOND, get(BO, 40, 2), get(BO, 50)],
        (1, 40, 0, 1),
    ),
    "a failed read": ([FIRST, get(ANA, 20, 1), get(ANA, 30, failure=FAILED)], NONE),
}


@pytest.mark.parametrize(("history", "expected"), CASES.values(), ids=CASES)
def test_a_history_has_its_known_anomalies(history, expected):
    assert anomalies(history) == expected


def test_siblings_ages_and_failures_are_counted():
    writes = [FIRST, put(BO, 0, 10, 2), put(CY, 0, 70, 3, failure="Busy")]
    reads = [get(3, 11, 1), get(4, 13), get(5, 60, 2), get(6, 20, 1, 2), get(7, 20, 1, 2, 3)]
    m = analyse([*writes, *reads, get(8, 20, failure=FAILED)])
    assert (m.stale_reads, m.median_age, m.greatest_age) == (3, 3, 50)
    assert (m.reads_with_siblings, m.most_siblings, m.nanoseconds) == (2, 3, 70)
    assert (m.reads.calls, m.reads.succeeded, m.reads.failures) == (6, 5, {FAILED: 1})
    assert (m.writes.calls, m.writes.succeeded, m.writes.failures) == (3, 2, {"Busy": 1})


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (1, [None, None, None]),
        (2, [1, None, None]),
        (99, [50, None, None]),
        (100, [50, 99, None]),
        (999, [500, 990, None]),
        (1000, [500, 990, 999]),
        (2001, [1001, 1981, 1999]),
    ],
)
def test_a_percentile_is_a_nearest_rank_with_a_sample_above_it(samples, expected):
    reads = [Read(took, "k", 7, 7 + took) for took in range(samples, 0, -1)]
    timed_out = Read(0, "k", 0, 10**9, (), FAILED)
    assert list(analyse([*reads, timed_out]).reads.latency.values()) == expected


def test_a_value_of_another_key_is_damage():
    with pytest.raises(facetdb.Corrupt, match="not put there"):
        analyse([FIRST, get(BO, 20, 1, key="other")])


def test_rounding_hides_neither_one_failure_nor_one_success():
    shares = [report.percent(part, 10**6) for part in (0, 1, 123_456, 999_999, 10**6)]
    assert shares == list(map(Decimal, ["0", "0.01", "12.35", "99.99", "100"]))


def random_history(random):
    history, free, numbers = [], defaultdict(int), defaultdict(list)
    for number in range(1, 80):
        client, key = random.randrange(4), random.choice("ab")
        began = free[client] + random.randrange(3)
        free[client] = ended = began + random.randrange(1, 12)
        some = tuple(each for each in numbers[key][-4:] if random.random() < 0.7)
        failure = FAILED if random.random() < 0.2 else None
        if random.random() < 0.5:
            history.append(Write(client, key, began, ended, number, some, failure))
            numbers[key].append(number)
        else:
            history.append(Read(client, key, began, ended, some, failure))
    return history


def by_the_definitions(history):
    writes = {call.number: call for call in history if isinstance(call, Write)}
    pasts = {}
    for number, write in writes.items():
        pasts[number] = {number}.union(*(pasts[each] for each in write.supersedes))
    ages, own, back, observed = [], 0, 0, defaultdict(set)
    for read in (call for call in history if isinstance(call, Read) and not call.failure):
        reflected = set().union(*(pasts[each] for each in read.returned))
        missed = [w for n, w in writes.items() if w.key == read.key and n not in reflected]
        missed = [w for w in missed if not w.failure]
        if before := [read.began - w.ended for w in missed if w.ended < read.began]:
            ages.append(max(before))
        own += any(w.client == read.client and w.began < read.began for w in missed)
        back += any(w.number in observed[read.client] for w in missed)
        observed[read.client] |= reflected
    return len(ages), max(ages, default=None), own, back


def test_chains_give_what_whole_sets_of_writes_give():
    for seed in range(300):
        history = random_history(Random(seed))
        assert anomalies(history) == by_the_definitions(history), seed
