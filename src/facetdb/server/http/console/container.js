// One container: its records, its schema and indexes, its changes, and queries to begin with.

import { get } from "./api.js";
import { changesView } from "./changes.js";
import { button, empty, h, heading, load, tabs } from "./dom.js";
import { markOf, titleOf } from "./models.js";
import { exampleCards } from "./query.js";
import { listing, table } from "./table.js";
import { counted, printable, tabulate } from "./values.js";

const PAGE = 50;

export async function containerPage({ namespace, name }, signal) {
  const place = { namespace, name };
  const about = await get("api/container", place, signal);
  const views = {
    Records: () => records(place, signal),
    Schema: () => schema(place, signal),
    Indexes: () => indexes(about.indexes),
    ...(about.watched !== null && { Changes: () => changesView(place, about.watched, signal) }),
  };
  const facts = [titleOf(about.model), printable(`in ${about.namespace}`)].join(" ");
  const total = h("span", {});
  load(total, async () => {
    const { count } = await get("api/count", place, signal);
    return count !== null && `, with ${counted(count, "record")}`;
  });
  return [
    heading([markOf(about.model), printable(about.name)], [facts, total]),
    h("section", { class: "card" }, tabs(views)),
    h("h2", {}, "Queries to begin with"),
    exampleCards(about.examples),
  ];
}

function records(place, signal) {
  const [rows, range] = [h("div", {}), h("span", { role: "status" })];
  const starts = [0];
  let next = null;
  const turn = (change) => () => {
    if (rows.ariaBusy === "true") return;
    change();
    show();
  };
  const back = button(
    "Previous",
    turn(() => starts.pop()),
  );
  const on = button(
    "Next",
    turn(() => starts.push(next)),
  );
  const pager = h("div", { class: "pager", hidden: true }, range, back, on);
  const show = () =>
    load(rows, async () => {
      const offset = starts.at(-1);
      const page = await get("api/records", { ...place, offset, limit: PAGE }, signal);
      next = offset + page.records.length;
      [back.disabled, on.disabled, pager.hidden] = [offset === 0, !page.more, next === 0];
      range.textContent = `Records ${(offset + 1).toLocaleString("en")} to ${next.toLocaleString("en")}`;
      if (page.records.length) return table(tabulate(page.records));
      return empty("No records", "There is nothing here that you may see.");
    });
  show();
  return [rows, pager];
}

function schema(place, signal) {
  const holder = h("div", {});
  load(holder, async () => {
    const { columns, inferred } = await get("api/schema", place, signal);
    const rows = columns.map((column) => [
      h("code", {}, printable(column.name)),
      h("code", { class: "type" }, printable(column.type)),
      [
        column.key && h("span", { class: "badge hue-0" }, "key"),
        !column.nullable && h("span", { class: "badge hue-none" }, "not null"),
      ],
    ]);
    const how = inferred ? "inferred from every record that you may see" : "as declared";
    const said = h(
      "div",
      { class: "pager" },
      h("span", {}, `${counted(columns.length, "column")}, ${how}`),
    );
    return [listing(["Column", "Type", "Rules"], rows), said];
  });
  return holder;
}

function indexes(listed) {
  if (!listed.length) return empty("No secondary indexes", "A look-up by the key needs none.");
  const spelled = ({ field, descending }) => field + (descending ? " descending" : "");
  return listing(
    ["Index", "Fields", "Rules"],
    listed.map((index) => [
      h("code", {}, printable(index.name)),
      h("code", {}, printable(index.fields.map(spelled).join(", "))),
      index.unique && h("span", { class: "badge hue-0" }, "unique"),
    ]),
  );
}
