"use strict";

/** @type {(id: string) => HTMLInputElement} */
const field = (id) => document.getElementById(id);
/** @type {(element: Element) => string} */
const wordsIn = (element) => element.textContent.toLowerCase();
/** @type {(list: string, word: string) => boolean} */
const has = (list, word) => word === "" || list.split(" ").includes(word);

/** @type {HTMLDetailsElement[]} */
const backends = [...document.querySelectorAll(".backend")];

/** @typedef {{own: string, rows: {row: HTMLElement, words: string}[]}} Index */
/** @type {Map<Element, Index>} */
const indexes = new Map();

/** @type {(backend: Element) => Index} */
function indexOf(backend) {
  if (!indexes.has(backend)) {
    indexes.set(backend, {
      own: [...backend.querySelectorAll("summary, .facts dd")].map(wordsIn).join(" "),
      rows: [...backend.querySelectorAll("tbody tr")].map((row) => ({ row, words: wordsIn(row) })),
    });
  }
  return indexes.get(backend);
}

// Opening more than this many would make a large report slow to search.
const maxOpenRows = 500;

/** @type {() => void} */
function filter() {
  const terms = field("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [namespace, state, verdict, hint] = ["namespace", "state", "verdict", "hint"].map((id) => field(id).value);
  let shownBackends = 0;
  let shownRows = 0;
  for (const backend of backends) {
    const { own, rows } = indexOf(backend);
    const sought = terms.filter((term) => !own.includes(term));
    const isAboutItems = sought.length > 0 || verdict !== "" || hint !== "";
    let matches = 0;
    for (const { row, words } of rows) {
      const tags = row.dataset.tags;
      const isMatch = sought.every((term) => words.includes(term)) && has(tags, verdict) && has(tags, hint);
      row.toggleAttribute("hidden", !isMatch);
      matches += Number(isMatch);
    }
    const isSelected = has(backend.dataset.namespace, namespace) && has(backend.dataset.state, state);
    backend.hidden = !isSelected || (isAboutItems && matches === 0);
    backend.open = !backend.hidden && isAboutItems && shownRows < maxOpenRows;
    if (!backend.hidden) {
      shownBackends++;
      shownRows += matches;
    }
  }
  const [shown, all, rows] = [shownBackends, backends.length, shownRows].map((count) => count.toLocaleString("en"));
  const items = shownRows === 1 ? "1 item" : `${rows} items`;
  field("matches").textContent = `Showing ${shown} of ${all} backends, with ${items}.`;
}

/** @type {(hash: string) => void} */
function reveal(hash) {
  const backend = backends.find((candidate) => `#${candidate.id}` === decodeURIComponent(hash));
  if (backend?.hidden) {
    field("filters").reset();
    filter();
  }
  backend?.toggleAttribute("open", true);
  backend?.scrollIntoView();
}

field("filters").hidden = false;
field("filters").addEventListener("input", filter);
field("filters").addEventListener("submit", (event) => event.preventDefault());
field("summary").addEventListener("click", (event) => reveal(event.target.hash ?? ""));
reveal(location.hash);

/** @type {HTMLDetailsElement[]} */
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = backends.filter((backend) => !backend.open);
  openedForPrint.forEach((backend) => (backend.open = true));
});
addEventListener("afterprint", () => openedForPrint.forEach((backend) => (backend.open = false)));
