// A container's change feed, newest first. It begins only when asked, since it changes the logging.

import { call } from "./api.js";
import { button, empty, failure, fill, h, poll } from "./dom.js";
import { tree } from "./tree.js";
import { counted, entriesOf, shortened, textOf } from "./values.js";

const KEPT = 200;
const HUES = { insert: 1, update: 2, delete: 3 };

export function changesView(place, watched, pageSignal) {
  const holder = h("div", {});

  function offer(error) {
    const cost = watched
      ? "This container is already watched: its log keeps each record before and after a change."
      : "From then on, the log keeps each record before and after a change, which slows writes a little.";
    fill(
      holder,
      error && failure(error),
      empty(
        "See each commit as it happens",
        cost,
        h(
          "div",
          { class: "controls" },
          button("Watch", follow, { class: "primary" }),
          watched &&
            button("Stop logging values", unwatch, {
              title: "This ends every client's feed of it",
            }),
        ),
      ),
    );
    if (holder.isConnected) holder.querySelector("button").focus();
  }
  async function unwatch() {
    if (!confirm("This ends every client's feed of this container, and their tokens. Go on?"))
      return;
    try {
      await call("DELETE", "api/changes", { query: place });
      watched = false;
      offer();
    } catch (error) {
      offer(error);
    }
  }
  function follow() {
    const leaving = new AbortController();
    const signal = AbortSignal.any([pageSignal, leaving.signal]);
    const [list, status] = [
      h("div", { class: "changes" }),
      h("span", { role: "status" }, "Starting…"),
    ];
    const stop = button("Stop", () => {
      leaving.abort();
      offer();
    });
    fill(holder, h("div", { class: "pager" }, status, stop), list);
    stop.focus();
    let [since, seen] = [null, 0];
    poll(signal, 400, async () => {
      const answer = await call("POST", "api/changes", { query: place, body: { since }, signal });
      [since, watched] = [answer.token, true];
      seen += answer.changes.length;
      list.prepend(...answer.changes.map(entry).reverse());
      while (list.children.length > KEPT) list.lastChild.remove();
      const said = seen ? counted(seen, "change") : "waiting for the next commit";
      const text = `Live: ${said}${seen > KEPT ? `, of which the last ${KEPT} are shown` : ""}`;
      if (status.textContent !== text) fill(status, text).className = "live";
    }).catch((error) => signal.aborted || offer(error));
  }
  offer();
  return holder;
}

function entry({ operation, key, before, after }) {
  const said = before && after ? differences(before, after) : textOf(after ?? before);
  return h(
    "details",
    {},
    h(
      "summary",
      {},
      h("span", { class: `badge hue-${HUES[operation]}` }, operation),
      h(
        "code",
        {},
        shortened(
          entriesOf(key)
            .map(([, part]) => textOf(part))
            .join(", "),
          60,
        ),
      ),
      h("code", { class: "glimpse" }, shortened(said, 200)),
    ),
    tree({ before, after }),
  );
}

function differences(before, after) {
  const [old, fresh] = [before, after].map(
    (record) => new Map(entriesOf(record).map(([name, value]) => [name, textOf(value, true)])),
  );
  return [...new Set([...old.keys(), ...fresh.keys()])]
    .filter((name) => old.get(name) !== fresh.get(name))
    .map((name) => `${name}: ${old.get(name) ?? "absent"} → ${fresh.get(name) ?? "absent"}`)
    .join(", ");
}
