// Rows as a table. A cell shows the beginning of a long value, and opening its row shows it all.

import { button, h, roving } from "./dom.js";
import { tree } from "./tree.js";
import { brief, isNumeric, printable, rowAsObject } from "./values.js";

export function table({ columns, rows }) {
  const sides = columns.map((_, at) => isNumeric(rows, at) && "right");
  const lines = rows.map((row, number) => {
    const open = () => inspect(`Row ${number + 1}`, rowAsObject(columns, row));
    const onclick = () => getSelection().isCollapsed && open();
    const onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // It would press the dialog's button too.
      open();
    };
    const cells = row.map((value, at) => h("td", { class: sides[at] }, brief(value)));
    return h("tr", { onclick, onkeydown }, cells);
  });
  const made = frame("data", columns, lines, sides);
  roving(made, lines);
  return made;
}

/** A table of the console's own words and controls. Its cells are text or elements. */
export function listing(columns, rows) {
  const cell = (each, at) =>
    h("td", { "data-column": columns[at] }, typeof each === "string" ? printable(each) : each);
  return frame(
    "listing",
    columns,
    rows.map((row) => h("tr", {}, row.map(cell))),
    [],
  );
}

function frame(kind, columns, lines, sides) {
  const names = columns.map((name, at) =>
    h("th", { scope: "col", class: sides[at] }, printable(name)),
  );
  const made = h("table", {}, h("thead", {}, h("tr", {}, names)), h("tbody", {}, lines));
  return h("div", { class: `scroll ${kind}` }, made);
}

function inspect(title, value) {
  const bar = h(
    "div",
    { class: "bar" },
    h("h2", {}, title),
    button("Close", () => dialog.close()),
  );
  const onclick = (event) => event.target === dialog && dialog.close();
  const attributes = { "aria-label": title, onclick, onclose: () => dialog.remove() };
  const dialog = h("dialog", attributes, bar, tree(value, 3));
  document.body.append(dialog);
  dialog.showModal();
}
