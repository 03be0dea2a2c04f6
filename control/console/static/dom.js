// Building elements, and updating them in place. A string is only ever a text node: nothing here
// parses HTML.

const SVG_TAGS = new Set(["svg", "rect", "line"]);
// These record what the operator is doing, which new data must not undo.
const OPERATORS_ATTRIBUTES = new Set(["open", "aria-disabled"]);

const listenersOf = new WeakMap();

/**
 * `h("a.soft", {href}, "text")`. A function is a listener, and an absent child is left out.
 * `key` says which thing the element stands for, so that `update` can recognise it.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const listeners = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") listeners[name] = value;
    else if (isGiven(value))
      element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  listen(element, listeners);
  element.append(...nodesOf(rest));
  return element;
}

/**
 * Make an element's children match new ones, keeping every node that stands for the same thing.
 * Focus, scroll positions, selections and typed text live in the nodes, so they are kept too.
 */
export function update(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  const places = focused ? ancestors(focused, "section, main") : [];
  updateChildren(element, nodesOf(children));
  if (focused && focused !== document.activeElement) {
    // If its row has gone, the focus must not pass to the same button of another row.
    const target = [focused, ...places].find((it) => it.isConnected);
    target?.focus({ preventScroll: true });
  }
  return element;
}

/** An element whose content is loaded once for each `key`, and is left alone by `update`. */
export function loadedOnce(key, load) {
  return h("loaded-once", { key, connected: (event) => load(event.target) });
}

customElements.define(
  "loaded-once",
  class extends HTMLElement {
    #isLoaded = false;

    connectedCallback() {
      if (!this.#isLoaded) this.dispatchEvent(new Event("connected"));
      this.#isLoaded = true;
    }
  },
);

export const isPresent = (value) => isGiven(value) && value !== "";

/** The address of a view. */
export function route(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, it]) => isPresent(it)));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

function ancestors(element, selector) {
  const nearest = element.parentElement?.closest(selector);
  return nearest ? [nearest, ...ancestors(nearest, selector)] : [];
}

function listen(element, listeners) {
  for (const [name, listener] of Object.entries(listenersOf.get(element) ?? {}))
    element.removeEventListener(name, listener);
  for (const [name, listener] of Object.entries(listeners))
    element.addEventListener(name, listener);
  listenersOf.set(element, listeners);
}

/** Nodes are the same thing if their tags and keys are. Those without keys pair up in order. */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

function updateChildren(parent, wanted) {
  const existing = Map.groupBy([...parent.childNodes].reverse(), identity);
  const pairs = wanted.map((node) => [existing.get(identity(node))?.pop(), node]);
  for (const unused of existing.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const [old, node] of pairs) {
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
    if (old && old !== node) updateNode(old, node);
  }
}

function updateNode(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (old.localName === "loaded-once") return;
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (value === old.getAttribute(name) || OPERATORS_ATTRIBUTES.has(name)) continue;
    if (value === null) old.removeAttribute(name);
    // The content security policy refuses a style attribute, but not the style object.
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  listen(old, listenersOf.get(node));
  updateChildren(old, [...node.childNodes]);
}
