// A value as a tree that unfolds. A branch is built when it is first opened.

import { h } from "./dom.js";
import { counted, entriesOf, kindOf, printable, shortened, textOf } from "./values.js";

const OPEN_BRANCHES = 20;

/** The first branches are open, down to `depth`. */
export function tree(value, depth = 2) {
  const entries = entriesOf(value);
  const shown = entries?.length ? branches(entries, depth) : branch(null, value, 0);
  return h("div", { class: "tree" }, shown);
}

function branches(entries, depth) {
  return entries.map(([name, item], at) => branch(name, item, at < OPEN_BRANCHES ? depth : 0));
}

function branch(name, value, depth) {
  const label = name !== null && h("span", { class: "name" }, printable(`${name}: `));
  const entries = entriesOf(value);
  if (!entries?.length) {
    const text = printable(textOf(value, true));
    return h("div", { class: "leaf" }, label, h("span", { class: `value ${kindOf(value)}` }, text));
  }
  const size = h(
    "span",
    { class: "size" },
    counted(entries.length, Array.isArray(value) ? "item" : "field"),
  );
  const glimpse = h("span", { class: "glimpse" }, shortened(textOf(value), 120));
  const details = h("details", { open: depth > 0 }, h("summary", {}, label, size, glimpse));
  const unfold = () => details.append(h("div", {}, branches(entries, depth - 1)));
  if (depth > 0) unfold();
  else details.addEventListener("toggle", unfold, { once: true });
  return details;
}
