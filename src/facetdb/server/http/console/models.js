// What each model is called, and how its containers are marked and reached.

import { h, icon } from "./dom.js";

const MODELS = {
  table: ["Table", "table", 0],
  view: ["View", "view", 0],
  hive: ["Hive table", "table", 5],
  documents: ["Collection", "documents", 1],
  xml: ["XML collection", "xml", 1],
  keys: ["Keys", "keys", 3],
  bucket: ["Bucket", "bucket", 3],
  wide: ["Wide table", "wide", 2],
  cql: ["CQL table", "wide", 2],
  graph: ["Graph", "graph", 4],
  rdf: ["RDF", "rdf", 4],
  admin: ["Security policy", "audit", "none"],
};

export function titleOf(model) {
  return MODELS[model][0];
}

export function markOf(model) {
  const [title, shape, hue] = MODELS[model];
  return h("span", { class: `mark hue-${hue}`, title }, icon(shape));
}

export function linkTo({ namespace, name }) {
  return `#container?${new URLSearchParams({ namespace, name })}`;
}
