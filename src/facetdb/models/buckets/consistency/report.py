"""Measures as rows: one wide row a setting for programs, and two narrow tables for people."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal

from facetdb.core.spelling import quantity
from facetdb.models.buckets.consistency.analysis import (
    PERCENTILES,
    Measures,
    Service,
    samples_needed,
)
from facetdb.models.buckets.consistency.plan import Setting

Results = Mapping[Setting, Measures]
Row = dict[str, str | int | float | Decimal | None]

TOO_FEW = "too few"
_ABSENT = "-"


def records(results: Results) -> list[Row]:
    """What could not be measured is None. R and W are text, since they may be names."""
    return [
        {
            "n": setting.n,
            "r": str(setting.r),
            "w": str(setting.w),
            "seconds": round(measures.nanoseconds / 1e9, 3),
            **_fields("read", measures.reads),
            **_fields("write", measures.writes),
            "stale_reads": measures.stale_reads,
            "stale_age_p50_ms": _milliseconds(measures.median_age),
            "stale_age_max_ms": _milliseconds(measures.greatest_age),
            "read_your_writes_breaches": measures.read_your_writes_breaches,
            "monotonic_read_breaches": measures.monotonic_read_breaches,
            "reads_with_siblings": measures.reads_with_siblings,
            "most_siblings": measures.most_siblings,
        }
        for setting, measures in results.items()
    ]


def service_table(results: Results) -> list[Row]:
    return [
        {
            "setting": str(setting),
            "call": call,
            "calls": service.calls,
            "failed": service.calls - service.succeeded,
            "available %": percent(service.succeeded, service.calls),
            **{
                f"{name} ms": TOO_FEW if took is None else shown(took)
                for name, took in service.latency.items()
            },
        }
        for setting, measures in results.items()
        for call, service in _services(measures)
    ]


def anomaly_table(results: Results) -> list[Row]:
    return [
        {
            "setting": str(setting),
            "stale": each.stale_reads,
            "stale %": percent(each.stale_reads, each.reads.succeeded),
            "age p50 ms": _ABSENT if each.median_age is None else shown(each.median_age),
            "age max ms": _ABSENT if each.greatest_age is None else shown(each.greatest_age),
            "missed own": each.read_your_writes_breaches,
            "went back": each.monotonic_read_breaches,
            "siblings %": percent(each.reads_with_siblings, each.reads.succeeded),
            "most": each.most_siblings,
        }
        for setting, each in results.items()
    ]


def notes(results: Results) -> Iterator[str]:
    """What the tables' headings and gaps mean, and how calls failed."""
    yield "missed own: reads that breached read-your-writes. went back: monotonic reads."
    yield "siblings %: reads that returned several values. most: values in one read."
    services = [(s, call, each) for s, m in results.items() for call, each in _services(m)]
    for name in PERCENTILES:
        if any(service.latency[name] is None for _, _, service in services):
            yield f"{TOO_FEW}: {name} needs {samples_needed(name):,} calls that succeeded."
    for setting, call, service in services:
        for kind, times in sorted(service.failures.items()):
            yield f"{setting}: {quantity(times, call)} failed with {kind}."


def split(rows: list[Row]) -> tuple[list[str], list[list[object]]]:
    """The names of the columns, and each row's values."""
    return list(rows[0]), [list(row.values()) for row in rows]


def percent(part: int, whole: int) -> Decimal | str:
    """It is 0 only for none, and 100 only for all."""
    if not whole:
        return _ABSENT
    hundredths = round(10_000 * part / whole)
    return Decimal(min(max(hundredths, 1), 9_999) if 0 < part < whole else hundredths).scaleb(-2)


def shown(nanoseconds: int) -> Decimal:
    """In milliseconds."""
    return Decimal(round(nanoseconds / 10_000)).scaleb(-2)


def _services(measures: Measures) -> list[tuple[str, Service]]:
    return [("read", measures.reads), ("write", measures.writes)]


def _fields(call: str, service: Service) -> Row:
    return {
        f"{call}s": service.calls,
        f"{call}s_failed": service.calls - service.succeeded,
        f"{call}_availability": service.succeeded / service.calls if service.calls else None,
        **{
            f"{call}_{name.replace('.', '')}_ms": _milliseconds(took)
            for name, took in service.latency.items()
        },
    }


def _milliseconds(nanoseconds: int | None) -> float | None:
    return None if nanoseconds is None else nanoseconds / 1e6
