// The pages, the containers by namespace, and who is logged in. On a narrow window it folds away.

import { events, get, logOut } from "./api.js";
import { button, failure, fill, h, icon } from "./dom.js";
import { linkTo, markOf } from "./models.js";
import { printable } from "./values.js";

const PAGES = { query: "Query", activity: "Activity", users: "Users", audit: "Audit log" };

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

/** Going back to the system's own theme follows the system again. */
function switchTheme() {
  if (localStorage.theme) localStorage.removeItem("theme");
  else localStorage.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  applyTheme();
}

export function sidebar(me) {
  let containers = [];
  const listed = h("nav", { class: "containers", "aria-label": "Containers" });
  const filter = h("input", {
    type: "search",
    placeholder: "Find a container",
    "aria-label": "Find a container",
    "aria-keyshortcuts": "/",
    oninput: list,
    onkeydown: (event) => event.key === "Enter" && listed.querySelector("a")?.click(),
  });
  const toggle = button(icon("menu"), () => unfold(toggle.ariaExpanded !== "true"), {
    class: "quiet toggle",
    "aria-label": "Menu",
    "aria-expanded": "false",
  });
  const tool = (name, title, onclick) =>
    button(icon(name), onclick, { class: "quiet", title, "aria-label": title });
  const pages = Object.entries(PAGES).map(([name, title]) =>
    h("a", { href: `#${name}` }, icon(name), title),
  );
  const rights = [me.superuser && "superuser", ...me.roles, ...me.labels]
    .filter(Boolean)
    .join(", ");
  const element = h(
    "aside",
    { class: "sidebar", onclick: (event) => event.target.closest("a") && unfold(false) },
    button("Skip to the page", () => document.querySelector("main").focus(), { class: "skip" }),
    h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "FacetDB", toggle),
    h("nav", { "aria-label": "Pages" }, pages),
    filter,
    listed,
    h(
      "footer",
      {},
      h(
        "div",
        { title: rights },
        h("strong", {}, printable(me.user)),
        h("span", {}, printable(rights)),
      ),
      tool("theme", "Light or dark", switchTheme),
      Boolean(sessionStorage.token) && tool("leave", "Log out", logOut),
    ),
  );

  function unfold(open) {
    toggle.ariaExpanded = String(open);
    element.classList.toggle("open", open);
  }
  function mark() {
    for (const link of element.querySelectorAll("a")) {
      link.ariaCurrent = link.hash === (location.hash || "#query") ? "page" : null;
    }
  }
  function list() {
    const wanted = filter.value.toLowerCase();
    const found = containers.filter((each) =>
      `${each.namespace}.${each.name}`.toLowerCase().includes(wanted),
    );
    const groups = [...Map.groupBy(found, (each) => each.namespace)].map(([namespace, members]) => [
      h("h2", {}, printable(namespace)),
      members.map((each) =>
        h("a", { href: linkTo(each) }, markOf(each.model), h("span", {}, printable(each.name))),
      ),
    ]);
    fill(
      listed,
      found.length
        ? groups
        : h("p", {}, wanted ? "No container has that name." : "No containers yet."),
    );
    mark();
  }
  async function refresh() {
    try {
      const answer = await get("api/containers");
      if (containers.length && JSON.stringify(answer.containers) === JSON.stringify(containers))
        return;
      containers = answer.containers;
      list();
    } catch (error) {
      containers = [];
      fill(listed, failure(error));
    }
  }

  events.addEventListener("written", refresh);
  addEventListener("hashchange", refresh);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    unfold(true);
    filter.select();
  });
  refresh();
  return { element, mark };
}
