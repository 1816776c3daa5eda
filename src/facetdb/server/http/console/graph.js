// A drawn graph. Drag a node or the background, zoom, and choose an element to see what it holds.

import { button, fill, h, notice, roving, svg } from "./dom.js";
import { arrange } from "./forces.js";
import { tree } from "./tree.js";
import { counted, shortened } from "./values.js";

const RADIUS = 13;
const COLOURS = 6;
const MAX_NAMED_EDGES = 30;

export function graph({ nodes, edges, cut }) {
  arrange(nodes, edges, innerWidth > 760 ? 1.8 : 0.85);
  const groups = [...new Set(nodes.map((node) => node.group))].filter(Boolean).sort();
  const colour = (group) => (group ? `hue-${groups.indexOf(group) % COLOURS}` : "hue-none");
  const details = h("aside", { "aria-live": "polite" });
  function choose(chosen) {
    for (const each of [...nodes, ...edges]) {
      each.shape.classList.toggle("chosen", [each, each.from, each.to].includes(chosen));
    }
    fill(
      details,
      chosen ? tree(chosen.value) : h("p", {}, "Choose a node or an edge to see what it holds."),
    );
  }

  for (const edge of edges) {
    edge.line = svg("path", { "marker-end": "url(#arrow)" });
    edge.name = svg("text", { dy: 3 }, shortened(edge.caption, 20));
    edge.shape = svg("g", { class: "edge", onclick: () => choose(edge) }, edge.line, edge.name);
  }
  for (const node of nodes) {
    const attributes = { class: `node ${colour(node.group)}`, role: "button" };
    const name = svg("text", { y: RADIUS + 15 }, shortened(node.caption, 20));
    node.shape = svg("g", attributes, svg("circle", { r: RADIUS }), name);
  }
  const arrow = svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 7,
      markerHeight: 7,
      orient: "auto",
    },
    svg("path", { d: "M0 1l8 3-8 3z" }),
  );
  const said = `${counted(nodes.length, "node")}, ${counted(edges.length, "edge")}`;
  const crowded = edges.length > MAX_NAMED_EDGES && "crowded";
  const picture = svg(
    "svg",
    { role: "group", "aria-label": said, class: crowded },
    svg("defs", {}, arrow),
    [...edges, ...nodes].map((each) => each.shape),
  );
  for (const node of nodes) node.shape.addEventListener("focus", () => choose(node));
  roving(
    picture,
    nodes.map((node) => node.shape),
  );

  const place = () => {
    for (const { shape, x, y } of nodes) shape.setAttribute("transform", `translate(${x} ${y})`);
    edges.forEach(route);
  };
  const { zoom, fit } = steer(picture, nodes, place, () => choose(null));
  place();
  fit();
  choose(null);
  const legend = groups.map((group) =>
    h("span", { class: `key ${colour(group)}` }, shortened(group, 30)),
  );
  const zooms = h(
    "div",
    { class: "zoom" },
    button("+", () => zoom(0.75), { "aria-label": "Zoom in" }),
    button("−", () => zoom(1 / 0.75), { "aria-label": "Zoom out" }),
    button("Fit", fit),
  );
  return [
    cut && notice(`Only the first ${said} are drawn.`),
    h(
      "div",
      { class: "graph" },
      h("div", {}, picture, h("div", { class: "legend" }, legend, said), zooms),
      details,
    ),
  ];
}

/** Edges between the same nodes bend to alternate sides, and a loop rises above its node. */
function route({ from, to, lane, turned, line, name }) {
  let [middleX, middleY] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
  if (from === to) {
    const size = 48 + 16 * lane;
    line.setAttribute(
      "d",
      `M${from.x - 7} ${from.y - 11}c${-size / 2} ${-size} ${size / 2 + 14} ${-size} 14 0`,
    );
    middleY -= 11 + size * 0.75;
  } else {
    const side = (lane % 2 ? 1 : -1) * (turned ? -1 : 1);
    const bend =
      (side * 22 * Math.ceil(lane / 2)) / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
    const [awayX, awayY] = [(from.y - to.y) * bend, (to.x - from.x) * bend];
    const [x, y] = [middleX + awayX, middleY + awayY];
    const short = (RADIUS + 2) / (Math.hypot(to.x - x, to.y - y) || 1);
    const end = [to.x + (x - to.x) * short, to.y + (y - to.y) * short];
    line.setAttribute("d", `M${from.x} ${from.y}Q${x} ${y} ${end}`);
    [middleX, middleY] = [middleX + awayX / 2, middleY + awayY / 2];
  }
  name.setAttribute("x", middleX);
  name.setAttribute("y", middleY);
}

/** Dragging and zooming. The wheel zooms only with Ctrl, so that the page can still be scrolled. */
function steer(picture, nodes, moved, deselect) {
  let view;
  const show = () =>
    picture.setAttribute(
      "viewBox",
      [view.x - view.width / 2, view.y - view.height / 2, view.width, view.height].join(" "),
    );
  function fit() {
    const [[x, width], [y, height]] = ["x", "y"].map((axis) => {
      const places = nodes.map((node) => node[axis]);
      const [low, high] = [Math.min(...places), Math.max(...places)];
      return [(low + high) / 2, Math.max(high - low + 120, 380)];
    });
    view = { x, y, width, height };
    show();
  }
  function zoom(factor) {
    view.width *= factor;
    view.height *= factor;
    show();
  }
  picture.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      zoom(event.deltaY > 0 ? 1.1 : 1 / 1.1);
    },
    { passive: false },
  );
  picture.addEventListener("pointerdown", (down) => {
    const node = nodes.find((each) => each.shape.contains(down.target));
    if (down.target === picture) deselect();
    let last = down;
    down.target.setPointerCapture(down.pointerId);
    picture.onlostpointercapture = () => (picture.onpointermove = null);
    picture.onpointermove = (event) => {
      const scale = (node ? 1 : -1) / picture.getScreenCTM().a;
      (node ?? view).x += (event.clientX - last.clientX) * scale;
      (node ?? view).y += (event.clientY - last.clientY) * scale;
      last = event;
      (node ? moved : show)();
    };
  });
  return { zoom, fit };
}
