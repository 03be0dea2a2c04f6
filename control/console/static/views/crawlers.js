// What each crawler has asked for, and which of the listed pages it has seen.

import { call } from "../api.js";
import { download, filters } from "../controls.js";
import { h, route } from "../dom.js";
import { count, percent, when } from "../format.js";
import { live } from "../live.js";
import { Trail, pager } from "../paging.js";
import { countLink, heading, input, note, panel, select, table, urlLink } from "../parts.js";
import { RECENT, analyseNow } from "./report.js";

const SIGHTINGS = {
  "": "Every listed page",
  fetched: "Fetched in 30 days",
  never_fetched: "Never fetched",
  changed_since: "Changed since its fetch",
};
const GOT = {
  page: "a stored page",
  rendered: "a page rendered for it",
  origin: "the origin's page",
  redirect: "a redirect",
  dead: "not found",
  error: "an error",
};

/** The cells that say when a crawler last asked for a URL, and what it got. */
export const LAST_FETCH = {
  "Last asked": (it) => when(it.fetched_at) || "never",
  Got: (it) => it.fetched_at && `${GOT[it.got] ?? it.got} (${it.status})`,
};

export function crawlers() {
  return [
    heading("Crawlers", analyseNow()),
    live(async () => {
      const seen = await call("ListCrawlers", RECENT);
      const since = seen.recorded_since && h("span.soft", "recorded since ", when(seen.recorded_since));
      const counted = seen.analysed_at && h("span.soft", `of ${count(seen.listed, "listed page")}, counted `, when(seen.analysed_at));
      return [
        panel("Pages that each has seen", coverage(seen), counted),
        panel("Requests in the last 30 days", requests(seen.crawlers), since),
      ];
    }),
  ];
}

export function fetches({ page = "", crawler = "googlebot", only = "" }) {
  const [given, trail] = [{ crawler, only }, new Trail(page)];
  const cells = {
    URL: (it) => urlLink(it.url),
    ...LAST_FETCH,
    "Content changed": (it) => when(it.content_changed_at),
  };
  const request = { ...given, ...trail.request };
  return [
    heading("Crawlers", download("Export CSV", "ExportCsv", { fetches: given })),
    filters(
      "fetches",
      input("Crawler", { value: crawler, required: true }),
      select("Pages", SIGHTINGS, only, "only"),
      h("button", "Show"),
    ),
    live(async (isWanted) => {
      const seen = await call("ListCrawlers", RECENT);
      let listed = await call("ListFetches", request);
      // One call looks through only so many URLs. Later refreshes begin where this finds some.
      while (!listed.fetches.length && listed.next_page_token && isWanted()) {
        request.page_token = listed.next_page_token;
        listed = await call("ListFetches", request);
      }
      const counts = seen.crawlers.find((it) => it.name === crawler.toLowerCase())?.coverage;
      const shown = listed.fetches.length;
      return panel(
        "Pages",
        table(listed.fetches, (it) => it.url, cells),
        pager("fetches", given, trail.locate(listed, shown, only ? counts?.[only] : seen.listed), shown),
      );
    }),
  ];
}

function coverage({ crawlers: all, listed, analysed_at: analysedAt }) {
  if (!analysedAt) return note("The site has not been analysed yet.");
  const pages = (only) => (it) => countLink(it.coverage[only], route("fetches", { crawler: it.name, only }));
  const cells = {
    Crawler: (it) => it.name,
    "Share fetched": (it) => [
      h("progress.inline", { max: listed || 1, value: it.coverage.fetched, "aria-hidden": "true" }),
      percent(it.coverage.fetched, listed),
    ],
    ...Object.fromEntries(Object.entries(SIGHTINGS).slice(1).map(([only, name]) => [name, pages(only)])),
  };
  return table(all.filter((it) => it.coverage), (it) => it.name, cells, "No crawler is tracked.");
}

function requests(all) {
  const cells = {
    Crawler: (it) => it.name,
    Requests: (it) => it.requests,
    "Stored page": (it) => it.hits,
    "No stored page": (it) => it.misses,
    Redirects: (it) => it.redirects,
    "Not found": (it) => it.dead,
    Errors: (it) => it.errors,
    "Duplicate or noindex": (it) => it.junk,
  };
  return table(all.filter((it) => it.requests), (it) => it.name, cells, "No crawler has asked for a page.");
}
