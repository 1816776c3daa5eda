// Rows as a CSV file. Text that begins like a formula is guarded, as by `facetdb export`.

import { h } from "./dom.js";
import { kindOf, textOf } from "./values.js";

const FORMULA = /^'*(?:[\t\r\n]| *[-=+@＝＋－＠])/;

export function download({ columns, rows }) {
  const lines = [columns, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  h("a", { href, download: "result.csv" }).click();
  URL.revokeObjectURL(href);
}

function cell(value) {
  const [kind, text] = [kindOf(value), textOf(value)];
  if (kind === "null") return "";
  if (kind === "number" || kind === "boolean") return text;
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
