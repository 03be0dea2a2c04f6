// Is there anything here beyond a loading placeholder?

const ENOUGH_WORDS = 300;
const FEW_WORDS = 3;
const LOADING_WORDS =
  "loading|please wait|one moment|just a moment|lädt|laden|wird geladen|chargement|cargando|" +
  "caricamento|carregando|ładowanie|загрузка|読み込み中|加载中|載入中|로딩 ?중";
// "Loading", "Loading products…" or "Loading, please wait", but not "Loading ramps".
const LOADING_TEXT = new RegExp(
  `^(?:(?:${LOADING_WORDS})[\\s\\d%.,…!]*)+$|^(?:${LOADING_WORDS}).{0,40}(?:…|\\.\\.\\.)$|^(?:…|\\.{3})$`,
  "i",
);
const ERROR_TEXT = /went wrong|error|unavailable|try again|(?:failed|unable) to|could ?n.t load/i;
const INDICATOR = /(?:^|[\s_-])(?:spinner|loader|skeleton|loading|shimmer)(?:$|[\s_-])/i;
const BOILERPLATE = "nav, header, footer, aside, [role=navigation], [role=banner], [role=contentinfo]";
const MAIN = "main, article, [role=main]";
const PICTURES = new Set(["img", "video", "canvas", "iframe", "embed", "object"]);
const UNSEEN = new Set(["script", "style", "noscript", "template"]);

// A form's fields hide its own methods, and `matches` is a plausible name for one.
const matches = (element, selector) => Element.prototype.matches.call(element, selector);
const shadowOf = (element) => shadowRoots.get(element) ?? element.shadowRoot;

/** A node's children as they are displayed: shadow trees in place, and slots filled. */
function displayedChildren(node) {
  const assigned = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
  return assigned.length ? assigned : (shadowOf(node) ?? node).childNodes;
}

/** The elements that match, in the document and in every shadow tree. */
const selectAll = (selector) =>
  [document, ...shadowRoots.values()].flatMap((root) =>
    root.isConnected ? [...root.querySelectorAll(selector)] : [],
  );

const isIndicator = (element) =>
  element.getAttribute("aria-busy") === "true" ||
  INDICATOR.test(`${element.getAttribute("id")} ${element.getAttribute("class")}`);

function survey(removed) {
  const found = { words: 0, boilerplate: 0, pictures: 0, main: false, loading: false, error: false };

  function readText(text, place) {
    if (LOADING_TEXT.test(text)) return void (found.loading = true);
    // A word, or a character of a script that is written without spaces.
    const words = text.match(/[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+/g).length;
    found[place === "boilerplate" ? "boilerplate" : "words"] += words;
    found.error ||= ERROR_TEXT.test(text);
  }

  function walk(node, place) {
    if (node.nodeType === Node.TEXT_NODE && node.data.trim()) readText(node.data.trim(), place);
    if (node.nodeType !== Node.ELEMENT_NODE || found.words > ENOUGH_WORDS) return;
    if (UNSEEN.has(node.localName) || removed.has(node)) return;
    if (!node.checkVisibility() && getComputedStyle(node).display === "none") return;
    if (matches(node, MAIN)) [place, found.main] = ["main", true];
    else if (place !== "main" && matches(node, BOILERPLATE)) place = "boilerplate";
    const before = found.words;
    for (const child of displayedChildren(node)) walk(child, place);
    if (place === "boilerplate") return;
    if (PICTURES.has(node.localName)) found.pictures++;
    // A class can outlast the wait that it named, so one around real text means nothing.
    else if (found.words === before && isIndicator(node)) found.loading = true;
  }

  if (document.body) walk(document.body, "page");
  const isBare = !found.words && !found.pictures && (found.main || !found.boilerplate);
  return {
    empty: isBare || (found.loading && found.words < FEW_WORDS),
    loading: found.loading,
    shows_error: found.error && found.words <= ENOUGH_WORDS,
  };
}
