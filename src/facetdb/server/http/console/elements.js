// The nodes and edges in a result: Cypher's, at any depth, or the rows of a table of triples.

import { entriesOf, kindOf, textOf } from "./values.js";

const MAX_NODES = 300;
const MAX_EDGES = 1000;
const CAPTIONS = ["name", "title", "label", "id"];
const TRIPLES = [
  ["subject", "predicate", "object"],
  ["s", "p", "o"],
];

/** An edge's `lane` counts the earlier edges between the same two nodes. */
export function elementsOf({ columns, rows }) {
  const [nodes, edges, lanes] = [new Map(), new Map(), new Map()];
  let cut = false;

  /** Returns whether there was room for them all. */
  function admit(...ids) {
    const fresh = [...new Set(ids)].filter((id) => !nodes.has(id));
    const fits = nodes.size + fresh.length <= MAX_NODES;
    if (fits) for (const id of fresh) nodes.set(id, { caption: id, group: "", value: { id } });
    cut ||= !fits;
    return fits;
  }
  function link(id, from, to, caption, value) {
    if (edges.has(id)) return false;
    cut ||= edges.size === MAX_EDGES;
    if (edges.size === MAX_EDGES || !admit(from, to)) return false;
    const pair = JSON.stringify([from, to].sort());
    lanes.set(pair, (lanes.get(pair) ?? -1) + 1);
    const [lane, turned] = [lanes.get(pair), from > to];
    edges.set(id, { from: nodes.get(from), to: nodes.get(to), lane, turned, caption, value });
    return true;
  }
  function visit(value) {
    const held = value?.value;
    if (value?.$type === "edge") {
      link(textOf(held.id), textOf(held.from), textOf(held.to), held.type, value);
    } else if (value?.$type !== "node") {
      entriesOf(value)?.forEach(([, item]) => visit(item));
    } else if (admit(textOf(held.id))) {
      const known = { caption: captionOf(held), group: held.labels.join(":"), value };
      Object.assign(nodes.get(textOf(held.id)), known);
    }
  }

  const places = TRIPLES.map((names) => names.map((name) => columns.indexOf(name))).find(
    (found) => !found.includes(-1),
  );
  for (const row of rows) {
    visit(row);
    const terms = places?.map((at) => row[at]);
    if (!terms || terms.some((term) => ["null", "object"].includes(kindOf(term)))) continue;
    const [subject, predicate, object] = terms.map((term) => textOf(term));
    if (
      link(JSON.stringify(terms), subject, object, localName(predicate), {
        subject,
        predicate,
        object,
      })
    ) {
      Object.assign(nodes.get(subject), { caption: localName(subject), group: "subject" });
      nodes.get(object).caption = localName(object);
    }
  }
  return { nodes: [...nodes.values()], edges: [...edges.values()], cut };
}

function captionOf({ id, properties }) {
  const named = new Map(entriesOf(properties));
  const preferred = CAPTIONS.map((name) => named.get(name)).find((each) => each !== undefined);
  return textOf(preferred ?? [...named.values()].find((each) => typeof each === "string") ?? id);
}

function localName(term) {
  return /^<?[a-z]+:\S*[/#]([^/#>\s]+)>?$/.exec(term)?.[1] ?? term;
}
