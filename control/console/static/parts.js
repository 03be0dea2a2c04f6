// The pieces that views are made of.

import { h, isPresent, route } from "./dom.js";
import { number, words } from "./format.js";

const TONES = {
  ok: "ok fresh hit rendered finished harmless full delivered recovered following repeated",
  watch: `watch stale miss changed change_found soft retrying invalidated expired born_too_old
    aged_out deferred unconfirmed suspended override mismatched warning patched by_render
    waiting stopped untried content_changed stylesheets_gone prices_changed not_compared`,
  bad: "bad held failed auth_failed action_failed silent tripped error firing abandoned",
};
const TONE_OF = new Map(
  Object.entries(TONES).flatMap(([tone, names]) => names.split(/\s+/).map((name) => [name, tone])),
);
const PERIODS = {
  900: "Last 15 minutes",
  3600: "Last hour",
  86400: "Last day",
  604800: "Last week",
  2592000: "Last 30 days",
};

export const badge = (word, label = words(word)) =>
  h(`span.badge.${TONE_OF.get(word) ?? "unknown"}`, label);

export const heading = (title, ...controls) =>
  h("header.heading.row", h("h1", { tabindex: -1 }, title), h("div.row", controls));

export const panel = (title, body, ...controls) =>
  h(
    "section.panel",
    { key: title, "aria-label": title, tabindex: -1 },
    h("header", h("h2", title), h("div.row", controls)),
    body,
  );

export const columns = (...children) => h("div.columns", children);
export const note = (...children) => h("p.soft", children);
export const tiles = (...children) => h("div.tiles", children);
export const link = (href, ...children) => h("a", { href }, children);
export const urlLink = (key) => h("a.url", { href: route("url", { url: key }) }, key);

/** A count that leads to what it counts, unless that is nothing. */
export const countLink = (amount, href) =>
  h(amount ? "a.count" : "span.count", { href: amount ? href : null }, number(amount));

/** A count of URLs, which leads to the search that finds them. */
export const urlCount = (amount, search) => countLink(amount, route("urls", search));

export function tile(title, figure, detail, level = "") {
  const header = h("header", h("h2", title), level && badge(level));
  const shown = typeof figure === "number" ? number(figure) : figure;
  return h(
    `section.tile.${level}`,
    { key: title, "aria-label": title, tabindex: -1 },
    header,
    h("strong", shown),
    h("p", detail),
  );
}

/**
 * `keyOf` gives what identifies an item from one refresh to the next, and `cells` maps each
 * heading to a function of an item. Numbers and counts are aligned as numbers.
 */
export function table(items, keyOf, cells, ifEmpty = "None.") {
  if (!items.length) return note(ifEmpty);
  const names = Object.keys(cells);
  const rows = items.map((item) => Object.values(cells).map((cell) => cell(item)));
  const kinds = rows[0].map((it) => (isNumeric(it) ? "number" : ""));
  const head = names.map((name, at) => h(`th.${kinds[at]}`, { scope: "col" }, name));
  const cell = (value, at) =>
    h(`td.${kinds[at]}`, { "data-label": names[at] }, typeof value === "number" ? number(value) : value);
  const body = rows.map((row, at) => h("tr", { key: `${keyOf(items[at])}` }, row.map(cell)));
  return h("div.scroller", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Names beside values. One with no value is left out. */
export function facts(rows) {
  const given = Object.entries(rows).filter(([, value]) => isPresent(value));
  return h(
    "dl",
    given.map(([name, value]) => [
      h("dt", { key: name }, name),
      h("dd", { key: name }, typeof value === "number" ? number(value) : value),
    ]),
  );
}

/** A field of a form, named for its label unless `attributes` say otherwise. */
export const input = (label, attributes, selector = "input") =>
  h(selector, { "aria-label": label, name: label.toLowerCase(), ...attributes });

/** `choices` maps each value to its label. */
export function select(label, choices, chosen, name = label.toLowerCase()) {
  const options = Object.entries(choices).map(([value, text]) =>
    h("option", { key: value, value, selected: value === chosen }, text),
  );
  return h("select", { key: name, name, "aria-label": label }, options);
}

export const periodChoice = (period) => select("Period", PERIODS, period);

/** Links that choose among `choices`, which map a value of the parameter `name` to its label. */
export function tabs(view, parameters, name, choices, chosen) {
  const tab = ([value, label]) => {
    const href = route(view, { ...parameters, [name]: value });
    return h("a", { key: value, href, "aria-current": value === chosen && "true" }, label);
  };
  return h("div.tabs", { key: name }, Object.entries(choices).map(tab));
}

const isNumeric = (value) => typeof value === "number" || value?.classList?.contains("count");
