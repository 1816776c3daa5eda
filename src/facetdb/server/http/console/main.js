// Logs in, and shows the page that the address names. No address runs a query or changes anything.

import { activityPage } from "./activity.js";
import { events, forget, get } from "./api.js";
import { auditPage } from "./audit.js";
import { containerPage } from "./container.js";
import { failure, fill, h, load } from "./dom.js";
import { askForLogin } from "./login.js";
import { queryPage } from "./query.js";
import { applyTheme, sidebar } from "./sidebar.js";
import { usersPage } from "./users.js";

/** Each is given the address's parameters, and a signal that aborts when the page is left. */
const PAGES = new Map([
  ["query", queryPage],
  ["container", containerPage],
  ["activity", activityPage],
  ["users", usersPage],
  ["audit", auditPage],
]);

async function start() {
  applyTheme();
  const { needed } = await get("api/session");
  if (needed && !sessionStorage.token) await askForLogin();
  events.addEventListener("expired", forget, { once: true });
  const side = sidebar(await get("whoami"));
  const main = h("main", { tabindex: -1 });
  fill(document.body, h("div", { class: "frame" }, side.element, main));

  let visit;
  async function show() {
    visit?.abort();
    const { signal } = (visit = new AbortController());
    const [name, parameters] = location.hash.slice(1).split("?");
    side.mark();
    const page = PAGES.get(name) ?? queryPage;
    await load(main, () => page(Object.fromEntries(new URLSearchParams(parameters)), signal));
    if (signal.aborted) return;
    document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · FacetDB`;
    (main.querySelector("textarea") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  addEventListener("hashchange", show);
  await show();
}

start().catch((error) => fill(document.body, h("main", { class: "login" }, failure(error))));
