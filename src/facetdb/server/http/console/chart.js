// One column of numbers against another column: as bars, a line or points.

import { empty, fill, h, notice, select, svg } from "./dom.js";
import { isNumeric, numberOf, shortened, textOf } from "./values.js";

const MAX_BARS = 100;
const HEIGHT = 340;
const MARGIN = { top: 16, right: 40, bottom: 32, left: 72 };
const MOMENTS = new Set(["date", "timestamp"]);
const DAY = 86_400_000;

export function canChart({ columns, rows }) {
  return rows.length > 1 && columns.some((_, at) => isNumeric(rows, at));
}

export function chart({ columns, rows }) {
  const all = columns.map((name, at) => [at, shortened(name, 40)]);
  const numeric = all.filter(([at]) => isNumeric(rows, at));
  const chosen = { y: numeric.at(-1)[0] };
  chosen.x = all.find(([at]) => at !== chosen.y)?.[0] ?? chosen.y;
  chosen.kind = MOMENTS.has(rows[0][chosen.x]?.$type) ? "line" : "bars";

  const canvas = h("div", { class: "canvas" });
  function draw() {
    const pairs = rows.map((row) => ({ x: row[chosen.x] ?? null, y: row[chosen.y] ?? null }));
    if (chosen.kind === "bars") fill(canvas, bars(pairs));
    else fill(canvas, plot(pairs, chosen.kind === "line", canvas.clientWidth));
  }
  const choice = (label, key, options) =>
    select(label, options, chosen[key], (value) => {
      chosen[key] = value;
      draw();
    });
  const kinds = [
    ["bars", "Bars"],
    ["line", "Line"],
    ["points", "Points"],
  ];
  const choices = [
    choice("Show", "y", numeric),
    choice("by", "x", all),
    choice("as", "kind", kinds),
  ];
  const controls = h("div", { class: "controls" }, choices);
  new ResizeObserver(() => chosen.kind !== "bars" && requestAnimationFrame(draw)).observe(controls);
  draw();
  return h("div", { class: "chart" }, controls, canvas);
}

function bars(pairs) {
  const shown = pairs.slice(0, MAX_BARS);
  const sizes = shown.map(({ y }) => (Number.isFinite(numberOf(y)) ? numberOf(y) : 0));
  const [low, high] = [Math.min(0, ...sizes), Math.max(0, ...sizes)];
  const share = (size) => `${(100 * size) / (high - low || 1)}%`;
  const lines = shown.map(({ x, y }, at) => {
    const style = {
      marginLeft: share(Math.min(sizes[at], 0) - low),
      width: share(Math.abs(sizes[at])),
    };
    return [
      h("span", { class: "label" }, shortened(textOf(x), 60)),
      h("div", {}, h("div", { class: "fill", style })),
      h("span", { class: "value number" }, textOf(y)),
    ];
  });
  const cut = pairs.length > MAX_BARS && notice(`Only the first ${MAX_BARS} rows have bars.`);
  return [cut, h("div", { class: "bars" }, lines)];
}

function plot(pairs, joined, width) {
  const points = pairs
    .map((pair) => ({ ...pair, across: placeOf(pair.x), up: numberOf(pair.y) }))
    .filter(({ across, up }) => Number.isFinite(across) && Number.isFinite(up))
    .sort((one, other) => one.across - other.across);
  if (!points.length) {
    return empty("Nothing to plot", "A line or points need numbers or dates along the bottom.");
  }
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const isTime = MOMENTS.has(points[0].x.$type);
  const x = axis(
    points.map((each) => each.across),
    MARGIN.left,
    right,
    width / 130,
    isTime,
  );
  const y = axis(
    points.map((each) => each.up),
    bottom,
    MARGIN.top,
    5,
    false,
  );
  const at = (point) => [x.place(point.across), y.place(point.up)];
  const drawn = svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": "A plot of the rows" },
    y.ticks.map(([place, text]) => [
      svg("line", { x1: MARGIN.left, x2: right, y1: place, y2: place }),
      svg("text", { x: MARGIN.left - 10, y: place + 4, "text-anchor": "end" }, text),
    ]),
    x.ticks.map(([place, text]) =>
      svg("text", { x: place, y: HEIGHT - 8, "text-anchor": "middle" }, text),
    ),
    joined && svg("polyline", { points: points.map(at).join(" ") }),
    points.map((point) => {
      const [cx, cy] = at(point);
      const r = joined && points.length > 60 ? 1.5 : 3.5;
      return svg(
        "circle",
        { cx, cy, r },
        svg("title", {}, `${textOf(point.x)}: ${textOf(point.y)}`),
      );
    }),
  );
  const left = pairs.length - points.length;
  return [left > 0 && notice(`Rows left out for want of a number: ${left}.`), drawn];
}

/** A time without a zone is drawn as UTC, and so keeps its own digits. */
function placeOf(value) {
  if (!MOMENTS.has(value?.$type)) return numberOf(value);
  return Date.parse(/T[\d:.]+$/.test(value.value) ? `${value.value}Z` : value.value);
}

/** A scale from the values to the pixels, with about `count` round ticks. */
function axis(values, from, to, count, isTime) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (most - least || Math.abs(most) || 1) / Math.max(count, 1);
  const unit = isTime ? ([DAY, 3_600_000, 60_000].find((each) => each <= rough) ?? 1) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(rough / unit));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough * 0.999);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  const [low, high] =
    isTime && most > least ? [least, most] : [first * step, Math.max(last, first + 1) * step];
  const place = (value) => from + ((value - low) / (high - low)) * (to - from);
  const spell = (value) => {
    if (!isTime) return value.toLocaleString("en", { maximumSignificantDigits: 12 });
    const text = new Date(value).toISOString();
    return unit === DAY ? text.slice(0, 10) : text.slice(5, 19).replace("T", " ");
  };
  const marks = Array.from({ length: last - first + 2 }, (_, at) => (first + at) * step).filter(
    (value) => low <= value && value <= high,
  );
  return { place, ticks: marks.map((value) => [place(value), spell(value)]) };
}
