// The newest entries of the audit log, narrowed by event and by text.

import { get } from "./api.js";
import { empty, h, heading, load, notice, select } from "./dom.js";
import { listing } from "./table.js";
import { printable, textOf } from "./values.js";

const HUES = { login: 1, "failed login": 3, refusal: 3, policy: 4, read: 0, write: 2, define: 2 };

export async function auditPage(_, signal) {
  const wanted = { event: "", text: "" };
  const rows = h("div", {});
  const show = () =>
    load(rows, async () => {
      const { entries, more } = await get("api/audit", wanted, signal);
      if (!entries.length) {
        return empty(
          "No entries",
          "Log-ins, refusals and changes of policy are recorded here, and so is " +
            "each use of a container that AUDIT names.",
        );
      }
      return [
        more && notice(`These are the newest ${entries.length}. Query admin.audit for the rest.`),
        listing(["Time (UTC)", "Event", "User", "Object", "Detail", "From"], entries.map(cells)),
      ];
    });
  const events = [["", "Any"], ...Object.keys(HUES).map((name) => [name, name])];
  const text = h("input", {
    type: "search",
    "aria-label": "Text",
    placeholder: "User, object or detail",
  });
  function onsubmit(event) {
    event.preventDefault();
    wanted.text = text.value;
    show();
  }
  const kind = select("Event", events, "", (event) => {
    wanted.event = event;
    show();
  });
  const form = h(
    "form",
    { class: "bar controls", onsubmit },
    kind,
    text,
    h("button", {}, "Search"),
  );
  await show();
  return [
    heading("Audit log", "Who did what, newest first."),
    h("section", { class: "card" }, form, rows),
  ];
}

function cells({ time, event, times, who, object, detail, protocol, address }) {
  return [
    h("code", {}, textOf(time).slice(0, 19).replace("T", " ")),
    h("span", { class: `badge hue-${HUES[event]}` }, event, times > 1 && ` ×${times}`),
    who,
    object,
    h("div", { class: "prose" }, printable(detail ?? "")),
    h("span", { class: "muted" }, `${protocol} ${address ?? ""}`),
  ];
}
