// The first page: are crawlers getting complete, current pages, and if not, what comes first?

import { call } from "../api.js";
import { chart, shares, total } from "../chart.js";
import { checkList, needsAttention } from "../checks.js";
import { filters } from "../controls.js";
import { h, route } from "../dom.js";
import { count, number, percent, prose } from "../format.js";
import { live } from "../live.js";
import { badge, columns, countLink, heading, link, note, panel, periodChoice, table } from "../parts.js";
import { coverageShares } from "./coverage.js";
import { RECENT, noFindings } from "./report.js";
import { ANSWERS } from "./traffic.js";

const FIRST_STEPS = 3;
const TOP_FINDINGS = 4;

export function overview({ period = "3600" }) {
  return [
    heading("Overview", filters("overview", periodChoice(period))),
    live(async () => {
      const [health, status, traffic, report] = await Promise.all([
        call("GetHealth"),
        call("GetStatus"),
        call("GetTraffic", { window_seconds: Number(period) }),
        call("GetSiteReport", RECENT),
      ]);
      return [
        columns(
          answers(traffic.series.answers, period),
          coverage(status),
          firstSteps(health.checks, status),
          topFindings(report),
          chart(traffic, traffic.series.answers, { names: ANSWERS }),
          chart(traffic, traffic.series.check_age),
        ),
      ];
    }),
  ];
}

const lead = (figure, ...rest) => h("div.lead", h("strong", figure), rest);

function answers(series, period) {
  const amounts = Object.keys(ANSWERS).map((kind) => [kind, total(series, kind)]);
  const [all, good] = [total(series), total(series, "checked") + total(series, "patched")];
  const meaning = all
    ? `Of ${count(all, "answer")} to crawlers, this share were whole pages, just checked against your site.`
    : "No crawler has been given a page in this period.";
  return panel(
    "Complete and current",
    lead(percent(good, all), note(meaning), all > 0 && shares(amounts, null, ANSWERS)),
    link(route("traffic", { period }), "Traffic"),
  );
}

function coverage({ coverage: counts, total: urls }) {
  const meaning = urls
    ? `Of ${count(urls, "known URL")}, this share can be checked for changes without being rendered.`
    : "No URL is known yet.";
  return panel(
    "Watched for changes",
    lead(percent(counts.full, urls), note(meaning), urls > 0 && coverageShares(counts)),
    link(route("probe"), "Probe"),
  );
}

function firstSteps(checks, status) {
  const worst = checks.filter(needsAttention).sort((a, b) => urgency(b) - urgency(a));
  const calm = status.total
    ? "No health check needs your attention."
    : ["No page is known yet. ", link(route("sitemaps"), "Add your sitemap"), " to get started."];
  const more = worst.length - FIRST_STEPS;
  return panel(
    "What to do first",
    worst.length ? checkList(worst.slice(0, FIRST_STEPS)) : note(calm),
    link(route("health"), more > 0 ? `${number(more)} more` : "All checks"),
  );
}

// A cause comes before the checks that are only its symptoms.
const PRECEDENCE = { store: 1, renderers: 1, holds: 1, disk: 1, current_share: -3 };
const urgency = (check) => 2 * (check.level === "bad") + (PRECEDENCE[check.name] ?? 0);

function topFindings(report) {
  const cells = {
    Finding: (it) => [link(route("findings", { kind: it.kind }), it.title), " ", badge(it.severity), h("p", prose(it.advice))],
    URLs: (it) => countLink(it.urls, route("findings", { kind: it.kind })),
  };
  const more = report.findings.length - TOP_FINDINGS;
  return panel(
    "What is wrong with the site",
    table(report.findings.slice(0, TOP_FINDINGS), (it) => it.kind, cells, noFindings(report)),
    link(route("report"), more > 0 ? `${number(more)} more` : "Site report"),
  );
}
