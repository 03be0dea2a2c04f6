// The CSS that is not in the markup.

// Sheets that a script has reached into. The text of the others is still true, and it is better
// than the browser's own listing, which leaves out whatever this browser does not know.
const edited = new WeakSet();
for (const name of ["insertRule", "deleteRule", "addRule", "removeRule"]) {
  wrap(CSSStyleSheet.prototype, name, (edit, sheet, args) => (edited.add(sheet), edit(...args)));
}
const cssRules = Object.getOwnPropertyDescriptor(CSSStyleSheet.prototype, "cssRules");
const rulesOf = Function.call.bind(cssRules.get);
wrap(cssRules, "get", (get, sheet) => (edited.add(sheet), get()));
Object.defineProperty(CSSStyleSheet.prototype, "cssRules", cssRules);

const listRules = (sheet) => [...rulesOf(sheet)].map((rule) => rule.cssText).join("\n");

function cssOfElement(style) {
  if (style.sheet?.disabled) return "";
  return edited.has(style.sheet) ? listRules(style.sheet) : style.textContent;
}

const forMedia = (media, css) => (media.length ? `@media ${media} {\n${css}\n}` : css);

const cssOfSheet = (sheet) => (sheet.disabled ? "" : forMedia(sheet.media, listRules(sheet)));

function selectorOf(host) {
  if (host.localName.includes("-")) return CSS.escape(host.localName);
  if (host.id) return `#${CSS.escape(host.id)}`;
  return [host.localName, ...host.classList].map(CSS.escape).join(".");
}

/** A shadow tree's CSS, confined to its host now that the tree is part of the document. */
function confine(css, host) {
  const flat = css
    .replace(/:host\(/g, ":scope:is(")
    .replace(/:host(?![\w-])/g, ":scope")
    .replace(/(?:slot(?:\[[^\]]*\])?)?::slotted\(/g, ":is(");
  return `@scope (${selectorOf(host)}) {\n${flat}\n}`;
}
