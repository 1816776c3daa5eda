"""`/metrics`, for Prometheus. Each server reports its own counts, so there is no global registry.

The figures tell of everyone's work, so not every user may have them. No label names a user, a
container or a query.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from starlette.responses import Response

from facetdb.core.runners import Runner
from facetdb.core.security import gate, trail
from facetdb.core.transaction import Transaction
from facetdb.server.accepted import Site
from facetdb.server.http.visit import Visit
from facetdb.server.tally import BOUNDS

if TYPE_CHECKING:
    from prometheus_client import Metric

ROLE = "facetdb_monitor"
"""Its members may ask too, so that Prometheus need not hold a superuser's password."""

_COUNTS = {
    "accepted": ("connections_accepted", "Connections that were accepted."),
    "requests": ("requests", "Commands, statements and messages that clients sent."),
    "errors": ("errors", "Requests that were answered with an error."),
    "refused_logins": ("refused_logins", "Log-ins that failed."),
    "slow": ("slow_queries", "Requests that took longer than the threshold."),
}
"""By the field of `Tally`."""


async def answer(visit: Visit) -> Response:
    size = await visit.alone(_size)
    from prometheus_client import CollectorRegistry, ProcessCollector, exposition

    registry = CollectorRegistry()
    registry.register(_Figures(visit.caller.site, size))
    ProcessCollector(registry=registry)
    encode, media_type = exposition.choose_encoder(visit.request.headers.get("accept", ""))
    return Response(encode(registry), media_type=media_type)


def _size(runner: Runner) -> int:
    runner.read(_admit)
    return runner.store.size()


def _admit(txn: Transaction) -> None:
    rights = gate.require_login(txn)
    if not (rights.total or ROLE in map(str.casefold, rights.roles)):
        raise trail.refusal(txn, f"permission denied: metrics take a superuser, or the role {ROLE}")


class _Figures:
    def __init__(self, site: Site, size: int) -> None:
        self._site, self._size = site, size

    def collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily as Count
        from prometheus_client.core import GaugeMetricFamily as Gauge
        from prometheus_client.core import HistogramMetricFamily as Histogram

        site, by = self._site, ["protocol"]
        requests = [each for each in site.activity.requests() if each.said()]
        connected = Counter(each.protocol for each in site.everyone)
        running = Counter(each.principal.protocol for each in requests)
        connections = Gauge("facetdb_connections", "Connections that are open.", labels=by)
        busy = Gauge("facetdb_running_requests", "Requests that are long or waiting.", labels=by)
        times = Histogram("facetdb_job_duration_seconds", "Trips to the database.", labels=by)
        counts = {
            k: Count(f"facetdb_{name}", said, labels=by) for k, (name, said) in _COUNTS.items()
        }
        for protocol, tally in site.tallies.items():
            connections.add_metric([protocol], connected[protocol])
            busy.add_metric([protocol], running[protocol])
            for field, count in counts.items():
                count.add_metric([protocol], getattr(tally, field))
            tally.fold()
            buckets = [*zip(map(str, BOUNDS), tally.within, strict=True), ("+Inf", tally.jobs)]
            times.add_metric([protocol], buckets, tally.seconds)
        yield from (connections, busy, times, *counts.values())
        yield Count("facetdb_commits", "Commits of this process that wrote.", site.store.commits)
        yield Count("facetdb_conflicts", "Commits that lost to another.", site.store.conflicts)
        yield Gauge("facetdb_size_bytes", "The size of the database.", self._size)
