"""What is to be measured: the settings, and the work that each gets. Both are checked here.

A refusal names the option of `facetdb consistency` that is at fault.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.buckets.contents import MAX_VALUE_BYTES
from facetdb.models.buckets.ring import quorums

MOST_SETTINGS, MOST_REPLICAS = 64, 99
NUMBER_BYTES = 8
"""A value begins with the number of its write."""

_RANGES = {
    "operations": (1, 1_000_000),  # A setting's history is held in memory.
    "seconds": (0.001, 86_400),
    "clients": (1, 64),
    "keys": (1, 1_000_000),
    "writes": (0, 1),
    "value_size": (NUMBER_BYTES, MAX_VALUE_BYTES),
}


class Setting(NamedTuple):
    n: int
    r: int | str
    w: int | str

    def __str__(self) -> str:
        return f"N={self.n} R={self.r} W={self.w}"


class Work(NamedTuple):
    """It ends after so many operations or seconds, whichever comes first."""

    operations: int
    seconds: float
    clients: int
    keys: int
    writes: float
    """The share of operations that are puts."""
    value_size: int
    seed: int

    def __str__(self) -> str:
        return (
            f"Clients: {self.clients}. Keys: {self.keys:,}. Writes: {100 * self.writes:g}%. "
            f"Values: {self.value_size:,} bytes. Seed: {self.seed}. Each setting: at most "
            f"{self.operations:,} calls or {self.seconds:g} s."
        )

    def check(self) -> None:
        for name, (least, most) in _RANGES.items():
            if not least <= (given := getattr(self, name)) <= most:
                option = name.replace("_", "-")
                raise InvalidArgument(f"--{option} is from {least:,} to {most:,}, not {given}")


def settings(n: str, r: str, w: str) -> list[Setting]:
    """Every combination of three lists such as "1,2,any"."""
    counts = [_replicas(each) for each in _listed(n)]
    reads, writes = _listed(r), _listed(w)
    if (total := len(counts) * len(reads) * len(writes)) > MOST_SETTINGS:
        raise InvalidArgument(
            f"--n, --r and --w make {total:,} settings; measure at most {MOST_SETTINGS} in one run"
        )
    chosen = [Setting(*each) for each in product(counts, reads, writes)]
    for each in chosen:
        _check_quorum("r", each.r, each.n)
        _check_quorum("w", each.w, each.n)
    return chosen


def _listed(text: str) -> list[int | str]:
    words = (word.strip().lower() for word in text.split(","))
    return list(dict.fromkeys(int(w) if w.isdecimal() and len(w) < 10 else w for w in words))


def _replicas(given: int | str) -> int:
    if isinstance(given, str) or not 1 <= given <= MOST_REPLICAS:
        raise InvalidArgument(
            f"--n takes numbers of replicas from 1 to {MOST_REPLICAS}, not {given!r:.80}"
        )
    return given


def _check_quorum(letter: str, given: int | str, n: int) -> None:
    try:
        quorums.check(*((given, None) if letter == "r" else (None, given)))
        quorums.level(letter, given, n, None)
    except (InvalidArgument, Unsupported) as error:
        raise type(error)(f"--{letter}: {error}") from None
