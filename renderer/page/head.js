// The tags of the snapshot's head, in the order that crawlers and link previews need.

const METADATA = wordSet("base link meta script style title");
// Link previews read only the start of a page, so these go ahead of any CSS.
const HEAD_ORDER = ["base", "title", 'link[rel~="canonical" i]', "meta", "link[hreflang]"];
// These describe the page. Frameworks that stream their metadata leave them in the body.
const HEAD_TAGS = [
  "title:not(svg *)",
  'link[rel~="canonical" i]',
  'link[rel~="alternate" i][hreflang]',
  'meta:is([property^="og:"], [name^="og:"], [property^="twitter:"], [name^="twitter:"])',
  'meta:is([name="description" i], [name="keywords" i], [name="author" i], [name="robots" i])',
].join();
// A page may have several of these, each followed by the tags that describe it.
const MANY_VALUED = /^og:(?:image|video|audio|locale:alternate)/;

const kindOfTag = (tag) =>
  (attribute(tag, "property") ?? attribute(tag, "name") ?? attribute(tag, "hreflang") ?? tagOf(tag)).toLowerCase();
const valueOfTag = (tag) => attribute(tag, "content") ?? attribute(tag, "href") ?? "";

// A tag that the parser put into the head may be the shell's default, until a script changes it.
const shellValues = new WeakMap();
const isFromShell = (tag) => shellValues.get(tag) === valueOfTag(tag);

function noteShellTags(records) {
  // The parser's changes are reported before a script runs, and a script's before it has ended.
  if (document.currentScript) return;
  for (const { target, addedNodes } of records) {
    if (target !== theHead()) continue;
    for (const tag of addedNodes) if (isElement(tag)) shellValues.set(tag, valueOfTag(tag));
  }
}
const parsing = new MutationObserver(noteShellTags);
parsing.observe(document, { subtree: true, childList: true });
listen(document, "readystatechange", () => (noteShellTags(parsing.takeRecords()), parsing.disconnect()));

/** Returns the body's tags that belong in the head, unless the head has the page's own already. */
function strayHeadTags(removed) {
  const tags = select(document, HEAD_TAGS);
  const inHead = (tag) => parentOf(tag) === theHead();
  const holdsItsPlace = (tag) => inHead(tag) && (tagOf(tag) === "title" || !isFromShell(tag));
  const taken = new Set(tags.filter(holdsItsPlace).map(kindOfTag));
  const isRemoved = (tag) => [...removed].some((element) => contains(element, tag));
  return theHead() ? tags.filter((tag) => !inHead(tag) && !taken.has(kindOfTag(tag)) && !isRemoved(tag)) : [];
}

/** Where the page repeats a tag, moves its own value ahead of the default. Previews read the first. */
function withOwnValuesFirst(tags) {
  const kinds = new Map();
  for (const tag of tags.filter((it) => tagOf(it) !== "title" && matches(it, HEAD_TAGS))) {
    const kind = MANY_VALUED.exec(kindOfTag(tag))?.[0] ?? kindOfTag(tag);
    kinds.set(kind, [...(kinds.get(kind) ?? []), tag]);
  }
  const replacements = new Map();
  for (const [kind, same] of kinds) {
    // Of two values from the same source, the later one was added to replace the earlier.
    const sorted = MANY_VALUED.test(kind) ? [...same] : same.toReversed();
    sorted.sort((a, b) => isFromShell(a) - isFromShell(b));
    same.forEach((tag, n) => replacements.set(tag, sorted[n]));
  }
  return tags.map((tag) => replacements.get(tag) ?? tag);
}

/** Returns the head's elements in their new order: those that describe the page, and the rest. */
function orderHead(strays) {
  // Any other element would end the head early, and is not displayed there.
  const own = childrenOf(theHead()).filter((tag) => isElement(tag) && METADATA.has(tagOf(tag)));
  const tags = withOwnValuesFirst([...own, ...strays]);
  const rank = (tag) => HEAD_ORDER.findIndex((kind) => matches(tag, kind));
  return {
    leading: tags.filter((tag) => rank(tag) >= 0).sort((a, b) => rank(a) - rank(b)),
    rest: tags.filter((tag) => rank(tag) < 0),
  };
}
