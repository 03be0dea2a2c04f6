// Keeps each element's styles once shadow trees have been flattened into the document.
//
// Selectors would match other elements there, so each is matched in the live page, and the snapshot
// names the result: an element's `data-css` lists the selectors that reached it. Elements whose
// ancestors have changed are also isolated, which means that they get no other rules.

const MARK = "data-css";
const ISOLATED = "_";
// In the order in which the cascade ranks rules from different trees. The document's come last.
const LAYERS = ["shadow-host", "shadow-slotted", "shadow-tree", "shadow-part"];
const LAYER_ORDER = `@layer ${LAYERS.join()};`;
const CONDITION = /^@(?:media|supports|container|layer)\b/i;
const PSEUDO_ELEMENT = /^([^]*?)((?<!\\)(?:::|:(?:before|after|first-l(?:ine|etter))\b)[^]*)?$/;
const BALANCED = String.raw`\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)`;
const CROSSING = new RegExp(`^::(slotted|part)${BALANCED}([^]*)$`);
const HOST_ALONE = new RegExp(String.raw`^(?::host(?:-context)?(?:${BALANCED})?)+$`);
// A custom element is never defined, and has no states, in a page without scripts.
const NEEDS_SCRIPTS = /:defined|:state\([^)]*\)/g;

const customTags = [];
wrap(CustomElementRegistry.prototype, "define", (define, _, args) => {
  define(...args);
  customTags.push(CSS.escape(args[0]));
});

const sheetsOf = (root) => [...root.styleSheets, ...root.adoptedStyleSheets];

/** Whether any tree's CSS is in a file, whose text only the renderer can always get. */
const usesCssFiles = () =>
  allRoots().some((root) =>
    [...root.styleSheets].some((sheet) => sheet.href || textOf(sheet.ownerNode).includes("@import")),
  );

/** Lists style rules with nesting resolved. Each has the at-rules around it as `conditions`. */
function listStyleRules(statements, found, parents = [], conditions = []) {
  let rule = null;
  for (const { head, block, source } of statements) {
    const layers = /^@layer\s+(.+)/is.exec(head)?.[1];
    if (layers && !conditions.some((it) => /^@layer/i.test(it))) found.layers.push(...splitSelectors(layers));
    if (!block) {
      if (!parents.length || head[0] === "@") continue;
      if (!rule) found.rules.push((rule = { selectors: parents, conditions, declarations: [] }));
      rule.declarations.push(head);
      continue;
    }
    rule = null;
    const scope = new RegExp(String.raw`^@scope\s*${BALANCED}`, "i").exec(head)?.[1];
    if (CONDITION.test(head)) listStyleRules(block, found, parents, [...conditions, head]);
    else if (/^@keyframes\s+[\w-]+$/i.test(head)) found.keyframes.set(head.split(/\s+/)[1], source);
    else if (scope || head[0] !== "@") {
      listStyleRules(block, found, nested(splitSelectors(scope ?? head), parents), conditions);
    }
  }
  return found;
}

function nested(selectors, parents) {
  if (!parents.length) return selectors;
  const within = (parent, selector) => {
    const relative = selector.replaceAll(":scope", "&");
    const whole = relative.includes("&") ? relative : `& ${relative}`;
    return whole.replace(/&/g, (_, at) => (at ? `:is(${parent})` : parent));
  };
  return parents.flatMap((parent) => selectors.map((selector) => within(parent, selector)));
}

