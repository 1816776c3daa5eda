// The API's values, as text. What JSON cannot hold exactly comes as {$type, value}.

import { h } from "./dom.js";

const NUMBERS = new Set(["integer", "decimal", "float"]);
const HOLDERS = new Set(["map", "node", "edge", "path"]);
const UNPRINTABLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const CELL_LENGTH = 160;

/** "null", "number", "string", "boolean", "list", "object" or "other". */
export function kindOf(value) {
  if (value === null || value === undefined) return "null";
  if (Array.isArray(value)) return "list";
  if (typeof value !== "object") return typeof value;
  if (value.$type === "cut") return kindOf(value.value);
  if (!value.$type || HOLDERS.has(value.$type)) return "object";
  return NUMBERS.has(value.$type) ? "number" : "other";
}

/** The names and values within a list or an object, and otherwise null. */
export function entriesOf(value) {
  if (Array.isArray(value)) return [...value.entries()];
  if (!["object", "list"].includes(kindOf(value))) return null;
  if (value.$type === "cut") return [...entriesOf(value.value), ["…", { $type: "cut", value: "" }]];
  if (value.$type === "map") return value.value.map(([name, item]) => [textOf(name), item]);
  return Object.entries(value.$type ? value.value : value);
}

/** The nearest double, for drawing only. */
export function numberOf(value) {
  return kindOf(value) === "number" ? Number(value.value ?? value) : NaN;
}

/** On one line, with every digit. Text is in quotes only within something else. */
export function textOf(value, quoted = false) {
  const inner = (item) => textOf(item, true);
  if (typeof value === "string") return quoted ? JSON.stringify(value) : value;
  if (value === null || typeof value !== "object") return String(value);
  if (Array.isArray(value)) return `[${value.map(inner).join(", ")}]`;
  const held = value.value;
  const properties = () => (entriesOf(held.properties).length ? ` ${inner(held.properties)}` : "");
  switch (value.$type) {
    case "cut":
      return `${textOf(held, quoted)}… (cut)`;
    case "node":
      return `(${held.labels.map((label) => `:${label}`).join("")}${properties()})`;
    case "edge":
      return `[:${held.type}${properties()}]`;
    case "path":
      return held.nodes
        .flatMap((node, at) => [node, held.edges[at]])
        .slice(0, -1)
        .map(inner)
        .join("-");
    case "map":
    case undefined:
      return `{${entriesOf(value)
        .map(([name, item]) => `${name}: ${inner(item)}`)
        .join(", ")}}`;
    default:
      return held;
  }
}

/** With escapes for the characters that are invisible, or that would reorder their neighbours. */
export function printable(text) {
  return text.replace(
    UNPRINTABLE,
    (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function shortened(text, length) {
  return printable(text.length > length ? `${text.slice(0, length)}…`.toWellFormed() : text);
}

/** A field that a document lacks is undefined, and shows as nothing. */
export function brief(value) {
  const text = value === undefined ? "" : shortened(textOf(value), CELL_LENGTH);
  return h("span", { class: `value ${kindOf(value)}` }, text);
}

/** Objects as `columns` and `rows`, with a column for every field that any has. */
export function tabulate(objects) {
  const maps = objects.map((each) => new Map(entriesOf(each)));
  const columns = [...new Set(maps.flatMap((each) => [...each.keys()]))];
  return { columns, rows: maps.map((each) => columns.map((name) => each.get(name))) };
}

export function rowAsObject(columns, row) {
  const pairs = columns.map((name, at) => [name, row[at]]);
  return { $type: "map", value: pairs.filter(([, item]) => item !== undefined) };
}

export function isNumeric(rows, at) {
  const kinds = new Set(rows.map((row) => kindOf(row[at])));
  kinds.delete("null");
  return kinds.size === 1 && kinds.has("number");
}

export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
