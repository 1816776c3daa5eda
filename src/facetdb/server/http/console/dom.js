// Building elements. Children are nodes or text, so nothing stored is ever read as markup.

const ICONS = {
  query: "M4 6l5 4-5 4M11 15h5",
  activity: "M2 10h4l2-6 4 12 2-6h4",
  users: "M10 10a3 3 0 100-6 3 3 0 000 6M4 17c0-3 3-4 6-4s6 1 6 4",
  audit: "M10 2l6 2v5c0 4-2 7-6 9-4-2-6-5-6-9V4zM7.5 10l2 2 3-4",
  menu: "M3 5h14M3 10h14M3 15h14",
  theme: "M16 12a7 7 0 01-8-9 7 7 0 108 9",
  leave: "M8 3H4v14h4M9 10h8M14 7l3 3-3 3",
  table: "M3 4h14v12H3zM3 8h14M8 8v8",
  view: "M2 10c4-7 12-7 16 0-4 7-12 7-16 0M10 12a2 2 0 100-4 2 2 0 000 4",
  documents: "M8 3C4 3 8 10 3 10c5 0 1 7 5 7M12 3c4 0 0 7 5 7-5 0-1 7-5 7",
  keys: "M6 17a3.5 3.5 0 100-7 3.5 3.5 0 000 7M8.5 11L16 3.5M13 6.5L15.5 9",
  wide: "M3 5h14M3 10h8M3 15h11M6 3v14",
  graph:
    "M5 8a2 2 0 100-4 2 2 0 000 4M15 9a2 2 0 100-4 2 2 0 000 4M9 17a2 2 0 100-4 2 2 0 000 4" +
    "M7 6.2l6 .6M6 8l2.3 5M13.8 8.7l-3.5 4.7",
  rdf: "M10 3l7 13H3zM10 11v.1",
  xml: "M6 6l-4 4 4 4M14 6l4 4-4 4M11.5 4l-3 12",
  bucket: "M3 6c0-3 14-3 14 0s-14 3-14 0l2 10c1 2 9 2 10 0l2-10",
};

/** An attribute that is false, null or undefined is left out, and so is such a child. */
export function h(tag, attributes, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes).filter(([, each]) => isGiven(each))) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function isGiven(value) {
  return value !== false && value !== null && value !== undefined;
}

export function icon(name) {
  const shape = svg("path", { d: ICONS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, shape);
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** `options` are pairs of a value and its title. */
export function select(label, options, chosen, onchange) {
  const listed = options.map(([value, title]) =>
    h("option", { value, selected: value === chosen }, title),
  );
  const changed = (event) => onchange(options[event.target.selectedIndex][0]);
  return h("label", { class: "field" }, label, h("select", { onchange: changed }, listed));
}

export function heading(title, said, ...beside) {
  const words = h("div", {}, h("h1", {}, title), said && h("p", {}, said));
  return h("header", { class: "heading" }, words, beside);
}

export function empty(title, said, ...more) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, said), more);
}

export function notice(said) {
  return h("p", { class: "notice", role: "status" }, said);
}

export function failure(error) {
  return h("pre", { class: "failure", role: "alert" }, error.message);
}

/** Show what `make` gives, or why it could not. Work that was abandoned shows nothing. */
export async function load(element, make) {
  const turn = (element.turn = Symbol());
  element.ariaBusy = "true";
  const made = await make().catch((error) => error.name !== "AbortError" && failure(error));
  if (element.turn !== turn) return;
  fill(element, made).ariaBusy = "false";
}

/** `views` maps each title to a function that makes its panel, when it is first shown. */
export function tabs(views, first, ...beside) {
  const panel = h("div", { role: "tabpanel" });
  const titles = Object.keys(views);
  const made = {};
  const buttons = titles.map((title) => button(title, () => show(title), { role: "tab" }));
  function show(title) {
    for (const each of buttons) {
      each.ariaSelected = String(each.textContent === title);
      each.tabIndex = each.textContent === title ? 0 : -1;
    }
    fill(panel, (made[title] ??= views[title]())).ariaLabel = title;
  }
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = buttons.at((buttons.indexOf(event.target) + step) % buttons.length);
    next.focus();
    next.click();
  }
  show(titles.includes(first) ? first : titles[0]);
  const list = h("div", { role: "tablist", onkeydown }, buttons);
  return h("div", { class: "tabs" }, h("div", { class: "bar" }, list, beside), panel);
}

/** Make many elements one stop of Tab, among which the arrow keys move. */
export function roving(holder, items) {
  items.forEach((item, at) => item.setAttribute("tabindex", at ? -1 : 0));
  holder.addEventListener("keydown", (event) => {
    const at = items.indexOf(event.target);
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: items.length - 1 }[event.key];
    if (at < 0 || !items[to]) return;
    event.preventDefault();
    items[at].tabIndex = -1;
    items[to].tabIndex = 0;
    items[to].focus();
  });
}

/** Call `step` until the signal aborts or it fails, resting while the page is not seen. */
export async function poll(signal, milliseconds, step) {
  while (!signal.aborted) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
