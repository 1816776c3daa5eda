// One statement's answer, in each of the views that suit it.

import { canChart, chart } from "./chart.js";
import { download } from "./csv.js";
import { button, empty, h, notice, tabs } from "./dom.js";
import { elementsOf } from "./elements.js";
import { graph } from "./graph.js";
import { table } from "./table.js";
import { tree } from "./tree.js";
import {
  counted,
  duration,
  entriesOf,
  kindOf,
  printable,
  rowAsObject,
  tabulate,
  textOf,
} from "./values.js";

/** `caption` tells one statement of a script from another. */
export function resultCard(result, caption, isPlan) {
  const label = caption && h("div", { class: "statement" }, h("code", {}, printable(caption)));
  return h("section", { class: "card", "aria-label": "Result" }, label, content(result, isPlan));
}

function content(result, isPlan) {
  const time = duration(result.seconds);
  const summary = (...parts) =>
    h("span", { class: "summary" }, [...parts.filter(Boolean), time].join(" · "));
  if (result.columns ? !result.columns.length : result.status && result.value === null) {
    return h("p", { class: "done" }, result.status || "Done", " ", summary());
  }
  if (!result.columns && !entriesOf(result.value)) {
    return h("div", { class: "bar" }, tree(result.value), summary(result.status));
  }
  const grid = result.columns ? result : gridOf(result.value);
  const json = () =>
    tree(result.columns ? grid.rows.map((row) => rowAsObject(grid.columns, row)) : result.value);
  if (!grid) return tabs({ [isPlan ? "Plan" : "JSON"]: json }, null, summary(result.status));

  const elements = elementsOf(grid);
  const views = {
    ...(isPlan && result.columns && { Plan: () => plan(grid) }),
    Table: () => [grid.columns.length > 0 && table(grid), !grid.rows.length && nothing(result)],
    ...(!isPlan && canChart(grid) && { Chart: () => chart(grid) }),
    ...(elements.nodes.length && { Graph: () => graph(elements) }),
    ...(grid.rows.length && { JSON: json }),
  };
  const shown = counted(grid.rows.length, "row");
  const total = result.count ? ` of ${result.count.toLocaleString("en")}` : "";
  const save =
    grid.rows.length > 0 &&
    button("CSV", () => download(grid), {
      class: "quiet",
      title: "Download the rows that are shown",
    });
  const isDrawing = elements.edges.length > 0 && result.language !== "sql";
  return [
    result.more &&
      notice(
        `The result is cut: this is the first ${shown}${total}. Narrow the query to see others.`,
      ),
    tabs(
      views,
      isDrawing ? "Graph" : null,
      h("div", { class: "controls" }, summary(result.status || shown), save),
    ),
  ];
}

/** MongoDB's documents have their fields as columns, and any other list has one column. */
function gridOf(value) {
  if (!Array.isArray(value)) return null;
  if (value.every((each) => kindOf(each) === "object")) return tabulate(value);
  return { columns: ["value"], rows: value.map((each) => [each]) };
}

function nothing(result) {
  return !result.more && empty("No rows", "The query ran, and nothing matched.");
}

/** The first column names a step, "detail" tells more of it, and any other is a badge. */
function plan({ columns, rows }) {
  if (!rows.length) return empty("Nothing is read", "This statement opens no container.");
  const detail = columns.indexOf("detail");
  const said = (value) => printable(textOf(value ?? ""));
  return h(
    "ol",
    { class: "plan" },
    rows.map((row) =>
      h(
        "li",
        {},
        h(
          "div",
          {},
          h("strong", {}, said(row[0])),
          row.map(
            (value, at) =>
              at > 0 && at !== detail && h("span", { class: "badge hue-0" }, said(value)),
          ),
        ),
        Boolean(row[detail]) && h("code", {}, said(row[detail])),
      ),
    ),
  );
}
