// The first page: are crawlers getting complete, current pages, and if not, what comes first?

import { call } from "../api.js";
import { chart, shares, total } from "../chart.js";
import { checkList, needsAttention } from "../checks.js";
import { filters } from "../controls.js";
import { h, route } from "../dom.js";
import { count, number, percent } from "../format.js";
import { live } from "../live.js";
import { columns, heading, link, note, panel, periodChoice, urlCount } from "../parts.js";

const FIRST_STEPS = 3;

export function overview({ period = "3600" }) {
  return [
    heading("Overview", filters("overview", periodChoice(period))),
    live(async () => {
      const [health, status, traffic] = await Promise.all([
        call("GetHealth"),
        call("GetStatus"),
        call("GetTraffic", { window_seconds: Number(period) }),
      ]);
      const { decisions } = traffic.series;
      const [hits, misses] = ["hit", "miss"].map((label) => total(decisions, label));
      return [
        columns(
          panel(
            "Crawlers that got a stored page",
            h("div.lead", h("strong", percent(hits, hits + misses)), note(`Of ${count(hits + misses, "request")} for pages.`)),
          ),
          firstSteps(health.checks, status),
          chart(traffic, decisions, { title: "Crawler requests" }),
          pages(status),
        ),
      ];
    }),
  ];
}

function firstSteps(checks, status) {
  const worst = checks
    .filter(needsAttention)
    .sort((a, b) => (b.level === "bad") - (a.level === "bad"));
  const calm = status.total
    ? "Nothing needs doing."
    : ["No page is known yet. ", link(route("sitemaps"), "Add your sitemap"), " to get started."];
  const more = worst.length - FIRST_STEPS;
  return panel(
    "What to do first",
    worst.length ? checkList(worst.slice(0, FIRST_STEPS)) : note(calm),
    link(route("health"), more > 0 ? `${number(more)} more` : "All checks"),
  );
}

function pages(status) {
  const states = Object.entries(status.states).sort(([, a], [, b]) => b - a);
  return panel(
    "Known URLs",
    h("div.stack", shares(states, (state) => route("urls", { state }))),
    urlCount(status.total),
  );
}
