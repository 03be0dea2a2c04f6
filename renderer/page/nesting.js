// Scripts can build trees that the HTML parser would rearrange, such as a <div> inside a <p>. The
// element that the parser would close or drop is written as a <div> or <span> with the same looks.

const CLOSES_A_PARAGRAPH = wordSet(`address article aside blockquote center dd details dialog dir
  div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing
  main menu nav ol p pre search section summary table ul xmp`);
// The parser does not look past these for an open paragraph, link or button.
const BARRIERS = wordSet("caption foreignObject marquee object table td th");
const TABLE_CHILDREN = {
  table: wordSet("caption colgroup col thead tbody tfoot tr style script"),
  colgroup: wordSet("col"),
  thead: wordSet("tr style script"),
  tbody: wordSet("tr style script"),
  tfoot: wordSet("tr style script"),
  tr: wordSet("td th style script"),
};
const TABLE_PARTS = wordSet("caption col colgroup tbody td tfoot th thead tr");
// The parser would merge these into others, or read their content as plain text.
const NEVER_NESTED = wordSet("body frameset head html noembed noframes plaintext xmp");
const ROLES = {
  button: "button",
  form: "form",
  li: "listitem",
  table: "table",
  td: "cell",
  th: "columnheader",
  tr: "row",
};
// What the browser's own stylesheet gives the elements that may be renamed.
const DEFAULT_LOOKS = `display margin-top margin-right margin-bottom margin-left padding-top
  padding-right padding-bottom padding-left border-top border-right border-bottom border-left
  border-collapse border-spacing box-sizing background-color font-family font-size font-weight
  text-align vertical-align white-space-collapse`.split(/\s+/);

const isHeading = (tag) => /^h[1-6]$/.test(tag);
const elementsIn = (node) => node.children.filter((child) => typeof child !== "string");

function displace(node) {
  node.isDisplaced = true;
  elementsIn(node).forEach(displace);
}

function rename(node, tag) {
  const role = isHeading(node.tag) ? "heading" : ROLES[node.tag];
  if (role && !node.attributes.has("role")) node.attributes.set("role", role);
  if (role === "heading") node.attributes.set("aria-level", node.tag[1]);
  node.css += computedCss(node.element, DEFAULT_LOOKS);
  node.tag = tag;
  displace(node);
}

/** Returns whether the parser would leave all of a table's rows and cells where they are. */
function isWellFormed(part) {
  const allowed = Object.hasOwn(TABLE_CHILDREN, part.tag) && TABLE_CHILDREN[part.tag];
  const fits = (child) =>
    typeof child === "string" ? !/[^ \t\n]/.test(child) : allowed.has(child.tag) && isWellFormed(child);
  return !allowed || part.children.every(fits);
}

/** Changes the tree under `parent` until it parses back. `open` has the ancestors that matter. */
function keepNesting(parent, open = {}) {
  parent.children.forEach((node, index) => {
    if (typeof node === "string") return;
    if (!node.isHtml) return keepNesting(node, BARRIERS.has(node.tag) ? { form: open.form } : open);
    const isStray = TABLE_PARTS.has(node.tag) && !Object.hasOwn(TABLE_CHILDREN, parent.tag);
    const isItem = node.tag === "li" || node.tag === "dd" || node.tag === "dt";
    if (
      isStray ||
      (node.tag === "table" && !isWellFormed(node)) ||
      (NEVER_NESTED.has(node.tag) && parent.tag !== "html") ||
      (isHeading(node.tag) && isHeading(parent.tag)) ||
      (isItem && open.item && (open.item === "li") === (node.tag === "li")) ||
      (node.tag === "form" && open.form)
    ) {
      rename(node, "div");
    } else if ((node.tag === "button" || node.tag === "nobr") && open[node.tag]) {
      rename(node, "span");
    } else if (node.tag === "a" && open.a) {
      // Both have to stay links, and an <object> with no data shows its content.
      parent.children[index] = snapshotNode(null, "object", [node]);
      displace(node);
      return keepNesting(parent.children[index], { form: open.form });
    } else if (parent.tag === "table" && node.tag === "tr") {
      displace(node); // the parser puts a <tbody> around it
    }
    if (open.p?.tag === "p" && CLOSES_A_PARAGRAPH.has(node.tag)) rename(open.p, "div");
    keepNesting(node, openInside(node, open));
  });
}

function openInside(node, open) {
  const { tag } = node;
  if (BARRIERS.has(tag)) return { form: open.form };
  if (tag === "p") return { ...open, p: node };
  if (tag === "a" || tag === "nobr") return { ...open, [tag]: true };
  if (tag === "button") return { ...open, button: true, p: null, item: null };
  if (tag === "li" || tag === "dd" || tag === "dt") return { ...open, item: tag };
  if (tag === "div" || tag === "address" || !CLOSES_A_PARAGRAPH.has(tag)) return open;
  return { ...open, item: null, form: open.form || tag === "form" };
}
