// Building elements. A string is only ever a text node: nothing here parses HTML.

const SVG_TAGS = new Set(["svg", "rect", "line"]);

/** `h("a.soft", {href}, "text")`. A function is a listener, and an absent child is left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

export function isPresent(value) {
  return value !== null && value !== undefined && value !== false && value !== "";
}

/** The address of a view. */
export function route(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, it]) => isPresent(it)));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}
