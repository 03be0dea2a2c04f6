// The page as plain HTML: what a person sees, a parser with no scripting finds. The live page is
// only read, because changing it would wake its scripts.

const VOID = new Set(
  "area base br col embed hr img input link meta source track wbr".split(" "),
);
const LEFT_OUT = [
  'script:not([type^="application/ld+json" i])',
  "noscript",
  "template",
  'link[rel~="modulepreload" i]',
  'link[rel~="prefetch" i]',
  'link[rel~="preload" i]:is([as="script" i], [as="fetch" i])',
  "meta[charset]",
  'meta[http-equiv="content-type" i]',
  'meta[http-equiv="content-security-policy" i]',
  'meta[name^="prerender-" i]',
  'meta[name="render:status_code" i]',
  'meta[name="render:header" i]',
  // A token belongs to the session that rendered the page.
  ':is(meta, input[type="hidden"]):is([name*="csrf" i], [name="authenticity_token"])',
].join();
// Link previews read only the start of a page, so these go ahead of any CSS.
const HEAD_ORDER = ["base", "title", 'link[rel~="canonical" i]', "meta", "link[hreflang]"];
// Frameworks that stream their metadata leave it in the body.
const HEAD_TAGS = [
  "title:not(svg *)",
  'link[rel~="canonical" i]',
  'link[rel~="alternate" i][hreflang]',
  'meta:is([property^="og:"], [name^="twitter:"], [name="description"], [name="robots"])',
].join();
const LAZY_SOURCES = {
  src: ["data-src", "data-lazy-src", "data-original"],
  srcset: ["data-srcset", "data-lazy-srcset"],
};
const PLACEHOLDER = /^$|^data:|^about:|placeholder|blank|spacer|pixel|loading|lazy/i;

const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };
const escapeText = (text) => text.replace(/[&<>]/g, (c) => ESCAPES[c]);
const escapeValue = (text) => text.replace(/[&<>"]/g, (c) => ESCAPES[c]);
const escapeCss = (css) => css.replace(/<\/(?=style)/gi, "<\\/");
const escapeJson = (json) => json.replace(/<(?=\/?script|!--)/gi, "\\u003c");

function isExecutable(element, name, value) {
  if (name === "nonce" || name === "srcdoc") return true;
  if (name.startsWith("on")) return name in element;
  return /(?:href|src|action|data)$/.test(name) && /^javascript:/i.test(value.replace(/\s/g, ""));
}

function attributesOf(element) {
  const found = new Map();
  for (const name of element.getAttributeNames()) {
    const value = element.getAttribute(name) ?? "";
    if (!isExecutable(element, name, value)) found.set(name, value);
  }
  const flag = (name, on) => (on ? found.set(name, "") : found.delete(name));
  switch (element.localName) {
    case "img":
    case "source":
    case "iframe":
      for (const [name, standIns] of Object.entries(LAZY_SOURCES)) {
        const real = standIns.map((standIn) => found.get(standIn)).find(Boolean);
        const isWaiting = PLACEHOLDER.test(found.get(name) ?? "");
        if (real && isWaiting && !isExecutable(element, name, real)) found.set(name, real);
      }
      break;
    case "input":
      if (["checkbox", "radio"].includes(element.type)) flag("checked", element.checked);
      else if (element.value && element.type !== "password") found.set("value", element.value);
      break;
    case "option":
      if (element.index > 0 || found.has("selected")) flag("selected", element.selected);
      break;
    case "link":
      // The handler that would have switched a preloaded stylesheet on has gone.
      if (found.get("as") === "style" && element.hasAttribute("onload")) found.set("rel", "stylesheet");
  }
  let text = "";
  for (const [name, value] of found) text += ` ${name}="${escapeValue(value)}"`;
  return text;
}

/** The body's tags that belong in the head, unless the head has its own of that kind. */
function strayHeadTags(removed) {
  const kindOf = (tag) =>
    [tag.localName, ...["rel", "name", "property"].map((n) => tag.getAttribute(n))].join();
  const taken = new Set([...(document.head?.querySelectorAll(HEAD_TAGS) ?? [])].map(kindOf));
  const found = document.head && document.body ? document.body.querySelectorAll(HEAD_TAGS) : [];
  const isRemoved = (tag) => [...removed].some((element) => element.contains(tag));
  return new Set([...found].filter((tag) => !taken.has(kindOf(tag)) && !isRemoved(tag)));
}

function serialise(removed, requestedUrl) {
  const strays = strayHeadTags(removed);
  const shadowCss = new Set();
  const styleTag = (css) => (css ? `<style>${escapeCss(css)}</style>` : "");
  const all = (nodes) => [...nodes].map(one).join("");

  function addShadowCss(host, css) {
    if (css) shadowCss.add(confine(css, host));
    return "";
  }

  function head(element) {
    const rank = (tag) => (HEAD_ORDER.findIndex((kind) => tag.matches(kind)) + 1 || Infinity);
    const tags = [...element.children, ...strays].sort((a, b) => rank(a) - rank(b) || 0);
    // A router that adds or drops a trailing slash changes what relative links mean.
    const folder = new URL(".", location.href);
    const hasMoved = folder.href !== new URL(".", requestedUrl).href;
    const base = hasMoved && !document.querySelector("base[href]");
    const baseTag = base ? `<base href="${escapeValue(location.pathname)}">` : "";
    return `<meta charset="utf-8">${baseTag}${all(tags)}`;
  }

  function inside(element) {
    if (element === document.head) return head(element);
    if (element.localName === "script") return escapeJson(element.textContent);
    if (element.localName === "textarea") return escapeText(element.value);
    if (element.localName === "iframe") return "";
    let html = all([...displayedChildren(element)].filter((child) => !strays.has(child)));
    for (const sheet of shadowOf(element)?.adoptedStyleSheets ?? []) {
      addShadowCss(element, cssOfSheet(sheet));
    }
    // Adopted sheets come last in the cascade, after any in the body.
    if (element === document.body) {
      html += [...shadowCss, ...document.adoptedStyleSheets.map(cssOfSheet)].map(styleTag).join("");
    }
    // A parser drops the first newline of a <pre>.
    return element.localName === "pre" && html[0] === "\n" ? `\n${html}` : html;
  }

  function one(node) {
    if (node.nodeType === Node.TEXT_NODE) return escapeText(node.data);
    if (node.nodeType !== Node.ELEMENT_NODE || removed.has(node) || matches(node, LEFT_OUT)) return "";
    const name = node.localName;
    if (name === "slot" && node.getRootNode() !== document) return inside(node);
    if (name === "link" && node.sheet && node.href.startsWith("blob:")) {
      return styleTag(cssOfSheet(node.sheet));
    }
    if (name === "style") {
      const root = node.getRootNode();
      if (root !== document) return addShadowCss(root.host, forMedia(node.media, cssOfElement(node)));
      const escape = node instanceof HTMLElement ? escapeCss : escapeText;
      return `<style${attributesOf(node)}>${escape(cssOfElement(node))}</style>`;
    }
    const start = `<${name}${attributesOf(node)}>`;
    return VOID.has(name) ? start : `${start}${inside(node)}</${name}>`;
  }

  const doctype = document.compatMode === "CSS1Compat" ? "<!DOCTYPE html>" : "";
  return doctype + one(document.documentElement);
}
