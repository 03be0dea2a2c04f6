import { call } from "../api.js";
import { h, route } from "../dom.js";
import { when, words } from "../format.js";
import { form, live } from "../live.js";
import { badge, heading, nextPage, panel, select, table, urlLink } from "../parts.js";

const STATES = [
  "fresh",
  "due",
  "leased",
  "retrying",
  "held",
  "redirected",
  "suppressed",
  "born_too_old",
  "aged_out",
  "deferred",
];

export function urls({ page = "", ...filters }) {
  const { query = "", state = "", changed = "" } = filters;
  const states = {
    "": "Any state",
    ...Object.fromEntries(STATES.map((name) => [name, words(name)])),
  };
  const search = form(
    (fields) => void (location.hash = route("urls", fields)),
    h("input.grow", {
      name: "query",
      value: query,
      "aria-label": "Search",
      placeholder: "The start of a URL or a path, or any text in one",
    }),
    h("input", {
      name: "route",
      value: filters.route,
      "aria-label": "Route",
      placeholder: "Any route",
      size: 12,
    }),
    select({ name: "state", "aria-label": "State" }, states, state),
    h(
      "label",
      h("input", { type: "checkbox", name: "changed", checked: Boolean(changed) }),
      "Changed",
    ),
    h("button.primary", "Search"),
  );
  return [
    heading("URLs"),
    search,
    live(
      async () => {
        const request = {
          query,
          state,
          route: filters.route,
          changed: Boolean(changed),
          page_size: 50,
          page_token: page,
        };
        const found = await call("SearchUrls", request);
        return panel(
          "Results",
          table(
            found.urls,
            {
              URL: (it) => [urlLink(it.key), h("p", it.reason)],
              State: (it) => [badge(it.state), " ", it.changed && badge("changed")],
              Route: (it) => it.route,
              "In a sitemap": (it) => (it.listed ? "yes" : "no"),
              Rendered: (it) => when(it.rendered_at),
              Due: (it) => when(it.due_at),
            },
            "No known URL matches.",
          ),
          nextPage("urls", filters, found.next_page_token),
        );
      },
      { repeats: false },
    ),
  ];
}
