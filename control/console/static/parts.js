// The pieces that views are made of.

import { h, isPresent, route } from "./dom.js";
import { number, words } from "./format.js";

const TONES = {
  ok: ["ok", "fresh", "hit", "rendered", "finished", "harmless"],
  watch: [
    "watch",
    "stale",
    "miss",
    "changed",
    "change_found",
    "soft",
    "retrying",
    "invalidated",
    "expired",
    "born_too_old",
    "aged_out",
    "deferred",
    "unconfirmed",
    "suspended",
    "override",
    "mismatched",
  ],
  bad: ["bad", "held", "failed", "auth_failed", "action_failed", "silent", "tripped"],
};

export function badge(word) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "unknown";
  return h(`span.badge.${tone}`, words(word));
}

export const heading = (title, ...controls) =>
  h("header.row", h("h1.grow", { tabindex: -1 }, title), controls);

export const panel = (title, body, ...controls) =>
  h(
    "section.panel",
    { "aria-label": title },
    h("header", h("h2", title), h("div.row", controls)),
    body,
  );

export const columns = (...children) => h("div.columns", children);
export const note = (...children) => h("p.soft", children);
export const tiles = (...children) => h("div.tiles", children);
export const urlLink = (key) => h("a", { href: route("url", { url: key }) }, key);

export function tile(title, figure, detail, level = "") {
  const header = h("header", h("h2", title), level && badge(level));
  const shown = typeof figure === "number" ? number(figure) : figure;
  return h(
    `section.tile.${level}`,
    { "aria-label": title },
    header,
    h("strong", shown),
    h("p", detail),
  );
}

export const checkTile = (check, title = check.title) =>
  tile(title, check.figure, check.detail, check.level);

/** `cells` maps each heading to a function of an item. Numbers are aligned as numbers. */
export function table(items, cells, ifEmpty = "None.") {
  if (!items.length) return note(ifEmpty);
  const rows = items.map((item) => Object.values(cells).map((cell) => cell(item)));
  const kinds = rows[0].map((value) => (typeof value === "number" ? "number" : ""));
  const head = Object.keys(cells).map((name, at) => h(`th.${kinds[at]}`, { scope: "col" }, name));
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((value, at) => h(`td.${kinds[at]}`, kinds[at] ? number(value) : value)),
    ),
  );
  return h("div.scroller", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Names beside values. One with no value is left out. */
export function facts(rows) {
  const given = Object.entries(rows).filter(([, value]) => isPresent(value));
  return h(
    "dl",
    given.map(([name, value]) => [
      h("dt", name),
      h("dd", typeof value === "number" ? number(value) : value),
    ]),
  );
}

/** `choices` maps each value to its label. */
export function select(attributes, choices, chosen) {
  return h(
    "select",
    attributes,
    Object.entries(choices).map(([value, label]) =>
      h("option", { value, selected: value === chosen }, label),
    ),
  );
}

/** A link to the page after this one. The browser's Back button leads to the one before. */
export function nextPage(view, parameters, token) {
  return token && h("a", { href: route(view, { ...parameters, page: token }) }, "Next page");
}
