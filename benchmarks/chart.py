"""The chart of docs/performance.md: a bar for each ratio to a peer, on a log axis about 1x.

It paints its own background, since an image cannot learn the colours of the page around it.
"""

import math
from itertools import groupby
from xml.sax.saxutils import escape

WIDTH, MARGIN, TOP, ROW, GAP = 920, 16, 96, 16, 12
LABELS_END, AXIS_START, AXIS_END = 430, 480, 860
SLOWEST, FASTEST = 0.03, 100
"""A bar stops there, and its figure says how far it would go."""
TICKS = 0.03, 0.1, 0.3, 1, 3, 10, 30, 100

PAGE = """<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" \
viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12">
<title>FacetDB's speed over that of its peers</title>
<style>
text {{ fill: #1f2328 }} .page {{ fill: #fff }} .quiet {{ fill: #59636e }} .goal {{ fill: #1f2328 }}
.grid {{ fill: #d8dee4 }} .win {{ fill: #3b82c4 }} .loss {{ fill: #e08a2e }}
.missed {{ fill: #c2182b; font-weight: bold }} .heading {{ font-weight: bold; font-size: 13px }}
@media (prefers-color-scheme: dark) {{
text, .goal {{ fill: #e6edf3 }} .page {{ fill: #0d1117 }} .quiet {{ fill: #9ba5b0 }}
.grid {{ fill: #30363d }} .missed {{ fill: #ff8a80 }} }}
</style>
<rect class="page" width="100%" height="100%" rx="6"/>
{body}
</svg>
"""


def draw(areas, results):
    """`areas` has each suite's heading, in their order. Lines without a peer are left out."""
    rows = [
        (area, line)
        for suite, area in areas.items()
        for line in (results[suite].lines if suite in results else ())
        if line.bar
    ]
    bars, y = [], TOP
    for area, group in groupby(rows, key=lambda row: row[0]):
        bars += [
            _box(MARGIN, WIDTH - MARGIN, y, 1, "grid"),
            _text(MARGIN, y + ROW, area, "heading"),
        ]
        y += ROW + GAP // 2
        for _, line in group:
            bars += _row(line, y)
            y += ROW
        y += GAP
    body = [*_legend(results.values()), *_axis(y), *bars]
    return PAGE.format(width=WIDTH, height=y + ROW + MARGIN, body="\n".join(body))


def _legend(results):
    yield _text(MARGIN, 26, "FacetDB's speed over its peer's, on a log scale", "heading")
    settings = {each.machine + f", at scale {each.scale:g}" * (each.scale != 1) for each in results}
    yield _text(WIDTH - MARGIN, 26, "; ".join(sorted(settings)), "quiet", "end")
    for x, width, kind, name in [
        (MARGIN, 20, "loss", "slower"),
        (MARGIN + 90, 20, "win", "faster"),
        (MARGIN + 180, 2, "goal", "target"),
    ]:
        yield _box(x, x + width, 42, 12, kind)
        yield _text(x + width + 6, 52, name)
    yield _text(MARGIN + 250, 52, "✗ target missed", "missed")


def _axis(bottom):
    for tick in TICKS:
        yield _box(_x(tick) - 0.5, _x(tick) + 0.5, TOP, bottom - TOP, "grid")
        for y in TOP - 8, bottom + ROW:
            yield _text(_x(tick), y, f"{tick:g}x", "quiet", "middle")
    yield _box(_x(1) - 0.5, _x(1) + 0.5, TOP, bottom - TOP, "quiet")


def _row(line, y):
    (peer, speed, goal), base, missed = line.bar, y + ROW - 4, line.met is False
    label = f'{escape(line.work)} <tspan class="quiet">vs {escape(peer)}</tspan>'
    yield f'<text x="{LABELS_END}" y="{base}" text-anchor="end">{label}</text>'
    yield _box(*sorted((_x(1), _x(speed))), y + 3, ROW - 6, "win" if speed >= 1 else "loss")
    if goal:
        yield _box(_x(goal) - 1, _x(goal) + 1, y + 1, ROW - 2, "goal")
    figure = f"{speed:,.{(speed < 10) + (speed < 3)}f}x" + " ✗" * missed
    ends, kind = (_x(speed), _x(goal or speed)), "missed" * missed
    if speed >= 1:
        yield _text(max(ends) + 5, base, figure, kind)
    else:
        yield _text(min(ends) - 5, base, figure, kind, "end")


def _x(speed):
    share = math.log(min(max(speed, SLOWEST), FASTEST) / SLOWEST, FASTEST / SLOWEST)
    return AXIS_START + share * (AXIS_END - AXIS_START)


def _box(left, right, y, height, kind):
    place = f'x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="{height}"'
    return f'<rect class="{kind}" {place}/>'


def _text(x, y, words, kind="", anchor="start"):
    return f'<text class="{kind}" x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
