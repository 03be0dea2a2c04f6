// How far the probe can tell that pages have changed: for the whole site, and for one URL.

import { shares } from "../chart.js";
import { h, route } from "../dom.js";
import { prose, sentence, when } from "../format.js";
import { badge, facts, link, table } from "../parts.js";

export const COVERAGE = { full: "can be checked", by_render: "needs a render", none: "not watched" };
const TREATMENTS = { repeated: "checked", by_render: "needs a render", left_out: "left out" };

export const coverageShares = (counts) =>
  shares(
    Object.keys(COVERAGE).map((name) => [name, counts[name]]),
    (coverage) => route("urls", { coverage }),
    COVERAGE,
  );

/** A URL's coverage, and each request that its page was made from. */
export function inputs({ coverage, template, checked_at: checkedAt, watching, patching }) {
  const gap = watching?.gap;
  const summary = facts({
    Coverage: [
      badge(coverage || "none", COVERAGE[coverage || "none"]),
      gap && [" ", sentence(gap.description), " ", prose(gap.advice)],
    ],
    Rule: watching?.rule,
    Template: template && link(route("urls", { template }), template),
    "Last checked": when(checkedAt),
    Patching: patching && sentence(patching),
    Mismatch: watching?.mismatch,
  });
  const cells = {
    Request: (it) => [h("code", `${it.method} ${it.url}`), " ", it.shared && badge("shared"), fields(it)],
    Treatment: (it) => [badge(it.treatment, TREATMENTS[it.treatment]), h("p", it.reason)],
    Status: (it) => it.status,
    "Fields watched": (it) => h("span.count", `${it.fields - it.noise_fields} of ${it.fields}`),
  };
  return [summary, watching?.requests.length > 0 && table(watching.requests, (it) => [it.method, it.url], cells)];
}

function fields({ watched, unwatched, carries }) {
  const lists = { Watched: watched, "Not watched": unwatched, "Sends values from": carries };
  return Object.entries(lists).map(([name, names]) => names.length > 0 && h("p", `${name}: ${names.join(", ")}`));
}
