"""What a server has counted since it started. Counting is an addition or an append, and no more."""

from __future__ import annotations

from bisect import bisect_right

BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0)
"""Of the buckets of durations, in seconds."""


class Tally:
    """One protocol's."""

    __slots__ = (
        "accepted",
        "durations",
        "errors",
        "jobs",
        "refused_logins",
        "requests",
        "seconds",
        "slow",
        "within",
    )

    def __init__(self) -> None:
        self.accepted = self.requests = self.errors = self.refused_logins = self.slow = 0
        self.durations: list[float] = []
        """Of the jobs that have ended since the last `fold`."""
        self.jobs, self.seconds = 0, 0.0
        self.within = [0] * len(BOUNDS)
        """How many jobs took no longer than each bound."""

    def fold(self) -> None:
        if durations := self.durations:
            durations.sort()
            for at, bound in enumerate(BOUNDS):
                self.within[at] += bisect_right(durations, bound)
            self.jobs += len(durations)
            self.seconds += sum(durations)
            durations.clear()
