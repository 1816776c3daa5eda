// A plain textarea, whose own text is transparent, over a coloured copy of that text.

import { fill, h } from "./dom.js";

const KEYWORDS = `all alter and as asc ask between by call case construct create delete desc
  describe detach distinct drop else end exists explain false filter from grant group having in
  index inner insert into is join left like limit match merge not null offset on optional or order
  prefix return revoke select set show table then true union unwind update using values when where
  with`.split(/\s+/);
const TOKENS = new RegExp(
  [
    /(?<comment>(?:^|(?<=\s))(?:--|\/\/|#)(?: .*|$)|\/\*[^]*?\*\/)/.source,
    /(?<string>'[^']*'|"[^"]*")/.source,
    /(?<number>\b\d+(?:\.\d+)?\b)/.source,
    `(?<keyword>(?<![.:?$])\\b(?:${KEYWORDS.join("|")})\\b)`,
  ].join("|"),
  "gim",
);
const MAX_COLOURED = 20_000;

export function coloured(text) {
  const parts = [];
  let end = 0;
  for (const found of text.slice(0, MAX_COLOURED).matchAll(TOKENS)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    parts.push(text.slice(end, found.index), h("span", { class: kind }, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

export function editor(onchange) {
  const copy = h("pre", { "aria-hidden": "true" });
  const input = h("textarea", {
    "aria-label": "Query",
    placeholder: "SQL, Cypher, CQL, SPARQL, or a command of MongoDB or Redis",
    spellcheck: "false",
    autocapitalize: "off",
    oninput: changed,
  });
  function changed() {
    fill(copy, coloured(input.value), "\n");
    onchange(input.value);
  }
  function write(text) {
    input.value = text;
    changed();
  }
  return { element: h("div", { class: "editor" }, h("div", {}, copy, input)), input, write };
}
