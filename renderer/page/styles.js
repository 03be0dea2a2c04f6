// The text of each stylesheet, also where it is not in the markup.

// How the CSSOM prints the parts of a shorthand that has a variable, once one of them is set again.
const UNPRINTABLE = /(?<![\w-])[a-z][\w-]*(?=: (?: ?!important)?;)/g;
const CSS_TOKEN =
  /\/\*[^]*?(?:\*\/|$)|"(?:\\[^]|[^"\\\n])*"|'(?:\\[^]|[^'\\\n])*'|\\[^]|url\([^"')]*\)|[{};,()[\]]/gi;
const CSS_URL = /url\(\s*(?:"([^"]*)"|'([^']*)'|([^"')\s]*))\s*\)/gi;

// Sheets that a script has reached into. The text of the others is still true, and it is better
// than the browser's own listing, which leaves out whatever this browser does not know.
const edited = new WeakSet();
const givenCss = new WeakMap(); // sheet → the CSS with variables that scripts have put into it
const replaceSync = uncurry(CSSStyleSheet.prototype.replaceSync);
for (const name of ["insertRule", "deleteRule", "addRule", "removeRule", "replace", "replaceSync"]) {
  wrap(CSSStyleSheet.prototype, name, (edit, sheet, args) => {
    edited.add(sheet);
    if (typeof args[0] === "string" && args[0].includes("var(")) {
      if (!givenCss.has(sheet)) givenCss.set(sheet, []);
      givenCss.get(sheet).push(args[0]);
    }
    return edit(...args);
  });
}
const rulesOf = getter(CSSStyleSheet, "cssRules");
wrapAccessor(CSSStyleSheet, "cssRules", "get", (get, sheet) => (edited.add(sheet), get()));

/**
 * Splits CSS into statements. Each has a `head`, which is a declaration, a selector or an at-rule's
 * first line. One with a block also has the `block`'s statements, and its whole `source`.
 */
function parseCss(source) {
  const css = source.replace(CSS_TOKEN, (token) => (token.startsWith("/*") ? "" : token));
  const open = [{ block: [] }];
  let [start, brackets] = [0, 0];
  for (const { 0: token, index } of `${css}\n;`.matchAll(CSS_TOKEN)) {
    if (token === "(" || token === "[") brackets++;
    else if (token === ")" || token === "]") brackets = Math.max(0, brackets - 1);
    if (brackets || !(token === "{" || token === "}" || token === ";")) continue;
    const statement = { head: css.slice(start, index).trim(), start };
    if (statement.head || token === "{") open.at(-1).block.push(statement);
    if (token === "{") open.push(Object.assign(statement, { block: [] }));
    if (token === "}" && open.length > 1) {
      const closed = open.pop();
      closed.source = css.slice(closed.start, index + 1).trim();
    }
    start = index + 1;
  }
  return open[0].block;
}

/** Splits a list of selectors at the commas that are outside brackets and strings. */
function splitSelectors(list) {
  const selectors = [];
  let [start, brackets] = [0, 0];
  for (const { 0: token, index } of `${list},`.matchAll(CSS_TOKEN)) {
    brackets += (token === "(" || token === "[") - (token === ")" || token === "]");
    if (token !== "," || brackets) continue;
    selectors.push(list.slice(start, index).trim());
    start = index + 1;
  }
  return selectors;
}

/** Prints a sheet's rules. One that the CSSOM cannot print is taken from the text that made it. */
function listRules(sheet) {
  let sources;
  const print = ({ cssText }) => {
    if (!cssText.match(UNPRINTABLE)) return cssText;
    sources ??= sourcesByPrintedText(sheet);
    return sources.get(cssText)?.shift() ?? cssText;
  };
  return [...rulesOf(sheet)].map(print).join("\n");
}

function sourcesByPrintedText(sheet) {
  const texts = [sheet.ownerNode ? textOf(sheet.ownerNode) : "", ...(givenCss.get(sheet) ?? [])];
  const [sources, scratch] = [new Map(), new CSSStyleSheet()];
  for (const { source } of texts.flatMap(parseCss)) {
    if (!source?.includes("var(")) continue;
    replaceSync(scratch, source);
    const printed = rulesOf(scratch)[0]?.cssText;
    sources.set(printed, [...(sources.get(printed) ?? []), source]);
  }
  return sources;
}

function cssOfElement(style) {
  if (style.sheet?.disabled) return "";
  return edited.has(style.sheet) ? listRules(style.sheet) : textOf(style);
}

const forMedia = (media, css) => (media.length && css ? `@media ${media} {\n${css}\n}` : css);

const cssOfSheet = (sheet) => (sheet.disabled ? "" : forMedia(sheet.media, listRules(sheet)));

/**
 * Returns CSS as it has to read inside the document: URLs made absolute, and imports in place.
 * `files` has the text of each stylesheet that the page loaded. Throws if an import's is missing.
 */
function inlined(css, url, files, importers = []) {
  const absolute = (reference) => URL.parse(reference, url)?.href ?? reference;
  const rebase = (whole, ...quoted) => {
    const reference = quoted[0] ?? quoted[1] ?? quoted[2];
    return /^(?:$|#|data:)/.test(reference) ? whole : `url("${absolute(reference)}")`;
  };
  const include = (_, reference, layer, media) => {
    const target = absolute(reference);
    if (importers.includes(target)) return "";
    if (!files.has(target)) throw new ReferenceError(`no text of ${target}`);
    const imported = forMedia(media.trim(), inlined(files.get(target), target, files, [...importers, url]));
    return layer ? `@layer ${layer.slice(6, -1)} {\n${imported}\n}` : imported;
  };
  return (url === document.baseURI ? css : css.replace(CSS_URL, rebase)).replace(
    /@import\s*(?:url\(\s*)?["']?([^"')\s]+)["']?\s*\)?\s*(layer(?:\([^)]*\))?)?([^;]*);/gi,
    include,
  );
}

/** Returns declarations that give an element the present values of these properties. */
function computedCss(element, properties, priority = "") {
  // Unlike getComputedStyle, this keeps `auto` and percentages.
  const values = Element.prototype.computedStyleMap.call(element);
  const known = properties.filter((name) => CSS.supports(name, "inherit") && values.get(name));
  return known.map((name) => `${name}:${values.get(name)}${priority};`).join("");
}
