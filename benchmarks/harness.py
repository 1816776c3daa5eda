"""Timing contenders in turns, checking that they agree, and printing the ratios."""

import statistics
import time
from typing import NamedTuple

import apsw


class Bar(NamedTuple):
    """What the chart shows of a line."""

    peer: str
    speed: float
    """FacetDB's over the peer's, so below 1 FacetDB is slower."""
    goal: float | None = None
    """The speed at which the target is met."""


class Line(NamedTuple):
    work: str
    ours: str
    peers: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    bar: Bar | None = None


def race(contenders, rounds, warm_up=0):
    """Each contender's median seconds for a round, after `warm_up` rounds that are not counted.

    A contender is a function of the round's number. They take turns, so that a slow moment of the
    machine falls on all of them, and they must return the same answer in each round.
    """
    times = {name: [] for name in contenders}
    for number in range(warm_up + rounds):
        answers = {}
        for name, work in contenders.items():
            start = time.perf_counter()
            answers[name] = work(number)
            times[name].append(time.perf_counter() - start)
        agree(answers)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


def agree(answers):
    first, *others = answers.values()
    if any(other != first for other in others):
        shown = "\n".join(f"{name}: {answer!r:.400}" for name, answer in answers.items())
        raise SystemExit(f"the answers differ:\n{shown}")


def plain_sqlite(path):
    """A connection that is as durable as FacetDB."""
    connection = apsw.Connection(str(path))
    connection.pragma("journal_mode", "wal")
    connection.pragma("synchronous", "full")
    connection.pragma("fullfsync", 1)
    return connection


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def faster(work, seconds, peer, at_least=None, calls=1):
    """A line for a target of the form "this many times as fast as that peer". FacetDB is first."""
    ours, peers = _times(seconds, calls)
    speed = seconds[peer] / next(iter(seconds.values()))
    target = (f"{at_least:g}x {peer}", speed >= at_least) if at_least else ("", None)
    return Line(work, ours, peers, f"{speed:.2f}x as fast", *target, Bar(peer, speed, at_least))


def within(work, seconds, peer, at_most=None, calls=1, plus=0):
    """A line for a target of the form "this many times that peer's time, plus some seconds"."""
    ours, peers = _times(seconds, calls)
    ratio = next(iter(seconds.values())) / seconds[peer]
    line = Line(work, ours, peers, f"{ratio:.2f}x the time", bar=Bar(peer, 1 / ratio))
    if at_most is None:
        return line
    most = at_most + plus * calls / seconds[peer]
    target = f"within {at_most:g}x" + (f" + {duration(plus)}" if plus else "")
    return line._replace(target=target, met=ratio <= most, bar=line.bar._replace(goal=1 / most))


def _times(seconds, calls):
    (_, ours), *peers = seconds.items()
    return duration(ours / calls), ", ".join(f"{name} {duration(s / calls)}" for name, s in peers)


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def print_table(title, lines):
    rows = [[title, "FacetDB", "Peers", "Ratio", "Target", "Met"]]
    rows += [[*line[:5], {True: "yes", False: "NO", None: ""}[line.met]] for line in lines]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print()
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)
