// The page for running statements. It is kept while other pages are shown, with its results.

import { call, events, get } from "./api.js";
import { button, failure, fill, h, heading, load, notice, select } from "./dom.js";
import { coloured, editor } from "./editor.js";
import { resultCard } from "./results.js";
import { printable, shortened } from "./values.js";

const MAX_RECENT = 6;
const SECRET = /pass(w|phrase)|pwd|secret|credential|requirepass|auth2?\b|setuser|(create|alter)\s+(user|role)|:\/\/\S*@/i;
const TITLES = {
  sql: "SQL",
  cypher: "Cypher",
  cql: "CQL",
  sparql: "SPARQL",
  mongo: "MongoDB",
  redis: "Redis",
};

let page;
let chosen;

export async function queryPage() {
  page ??= build((await get("api/languages")).languages);
  if (chosen) page.take(chosen);
  else page.suggest();
  chosen = null;
  return page.elements;
}

/** A card runs its example, unless that is a `draft`, which is only put in the editor. */
export function exampleCards(examples) {
  function choose(example) {
    if (page?.elements[0].isConnected) return page.take(example);
    chosen = example;
    location.hash = "#query";
  }
  return h(
    "div",
    { class: "examples" },
    examples.map((example) =>
      button(
        [
          h(
            "span",
            {},
            printable(example.title),
            h("span", { class: "badge hue-none" }, TITLES[example.language] ?? example.language),
          ),
          h("code", {}, coloured(shortened(example.text, 200))),
        ],
        () => choose(example),
      ),
    ),
  );
}

function build(languages) {
  let language = sessionStorage.language ?? "auto";
  let [running, recent, isEmpty] = [null, [], true];
  const { element, input, write } = editor(
    (text) => (sessionStorage.draft = SECRET.test(text) ? "" : text.slice(0, 100_000)),
  );
  const [outcome, history, suggestions] = [0, 1, 2].map(() => h("div", { class: "outcome" }));
  const options = [["auto", "Detect"], ...languages.map(({ name, title }) => [name, title])];
  const picker = select(
    "Language",
    options,
    language,
    (name) => (sessionStorage.language = language = name),
  );
  const go = button("Run", () => (running ? cancel() : run(false)), { class: "primary" });
  const explain = button("Explain", () => run(true));
  const hint = h("span", { class: "hint" }, "Ctrl+Enter runs, with Shift explains");

  function cancel() {
    call("DELETE", "api/query", { query: { handle: running } }).catch((error) =>
      fill(outcome, failure(error)),
    );
  }
  async function run(explaining, spoken = language) {
    const text = input.value.slice(input.selectionStart, input.selectionEnd) || input.value;
    if (running || !text.trim()) return input.focus();
    running = crypto.getRandomValues(new Uint32Array(2)).join("-");
    const slow = setTimeout(() => (go.textContent = "Cancel"), 200);
    await load(outcome, async () => {
      const body = { text, language: spoken, explain: explaining, handle: running };
      const answer = await call("POST", "api/query", { body }).catch((error) => ({
        ...error.answer,
        error,
      }));
      if (!answer.error && !SECRET.test(text)) remember(text, answer.results[0].language);
      return told(answer, text, explaining);
    });
    clearTimeout(slow);
    [running, go.textContent] = [null, "Run"];
    events.dispatchEvent(new Event("written"));
    if (isEmpty) suggest();
  }
  function remember(text, found) {
    const title = new Date().toLocaleTimeString();
    recent = [
      { title, text, language: found, asked: language, draft: true },
      ...recent.filter((each) => each.text !== text),
    ];
    recent.length = Math.min(recent.length, MAX_RECENT + 1);
    fill(history, recent.length > 1 && [h("h2", {}, "Earlier"), exampleCards(recent.slice(1))]);
  }
  function suggest() {
    load(suggestions, async () => {
      const { examples } = await get("api/examples");
      isEmpty = examples[0].draft;
      const title = isEmpty ? "There is no data yet. Make some:" : "Try these on your data";
      return [h("h2", {}, title), exampleCards(examples)];
    });
  }
  function take(example) {
    if (language !== "auto" || example.asked) language = example.asked ?? example.language;
    picker.lastChild.value = sessionStorage.language = language;
    write(example.text);
    input.focus();
    scrollTo(0, 0);
    if (!example.draft) run(false, example.language);
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      run(event.shiftKey);
    } else if (event.key === "Escape" && running) cancel();
  }

  write(sessionStorage.draft ?? "");
  const controls = h("div", { class: "controls" }, picker, hint, explain, go);
  const card = h("section", { class: "card", onkeydown }, element, controls);
  return { elements: [heading("Query"), card, outcome, history, suggestions], take, suggest };
}

function told({ results = [], error, line, hint, rolled_back }, text, explaining) {
  const lines = text.split("\n");
  const isScript = results.length + Boolean(error) > 1;
  const caption = (number) => isScript && number && `Line ${number}: ${lines[number - 1]}`;
  const isPlan = (result) => explaining || /^\s*(explain|profile)\b/i.test(lines[result.line - 1]);
  return [
    error &&
      h(
        "section",
        { class: "card" },
        caption(line) && h("div", { class: "statement" }, h("code", {}, printable(caption(line)))),
        failure(error),
        hint && notice(hint),
        rolled_back && notice("The transaction was rolled back."),
      ),
    results.map((result) => resultCard(result, caption(result.line), isPlan(result))),
  ];
}