/** Returns what a selector without a pseudo-element matches in a tree, its host included. */
function matching(root, selector) {
  const whole = /(?:^|[\s>+~])$/.test(selector) ? `${selector}*` : selector;
  if (root === document || !HOST_ALONE.test(whole)) return select(root, whole);
  // No query returns the host itself, but one for its children tells whether it matches.
  const isMatch = root.firstElementChild
    ? select(root, `${whole} > *`).length
    : matches(root.host, whole.replace(/:host(?![(-])/g, ":is(*)").replace(/:host\(/g, ":is("));
  return isMatch ? [root.host] : [];
}

function partsOf(host, names) {
  const exposed = (element) => {
    const root = shadowOf(element);
    if (!root) return [];
    const own = select(root, "[part]").flatMap((part) => [...part.part].map((name) => [name, part]));
    const forwarded = select(root, "[exportparts]").flatMap((inner) => {
      const pairs = attribute(inner, "exportparts").split(",").map((it) => it.split(":"));
      return exposed(inner).flatMap(([name, part]) =>
        pairs.filter(([from]) => from.trim() === name).map((pair) => [pair.at(-1).trim(), part]),
      );
    });
    return [...own, ...forwarded];
  };
  const parts = exposed(host);
  const named = (name) => parts.filter(([it]) => it === name).map(([, part]) => part);
  return names.map(named).reduce((kept, next) => kept.filter((part) => next.includes(part)));
}

/** Describes a selector: its layer, how to find its elements, and what the snapshot's copy needs. */
function planSelector(selector) {
  const [, base, pseudo = ""] = PSEUDO_ELEMENT.exec(selector);
  const [, crossing, argument, rest] = CROSSING.exec(pseudo) ?? [];
  if (crossing === "slotted") {
    const slotted = (slot) => (slot instanceof HTMLSlotElement ? assignedTo(slot, { flatten: true }) : []);
    const find = (root) =>
      matching(root, base).flatMap(slotted).filter((it) => isElement(it) && matches(it, argument));
    return { layer: 1, find, weight: `${base}:is(${argument})`, pseudo: rest };
  }
  if (crossing === "part") {
    const names = argument.trim().split(/\s+/);
    const find = (root) => matching(root, base).flatMap((host) => partsOf(host, names));
    return { layer: 3, find, weight: base, pseudo: rest };
  }
  return { layer: HOST_ALONE.test(base) ? 0 : 2, find: (root) => matching(root, base), weight: base, pseudo };
}

function orNone(find) {
  try {
    return find();
  } catch {
    return []; // a selector that this browser does not know matches nothing
  }
}

/** Reads the CSS of the document and of shadow trees. Trees with the same sheets share a result. */
function cssReader(files) {
  const [textIds, sheetIds, styles] = [new Map(), new Map(), new Map()];

  function textOfSheet(sheet) {
    if (sheet.disabled) return "";
    const { href, ownerNode } = sheet;
    const css = href ? files.get(href) : ownerNode && cssOfElement(ownerNode);
    return forMedia(sheet.media, inlined(css ?? listRules(sheet), href ?? document.baseURI, files));
  }

  function idOf(sheet) {
    if (!sheetIds.has(sheet)) {
      const [text = null] = orNone(() => [textOfSheet(sheet)]);
      if (!textIds.has(text)) textIds.set(text, textIds.size);
      sheetIds.set(sheet, textIds.get(text));
    }
    return sheetIds.get(sheet);
  }

  function read(root) {
    const ids = sheetsOf(root).map(idOf);
    const key = `${root === document} ${ids}`;
    if (!styles.has(key)) {
      const texts = [...textIds.keys()];
      const own = ids.map((id) => texts[id]);
      const found = { rules: [], layers: [], keyframes: new Map(), isWhole: !own.includes(null) };
      listStyleRules(own.flatMap((text) => parseCss(text ?? "")), found);
      // The browser drops a whole rule if one of its selectors is another browser's.
      found.rules = found.rules.filter(({ selectors }) => !/:-(?:moz|ms)-/.test(selectors));
      styles.set(key, found);
    }
    return styles.get(key);
  }
  return { read, all: () => [...styles.values()] };
}

/** Writes down the present values of what a rule would change if the page had no scripts. */
function pinAgainstUndefined({ selectors, declarations }, nodes) {
  const properties = declarations.map((declaration) => declaration.split(":")[0].trim());
  const withoutScripts = (state) => (state === ":defined" ? `:not(${customTags})` : ":not(*)");
  for (const selector of selectors.filter((it) => it.match(NEEDS_SCRIPTS))) {
    const [live, later] = [selector, selector.replace(NEEDS_SCRIPTS, withoutScripts)].map(
      (it) => new Set(orNone(() => select(document, it))),
    );
    for (const element of live.symmetricDifference(later)) {
      if (nodes.has(element)) nodes.get(element).css += computedCss(element, properties, "!important");
    }
  }
}

/** Prints the rules that reached an element, under the names that those elements were given. */
function printRules(styles, number, isDocument) {
  const layers = LAYERS.map(() => "");
  const keyframes = new Set();
  // Two trees may each have an animation of the same name.
  const rename = (name) => (styles.keyframes.has(name) ? (keyframes.add(name), `${name}-${number}`) : name);
  const localised = (declaration) =>
    !isDocument && /^animation(?:-name)?\s*:/.test(declaration)
      ? declaration.replace(/(?<=:.*)(?<![\w-])[\w-]+/gs, rename)
      : declaration;
  for (const { plans = [], conditions, declarations } of styles.rules) {
    for (const layer of new Set(plans.filter((plan) => plan.name).map((plan) => plan.layer))) {
      // `:is` matches everything here, and takes the specificity of the original selector.
      const selectors = plans
        .filter((plan) => plan.name && plan.layer === layer)
        .map(({ name, weight, pseudo }) => `[${MARK}~="${name}"]:is(*,${weight || "*"})${pseudo}`);
      const rule = `${selectors}{${declarations.map(localised).join(";")}}`;
      layers[layer] += `${conditions.reduceRight((inner, head) => `${head}{${inner}}`, rule)}\n`;
    }
  }
  const order = styles.layers.length ? `@layer ${[...new Set(styles.layers)]};` : "";
  const printed = layers.map((css, layer) => (css ? `@layer ${LAYERS[layer]}{${order}\n${css}}\n` : ""));
  const animations = [...keyframes].map((name) =>
    styles.keyframes.get(name)?.replace(/^@keyframes\s+[\w-]+/i, `@keyframes ${name}-${number}`),
  );
  return printed.join("") + animations.join("\n");
}

/** Returns the CSS that takes the document's own rules away from isolated elements. */
function isolationCss(documentLayers) {
  const selectors = ["", "::before", "::after"].map((it) => `[${MARK}~="${ISOLATED}"]:not(#_#_#_#_)${it}`);
  const rule = `${selectors}{all:revert-layer}`;
  return [rule, ...[...new Set(documentLayers)].map((layer) => `@layer ${layer}{${rule}}`)].join("\n");
}

/**
 * Gives each node of the snapshot its `marks`, and returns the CSS that they refer to.
 * `nodes` maps live elements to those of the snapshot.
 */
function scopeStyles(nodes, files) {
  const reader = cssReader(files);
  const ofDocument = reader.read(document);
  const roots = new Set([document]);
  let [names, anyIsolated] = [0, false];
  for (const [element, node] of nodes) {
    if (shadowOf(element)) roots.add(shadowOf(element));
    // An element keeps the rules that we cannot read, and so cannot give back to it.
    if (node.isDisplaced && reader.read(rootOf(element)).isWhole) {
      node.marks = new Set([ISOLATED]);
      anyIsolated = true;
    }
  }
  const anyDisplaced = [...nodes].some(([element, node]) => node.isDisplaced && rootOf(element) === document);
  for (const root of roots) {
    for (const rule of reader.read(root).rules) {
      if (root === document && customTags.length) pinAgainstUndefined(rule, nodes);
      if (root === document && !anyDisplaced && !/::part/.test(rule.selectors)) continue;
      for (const plan of (rule.plans ??= rule.selectors.map(planSelector))) {
        for (const element of orNone(() => plan.find(root))) {
          const node = nodes.get(element);
          if (!node || (root === document && !node.isDisplaced)) continue;
          (node.marks ??= new Set()).add((plan.name ??= (names++).toString(36)));
        }
      }
    }
  }
  const rules = reader.all().map((styles, number) => printRules(styles, number, styles === ofDocument));
  return rules.join("") + (anyIsolated ? `\n${isolationCss(ofDocument.layers)}` : "");
}
