"""Measures as one SVG: a row for each setting, across panels of latency and of stale reads.

The file refers to nothing outside itself. Its light colours are attributes, which every viewer
obeys, and its style sheet replaces them where the reader prefers dark. It paints its own
background, so either is legible on any page. Percentiles differ in shape as well as in colour.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape

from facetdb.models.buckets.consistency.analysis import Measures, Service
from facetdb.models.buckets.consistency.report import TOO_FEW, Results, percent, shown

_COLOURS = {  # In light, and in dark.
    "paper": ("#ffffff", "#14181d"),
    "band": ("#f2f4f7", "#1e242b"),
    "grid": ("#d0d6dd", "#3a434e"),
    "ink": ("#1c2128", "#e6ebf0"),
    "faint": ("#57616c", "#a3aeba"),
    "blue": ("#0b6bb5", "#62b3f5"),
    "amber": ("#b86e00", "#f2b544"),
    "plum": ("#a3327f", "#ee8fd0"),
    "red": ("#c8402b", "#f4806c"),
}
_MARKS = {  # A colour, and a path from the point that is marked.
    "p50": ("blue", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z"),
    "p99": ("amber", "m-4.5-4.5h9v9h-9z"),
    "p99.9": ("plum", "m0-6l6 11h-12z"),
}
_MARGIN, _PANEL, _GAP, _ROW, _TOP, _FOOT = 20, 250, 36, 48, 92, 66
_LETTER = 8
"""Wide enough for the average letter of a setting, in any common font."""


def svg(results: Results, caption: str) -> str:
    """There must be at least one result."""
    measured = list(results.values())
    left = 2 * _MARGIN + _LETTER * max(len(str(setting)) for setting in results)
    lefts = [left + at * (_PANEL + _GAP) for at in range(3)]
    bottom = _TOP + _ROW * len(results)
    width, height = lefts[-1] + _PANEL + _GAP, bottom + _FOOT
    reads, writes = [each.reads for each in measured], [each.writes for each in measured]
    ticks = _latency_ticks(reads + writes)
    dark = "".join(f".{name}{{fill:{colour}}}" for name, (_, colour) in _COLOURS.items())
    title = "Latency and stale reads, by N, R and W"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, DejaVu Sans, sans-serif">',
        f"<title>{title}</title>",
        f"<style>@media (prefers-color-scheme: dark){{{dark}}}</style>",
        _box(0, 0, width, height, "paper"),
        _text(_MARGIN, 30, title, size=17, weight="bold"),
        _text(_MARGIN, 50, caption, "faint"),
        *(_box(0, _TOP + at * _ROW, width, _ROW, "band") for at in range(0, len(results), 2)),
        *(_text(_MARGIN, _middle(at) + 4, str(each), size=13) for at, each in enumerate(results)),
        *_latency_panel(lefts[0], "Read latency (ms, log scale)", reads, ticks),
        *_latency_panel(lefts[1], "Write latency (ms, log scale)", writes, ticks),
        *_stale_panel(lefts[2], measured),
        *_legend(left, bottom + 46),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _latency_ticks(services: Sequence[Service]) -> list[float]:
    """Round milliseconds around every latency. Both panels have them, and so can be compared."""
    took = [ns / 1e6 for each in services for ns in each.latency.values() if ns] or [1.0]
    low, high = math.floor(math.log10(min(took))), math.floor(math.log10(max(took))) + 1
    steps = (1, 2, 5) if high - low <= 2 else (1,)
    ticks = [step * 10.0**power for power in range(low - 1, high + 2) for step in steps]
    first = max(tick for tick in ticks if tick <= min(took))
    last = min(tick for tick in ticks if tick > max(took))
    return [tick for tick in ticks if first <= tick <= last]


def _latency_panel(
    left: int, title: str, services: Sequence[Service], ticks: Sequence[float]
) -> Iterator[str]:
    def x(ms: float) -> float:
        return left + _PANEL * math.log(max(ms / ticks[0], 1), ticks[-1] / ticks[0])

    yield from _frame(left, title, len(services), {x(tick): f"{tick:g}" for tick in ticks})
    for at, service in enumerate(services):
        y = _middle(at) - 8
        known = {name: took for name, took in service.latency.items() if took is not None}
        if places := [x(took / 1e6) for took in known.values()]:
            yield _box(places[0], y - 0.75, places[-1] - places[0], 1.5, "faint")
        for place, (name, took) in zip(places, known.items(), strict=True):
            yield _mark(place, y, name, f"{name}: {shown(took)} ms")
        said = " / ".join(str(shown(known[n])) if n in known else TOO_FEW for n in service.latency)
        if not service.succeeded:
            said = f"all {service.calls:,} failed" if service.calls else "no calls"
        elif service.failures:
            said += f"; {percent(service.succeeded, service.calls)}% available"
        yield _text(left + 4, y + 24, said, "red" if service.failures else "faint", size=11)


def _stale_panel(left: int, measured: Sequence[Measures]) -> Iterator[str]:
    shares = [100 * each.stale_reads / max(each.reads.succeeded, 1) for each in measured]
    rounds = (step * 10.0**power for power in range(-2, 3) for step in (1, 2, 4))
    most = next(each for each in rounds if each >= (max(shares) or 1))
    ticks = {left + _PANEL * at / 4: f"{most * at / 4:g}" for at in range(5)}
    yield from _frame(left, "Stale reads (% of those answered)", len(measured), ticks)
    for at, (each, share) in enumerate(zip(measured, shares, strict=True)):
        y, answered = _middle(at) - 8, each.reads.succeeded
        said = f"none of {answered:,}" if answered else "no read was answered"
        if each.greatest_age is not None:
            yield _box(left, y - 6, max(_PANEL * share / most, 2), 12, "red")
            said = f"{each.stale_reads:,} of {answered:,}, up to {shown(each.greatest_age)} ms old"
        yield _text(left + 4, y + 24, said, "faint", size=11)


def _frame(left: int, title: str, rows: int, ticks: dict[float, str]) -> Iterator[str]:
    """The grid is drawn only behind the marks, so that it crosses no text."""
    yield _text(left, _TOP - 10, title, size=13, weight="bold")
    for x, label in ticks.items():
        yield from (_box(x - 0.5, _middle(at) - 19, 1, 22, "grid") for at in range(rows))
        yield _text(x, _TOP + rows * _ROW + 16, label, "faint", size=11, anchor="middle")


def _legend(left: int, y: int) -> Iterator[str]:
    for at, name in enumerate(_MARKS):
        yield _mark(left + 6 + 70 * at, y - 4, name, name)
        yield _text(left + 18 + 70 * at, y, name)


def _middle(row: int) -> float:
    return _TOP + (row + 0.5) * _ROW


def _mark(x: float, y: float, percentile: str, tip: str) -> str:
    colour, path = _MARKS[percentile]
    return f'<path d="M{x:.1f} {y:.1f}{path}" {_paint(colour)}><title>{tip}</title></path>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} {_paint(colour)}/>'


def _text(
    x: float,
    y: float,
    words: str,
    colour: str = "ink",
    *,
    size: int = 12,
    weight: str = "normal",
    anchor: str = "start",
) -> str:
    font = f'font-size="{size}" font-weight="{weight}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {font} {_paint(colour)}>{escape(words)}</text>'


def _paint(colour: str) -> str:
    return f'class="{colour}" fill="{_COLOURS[colour][0]}"'
