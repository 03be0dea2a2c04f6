// The page as plain HTML: what a person sees, a parser with no scripting finds. The live page is
// only read, because changing it would wake its scripts.

const VOID = wordSet("area base br col embed hr img input link meta param source track wbr");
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
  // A trace or a token belongs to the visit that rendered the page.
  'meta:is([name="sentry-trace"], [name="baggage"], [name="traceparent"], [name="csp-nonce"], [property="csp-nonce"])',
  ':is(meta, input[type="hidden"]):is([name*="csrf" i], [name="authenticity_token"])',
].join();
const MAY_BE_LEFT_OUT = wordSet("input link meta noscript script template");
const LAZY_SOURCES = {
  src: ["data-src", "data-lazy-src", "data-original"],
  srcset: ["data-srcset", "data-lazy-srcset"],
};
const PLACEHOLDER = /^$|^data:|^about:|placeholder|blank|spacer|pixel|loading|lazy/i;

// Pictures of canvases may take this many characters of a snapshot in all.
const CANVAS_BUDGET = 400_000;
// What the browser gives an open popover or a modal dialog, which only a script can open.
const TOP_LAYER_LOOKS = ["display", "position", "top", "right", "bottom", "left", "max-width", "max-height"];

// The parser would turn a carriage return into a line feed. NUL delimits the layout hints.
const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;", "\0": "" };
const escaped = (character) => ESCAPES[character];
const escapeText = (text) => text.replace(/[&<>\r\0]/g, escaped);
const escapeValue = (text) => text.replace(/[&<>"\r\0]/g, escaped);
const escapeCss = (css) => css.replace(/<\/(?=style)/gi, "<\\/").replaceAll("\0", "");
const escapeJson = (json) => json.replace(/<(?=\/?script|!--)/gi, "\\u003c").replaceAll("\0", "");

function isExecutable(element, name, value) {
  if (name === "nonce" || name === "srcdoc") return true;
  if (name.startsWith("on")) return name in element;
  return /(?:href|src|action|data)$/.test(name) && /^javascript:/i.test(value.replace(/\s/g, ""));
}

function attributesOf(element) {
  const found = new Map();
  for (const name of attributeNames(element)) {
    const value = attribute(element, name) ?? "";
    if (!isExecutable(element, name, value)) found.set(name, value);
  }
  const flag = (name, on) => (on ? found.set(name, "") : found.delete(name));
  switch (tagOf(element)) {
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
      if (found.get("as") === "style" && attribute(element, "onload")) found.set("rel", "stylesheet");
  }
  return found;
}

/** An element of the snapshot. Its `children` are other such nodes, and strings of HTML. */
function snapshotNode(element, tag, children = []) {
  return {
    element,
    tag,
    children,
    isHtml: !element || isHtml(element),
    attributes: element ? attributesOf(element) : new Map(),
    css: "", // declarations to add to its `style`
    marks: null, // see scoping.js
    isDisplaced: false, // whether its ancestors in the snapshot differ from those in its own tree
    isLeftOut: false,
    layout: "", // see layout.js
  };
}

const styleNode = (css) => snapshotNode(null, "style", [escapeCss(css)]);

/** Returns a canvas's picture as a data URL, at the size at which it is shown. */
function pictureOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  if (!width || !height || isEndlesslyMoving(canvas)) return "";
  const copy = Object.assign(document.createElement("canvas"), { width, height });
  try {
    copy.getContext("2d").drawImage(canvas, 0, 0, width, height);
    return copy.toDataURL("image/webp", 0.95);
  } catch {
    return ""; // it is empty, or shows another host's image
  }
}

/** Copies the displayed tree. Returns its root, and the node for each live element. */
function copyTree(removed) {
  const nodes = new Map();
  const strays = strayHeadTags(removed);
  const animated = stylesLeftByAnimations();
  let canvasRoom = CANVAS_BUDGET;

  const copyAll = (children, isDisplaced) =>
    children.map((child) => copy(child, isDisplaced)).filter(Boolean);

  function copy(source, isDisplaced) {
    if (isText(source)) return escapeText(source.data);
    if (!isElement(source) || removed.has(source)) return null;
    const tag = tagOf(source);
    if (MAY_BE_LEFT_OUT.has(tag) && matches(source, LEFT_OUT)) return null;
    const isSheet = tag === "style" || (tag === "link" && source.sheet);
    // The rules of a shadow tree's sheets are written by scoping.js.
    if (isSheet && rootOf(source) !== document) return null;
    if (tag === "link" && isSheet && source.href.startsWith("blob:")) return styleNode(cssOfSheet(source.sheet));
    const node = snapshotNode(source, tag);
    node.isDisplaced = isDisplaced;
    if (tag === "link" && source.sheet?.disabled) node.attributes.set("disabled", "");
    nodes.set(source, node);
    node.children = contentOf(node);
    node.css = stylesBeyondMarkup(node) + (animated.get(source) ?? "");
    return node;
  }

  function contentOf({ element, tag, isHtml: inHtml, isDisplaced }) {
    if (tag === "script") return [escapeJson(textOf(element))];
    if (tag === "style") return [(inHtml ? escapeCss : escapeText)(cssOfElement(element))];
    if (inHtml && tag === "textarea") return [escapeText(element.value)];
    if (inHtml && (tag === "iframe" || VOID.has(tag) || element === theHead())) return [];
    let children = displayedChildren(element);
    if (!children.length) return children;
    if (strays.length) children = children.filter((child) => !strays.includes(child));
    // HTML is not drawn inside a picture, and the parser would end the picture there.
    if (!inHtml && element instanceof SVGElement && tag !== "foreignObject") {
      children = children.filter((child) => !isElement(child) || !isHtml(child));
    }
    return copyAll(children, isDisplaced || Boolean(shadowOf(element)));
  }

  function stylesBeyondMarkup({ element, tag, attributes }) {
    const unprintable = attributes.get("style")?.match(UNPRINTABLE);
    let css = unprintable ? computedCss(element, unprintable) : "";
    if ((tag === "dialog" || attributes.has("popover")) && matches(element, ":modal, :popover-open")) {
      css += computedCss(element, TOP_LAYER_LOOKS);
    }
    if (tag !== "canvas" || !element.clientWidth) return css;
    // Without scripts, a canvas is an inline element that shows its fallback content.
    const { display, width, height } = getComputedStyle(element);
    css += `display:${display === "inline" ? "inline-block" : display};width:${width};height:${height};`;
    const picture = textOf(element).trim() || element.firstElementChild ? "" : pictureOf(element);
    if (!picture || picture.length > canvasRoom) return css;
    canvasRoom -= picture.length;
    return `${css}background-image:url(${picture});background-size:100% 100%;`;
  }

  const root = copy(theRoot(), false);
  const { leading, rest } = theHead() ? orderHead(strays) : { leading: [], rest: [] };
  return { root, nodes, leading: copyAll(leading, false), rest: copyAll(rest, false) };
}

/** Prints a node. A layout hint stands between two NULs, for the renderer to take out. */
function toHtml(node) {
  if (typeof node === "string") return node;
  if (node.isLeftOut) return "";
  const { tag, attributes, css, marks, layout } = node;
  if (css) attributes.set("style", [attributes.get("style")?.replace(/;\s*$/, ""), css].filter(Boolean).join(";"));
  if (marks) attributes.set(MARK, [...marks].join(" "));
  let html = layout ? `<${tag}\0${layout}\0` : `<${tag}`;
  attributes.forEach((value, name) => (html += ` ${name}="${escapeValue(value)}"`));
  if (node.isHtml && VOID.has(tag)) return `${html}>`;
  let inside = "";
  for (const child of node.children) inside += toHtml(child);
  // The parser drops the first newline of these.
  const newline = (tag === "pre" || tag === "textarea") && inside[0] === "\n" ? "\n" : "";
  return `${html}>${newline}${inside}</${tag}>`;
}

/**
 * Returns the snapshot, or null if it needs `files`, the text of each stylesheet by URL.
 * `arrival` is the page as it was before we scrolled it, whose head tags still count.
 */
function serialise(removed, requestedUrl, files, arrival) {
  const { root, nodes, leading, rest } = copyTree(removed);
  const [head, body] = [nodes.get(theHead()), nodes.get(theBody())];
  if (body) keepNesting(body);
  let scoped = "";
  if (customTags.length || shadowRoots.size || [...nodes.values()].some((node) => node.isDisplaced)) {
    if (!files && usesCssFiles()) return null;
    scoped = scopeStyles(nodes, files ?? new Map());
  }
  if (body) {
    noteLayouts(body);
    // Adopted sheets come last in the cascade, after any in the body.
    body.children.push(...[...document.adoptedStyleSheets.map(cssOfSheet), scoped].filter(Boolean).map(styleNode));
  }
  // A router that adds or drops a trailing slash changes what relative links mean.
  const hasMoved = new URL(".", location.href).href !== new URL(".", requestedUrl).href;
  const base = hasMoved && !select(document, "base[href]").length ? `<base href="${escapeValue(location.pathname)}">` : "";
  const headTags = arrival?.headTags ?? base + leading.map(toHtml).join("");
  const scripts = [...nodes.values()].filter((node) => node.tag === "script");
  if (head) head.children = ['<meta charset="utf-8">', headTags, ...(scoped ? [styleNode(LAYER_ORDER)] : []), ...rest];
  const structuredData = scripts.map(toHtml).join("");
  // A page that tried to move has since described its next article.
  if (arrival && triedToMove && head) {
    for (const node of scripts) node.isLeftOut = true;
    head.children.push(arrival.structuredData);
  }
  const doctype = document.compatMode === "CSS1Compat" ? "<!DOCTYPE html>" : "";
  return { html: (doctype + toHtml(root)).toWellFormed(), headTags, structuredData };
}
