// Health checks, and the way from each to its cause.

import { h, isPresent, route } from "./dom.js";
import { prose } from "./format.js";
import { badge, link, tile } from "./parts.js";

const QUEUE = ["queue", "Open the queue"];
const TRAFFIC = ["traffic", "See the traffic"];
// Where a check's cause is seen or fixed: by its name, or else by its area.
const PLACES = {
  Rendering: QUEUE,
  Serving: TRAFFIC,
  Probing: ["probe", "Open the probe"],
  Patching: ["probe", "See the templates"],
  Running: ["health", "See the processes"],
  serve_mode: ["settings", "Open the setting", { filter: "serve.mode" }],
  old_service: ["settings", "Open the settings", { filter: "old_service" }],
  checks: ["traffic", "See why"],
  cache_share: ["sitemaps", "Open the sitemaps"],
  disk: ["settings", "Open the settings", { filter: "retention." }],
  settings: ["settings", "Open the settings"],
};

export const needsAttention = (check) => check.level === "bad" || check.level === "watch";

export const checkTile = (check, title = check.title) =>
  tile(title, figure(check), prose(check.detail), check.level);

export const checkList = (checks) => h("ul.checks", checks.map(checkRow));

function checkRow(check) {
  const [view, label, parameters] = PLACES[check.name] ?? PLACES[check.area] ?? TRAFFIC;
  const finding = check.detail.slice(0, check.detail.length - check.advice.length);
  const ways = needsAttention(check) && [
    check.urls && link(searchFor(check), "See the URLs"),
    link(route(view, parameters), label),
  ];
  return h(
    `li.${check.level}`,
    { key: check.name },
    badge(check.level),
    h("b", check.title),
    h("strong", figure(check)),
    h("p", prose(finding), check.advice && h("em", prose(check.advice))),
    ways && h("p.row", ways),
  );
}

const figure = (check) => (check.urls ? link(searchFor(check), check.figure) : check.figure);

function searchFor(check) {
  const set = Object.entries(check.urls).filter(([, value]) => isPresent(value) && value !== 0);
  return route("urls", Object.fromEntries(set));
}
