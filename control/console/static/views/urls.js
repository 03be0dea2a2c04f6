import { call } from "../api.js";
import { download, filters } from "../controls.js";
import { h, route } from "../dom.js";
import { when, words, yesNo } from "../format.js";
import { live } from "../live.js";
import { paged, pager } from "../paging.js";
import { badge, heading, input, panel, select, table, urlLink } from "../parts.js";
import { STATES } from "../states.js";
import { COVERAGE } from "./coverage.js";

const STATE_CHOICES = {
  "": "Any state",
  ...Object.fromEntries(Object.entries(STATES).map(([name, meaning]) => [name, `${words(name)}: ${meaning}`])),
  retired: "retired: deleted by retention",
};
const FLAGS = { changed: "Changed", patched: "Patched", unserved: "No page to serve" };
// Filters that links on other pages set. Each is shown with a link that takes it off.
const LINKED = {
  due: () => "Due for a render",
  retiring: () => "Retiring unrendered",
  held_back: () => "Held back from a first render",
  listed: (value) => (value === "true" ? "In a sitemap" : "In no sitemap"),
  invalidation: (scope) => `Under the invalidation of ${scope}`,
  coverage: (name) => `Coverage: ${COVERAGE[name] ?? words(name)}`,
  template: (id) => `Of the template ${id}`,
  sitemap: (url) => `Listed by ${url}`,
};
const TEXTS = ["query", "route", "state", "invalidation", "sitemap", "coverage", "template"];
const BOOLEANS = ["changed", "patched", "unserved", "due", "retiring", "held_back", "listed"];

export function urls({ page = "", ...given }) {
  const request = Object.fromEntries([
    ...TEXTS.filter((name) => given[name]).map((name) => [name, given[name]]),
    ...BOOLEANS.filter((name) => given[name]).map((name) => [name, given[name] !== "false"]),
  ]);
  const cells = {
    URL: (it) => [urlLink(it.key), h("p", it.reason)],
    State: (it) => [badge(it.state), " ", it.changed && badge("changed")],
    Route: (it) => it.route,
    "In a sitemap": (it) => it.state !== "retired" && yesNo(it.listed),
    Coverage: (it) => COVERAGE[it.coverage],
    Rendered: (it) => when(it.rendered_at),
    Due: (it) => when(it.due_at),
  };
  return [
    heading("URLs", download("Export CSV", "ExportCsv", { urls: request })),
    searchForm(given, request),
    live(async () => {
      const found = await call("SearchUrls", { ...request, ...paged(page) });
      return panel(
        "Results",
        table(found.urls, (it) => it.key, cells, "No known URL matches."),
        pager("urls", given, found, found.urls.length),
      );
    }),
  ];
}

function searchForm(given, request) {
  const placeholder = "The start of a URL or a path, or any text in one";
  const flag = ([name, label]) =>
    h("label", h("input", { type: "checkbox", name, value: "true", checked: request[name] }), label);
  const linked = ([name, describe]) =>
    given[name] && [
      h("input", { key: name, type: "hidden", name, value: given[name] }),
      h("a.step", { href: route("urls", { ...given, [name]: "" }) }, `${describe(given[name])} ×`),
    ];
  return filters(
    "urls",
    input("Search", { name: "query", value: given.query, placeholder }, "input.grow"),
    input("Route", { value: given.route, placeholder: "Any route", size: 12 }),
    select("State", STATE_CHOICES, given.state ?? ""),
    Object.entries(FLAGS).map(flag),
    h("button.primary", "Search"),
    Object.entries(LINKED).map(linked),
  );
}
