"""The measures of a history, as a pure function of it.

Only reads that were answered are judged, and only acknowledged writes are held against them. Such a
read *misses* each acknowledged write of its key that it does not reflect (see `causality`). It

- is stale if it misses one that was acknowledged before the read began. Its age is the time from
  the earliest such acknowledgement to that beginning;
- breaches read-your-writes if it misses one that its own client made earlier;
- breaches monotonic reads if it misses one that an earlier read by its own client reflected.

A read counts once in each measure, however many writes it misses.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from facetdb.models.buckets.consistency.causality import Causality, Past, extend, includes
from facetdb.models.buckets.consistency.history import Call, History, Read, Write

PERCENTILES = {"p50": 500, "p99": 990, "p99.9": 999}
"""In thousandths, so that a rank is exact."""


class Service(NamedTuple):
    """How the reads fared, or the writes."""

    calls: int
    failures: dict[str, int]
    """By the kind of error."""
    latency: dict[str, int | None]
    """The `PERCENTILES` of the calls that succeeded, in nanoseconds; None if they are too few."""

    @property
    def succeeded(self) -> int:
        return self.calls - sum(self.failures.values())


class Measures(NamedTuple):
    nanoseconds: int
    reads: Service
    writes: Service
    stale_reads: int
    median_age: int | None
    greatest_age: int | None
    """Of the stale reads, in nanoseconds; None if there was none."""
    read_your_writes_breaches: int
    monotonic_read_breaches: int
    reads_with_siblings: int
    most_siblings: int


class _Verdict(NamedTuple):
    age: int | None
    misses_own_write: bool
    goes_back: bool
    siblings: int


def analyse(history: History) -> Measures:
    by_key = defaultdict[str, list[Call]](list)
    for call in history:
        by_key[call.key].append(call)
    verdicts = [verdict for key, calls in by_key.items() for verdict in _judged(key, calls)]
    ages = sorted(each.age for each in verdicts if each.age is not None)
    began = min((call.began for call in history), default=0)
    return Measures(
        nanoseconds=max((call.ended for call in history), default=0) - began,
        reads=_service([call for call in history if isinstance(call, Read)]),
        writes=_service([call for call in history if isinstance(call, Write)]),
        stale_reads=len(ages),
        median_age=ages[_rank(len(ages), 500) - 1] if ages else None,
        greatest_age=ages[-1] if ages else None,
        read_your_writes_breaches=sum(each.misses_own_write for each in verdicts),
        monotonic_read_breaches=sum(each.goes_back for each in verdicts),
        reads_with_siblings=sum(each.siblings > 1 for each in verdicts),
        most_siblings=max((each.siblings for each in verdicts), default=0),
    )


def samples_needed(percentile: str) -> int:
    """With fewer, no sample would lie above it, and it would be only the maximum."""
    return -(-1000 // (1000 - PERCENTILES[percentile]))


def _judged(key: str, calls: Sequence[Call]) -> Iterator[_Verdict]:
    causality = Causality(key, (call for call in calls if isinstance(call, Write)))
    written, observed = defaultdict[int, Past](dict), defaultdict[int, Past](dict)
    for call in calls:
        if call.failure is not None:
            continue
        if isinstance(call, Write):
            extend(written[call.client], causality.past([call.number]))
            continue
        past = causality.past(call.returned)
        missed = causality.first_missed(past)
        yield _Verdict(
            age=call.began - missed if missed is not None and missed < call.began else None,
            misses_own_write=not includes(past, written[call.client]),
            goes_back=not includes(past, observed[call.client]),
            siblings=len(call.returned),
        )
        extend(observed[call.client], past)


def _service(calls: Sequence[Call]) -> Service:
    took = sorted(call.ended - call.began for call in calls if call.failure is None)
    latency = {
        name: took[_rank(len(took), share) - 1] if len(took) >= samples_needed(name) else None
        for name, share in PERCENTILES.items()
    }
    failures = Counter(call.failure for call in calls if call.failure is not None)
    return Service(len(calls), dict(failures), latency)


def _rank(samples: int, thousandths: int) -> int:
    """The nearest rank, counted from 1: always that of a real sample."""
    return -(-samples * thousandths // 1000)
