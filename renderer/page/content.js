// Is there anything here beyond a loading placeholder?

const ENOUGH_WORDS = 300;
const SHORT_WORDS = 50;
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
const NOT_FOUND_TEXT = new RegExp(
  "\\b404\\b|not (?:be )?found|no such|(?:not|n.t) (?:seem to )?(?:exist|find)|unable to find|" +
    "no longer (?:exists|available|s[eo]l[ld])|(?:been|was) (?:removed|deleted)|nothing here|" +
    "nicht gefunden|existiert nicht|introuvable|non trouv|n.existe pas|no encontrad|no existe|" +
    "non trovat|não encontrad|niet gevonden|nie znaleziono|hittades inte|bulunamadı|не найден|" +
    "見つかりません|未找到|找不到|不存在|찾을 수 없",
  "i",
);
const INDICATOR = /(?:^|[\s_-])(?:spinner|loader|skeleton|loading|shimmer)(?:$|[\s_-])/i;
const BOILERPLATE = "nav, header, footer, aside, [role=navigation], [role=banner], [role=contentinfo]";
const MAIN = "main, article, [role=main]";
const PICTURES = wordSet("canvas embed img object video");
const UNSEEN = wordSet("noscript script style template");

const isIndicator = (element) =>
  attribute(element, "aria-busy") === "true" ||
  INDICATOR.test(`${attribute(element, "id")} ${attribute(element, "class")}`);

/** A section's own header is content, as in a short app, unless it links to other pages. */
const isBoilerplate = (element) =>
  matches(element, BOILERPLATE) &&
  !matches(element, 'section header:has(h1, h2):not(:has(nav, a[href]:not([href^="#"])))');

function isPicture(element) {
  if (tagOf(element) !== "iframe") return PICTURES.has(tagOf(element));
  const { width, height } = boxOf(element);
  return width > 1 && height > 1 && hasBox(element, { visibilityProperty: true });
}

/** Describes what the page shows. The fields are those of PageState in settling.py. */
function survey(removed) {
  const found = { words: 0, boilerplate: 0, pictures: 0 };

  function readText(text, place, inHeading) {
    if (LOADING_TEXT.test(text)) return void (found.loading = true);
    // A word, or a character of a script that is written without spaces.
    const words = text.match(/[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+/g).length;
    found[place === "boilerplate" ? "boilerplate" : "words"] += words;
    found.error ||= ERROR_TEXT.test(text);
    if (place !== "boilerplate" && NOT_FOUND_TEXT.test(text)) found[inHeading ? "notFoundHeading" : "notFound"] = true;
  }

  function walk(node, place, inHeading) {
    if (isText(node) && node.data.trim()) readText(node.data.trim(), place, inHeading);
    if (!isElement(node) || found.words > ENOUGH_WORDS) return;
    if (UNSEEN.has(tagOf(node)) || removed.has(node)) return;
    if (!hasBox(node) && getComputedStyle(node).display === "none") return;
    if (matches(node, MAIN)) [place, found.main] = ["main", true];
    else if (place !== "main" && isBoilerplate(node)) place = "boilerplate";
    const before = found.words;
    const isFirstHeading = !found.heading && place !== "boilerplate" && /^h[12]$/.test(tagOf(node));
    found.heading ||= isFirstHeading;
    for (const child of displayedChildren(node)) walk(child, place, inHeading || isFirstHeading);
    if (place === "boilerplate") return;
    if (isPicture(node)) found.pictures++;
    // A class can outlast the wait that it named, so one around real text means nothing.
    else if (found.words === before && isIndicator(node)) found.loading = true;
  }

  if (theBody()) walk(theBody(), "page", false);
  const { words, loading = false } = found;
  const hasNoContent = !words && !found.pictures;
  const empty = (hasNoContent && (found.main || !found.boilerplate)) || (loading && words < FEW_WORDS);
  const short = words <= SHORT_WORDS;
  return {
    empty: Boolean(empty),
    only_boilerplate: hasNoContent && !empty,
    short,
    loading,
    shows_error: Boolean(found.error) && words <= ENOUGH_WORDS,
    says_not_found: Boolean(found.notFoundHeading || (found.notFound && short)),
  };
}

/** Returns the pieces of text that the page displays, or only those on its first screen. */
function displayedTexts(removed, { firstScreenOnly }) {
  const texts = [];
  function walk(element) {
    if (UNSEEN.has(tagOf(element)) || removed.has(element)) return;
    const box = firstScreenOnly ? boxOf(element) : null;
    if (box?.top >= innerHeight) return;
    for (const child of displayedChildren(element)) {
      if (isElement(child)) walk(child);
      else if (isText(child) && child.data.trim() && (!box || box.height)) texts.push(child.data.trim());
    }
  }
  if (theBody()) walk(theBody());
  return texts;
}
