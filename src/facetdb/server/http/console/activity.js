// The requests that are running and the open connections, on every protocol.

import { call, get } from "./api.js";
import { button, empty, failure, fill, h, heading, notice, poll } from "./dom.js";
import { coloured } from "./editor.js";
import { listing } from "./table.js";
import { duration, printable } from "./values.js";

const MAX_LISTED = 500;

export async function activityPage(_, signal) {
  const [running, connections] = [0, 1].map(() => h("section", { class: "card" }));
  const trouble = h("div", { class: "outcome" });
  const since = (time) => h("span", { "data-since": time });
  const protocol = (name) => h("span", { class: "badge hue-0" }, name);
  const cancel = (id) =>
    button("Cancel", () =>
      call("DELETE", `api/activity/${id}`).then(
        () => fill(trouble),
        (error) => fill(trouble, failure(error)),
      ),
    );

  /** A table is built again only when its rows change, so that a button keeps the focus. */
  function show(holder, listed, columns, cells, none) {
    const ids = JSON.stringify(listed.map((each) => [each.id, each.user]));
    if (holder.ids === ids) return;
    holder.ids = ids;
    const cut =
      listed.length > MAX_LISTED &&
      notice(`These are the oldest ${MAX_LISTED} of ${listed.length}.`);
    fill(
      holder,
      cut,
      listed.length ? listing(columns, listed.slice(0, MAX_LISTED).map(cells)) : none,
    );
  }
  async function refresh() {
    const found = await get("api/activity", null, signal);
    show(
      running,
      found.running,
      ["", "For", "User", "Protocol", "Request"],
      (each) => [
        cancel(each.id),
        since(each.since),
        each.user,
        protocol(each.protocol),
        h("pre", {}, coloured(printable(each.text))),
      ],
      empty(
        "Nothing is running",
        "A request is listed here for as long as it runs, and can be cancelled.",
      ),
    );
    show(connections, found.connections, ["Protocol", "User", "From", "Open for"], (each) => [
      protocol(each.protocol),
      each.user,
      h("code", {}, each.address),
      since(each.since),
    ]);
    for (const cell of [running, connections].flatMap((each) => [
      ...each.querySelectorAll("[data-since]"),
    ])) {
      cell.textContent = duration(Math.max(found.now - cell.dataset.since, 0));
    }
  }
  await refresh();
  poll(signal, 1000, refresh).catch((error) => signal.aborted || fill(trouble, failure(error)));
  return [
    heading("Activity", "Your own clients of this server. A superuser sees everyone's."),
    trouble,
    h("h2", {}, "Running"),
    running,
    h("h2", {}, "Connections"),
    connections,
  ];
}
