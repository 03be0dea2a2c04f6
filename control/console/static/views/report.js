// What is wrong with the site: every kind of finding, and the URLs of one kind.

import { call } from "../api.js";
import { action, download, filters } from "../controls.js";
import { h, route } from "../dom.js";
import { count, prose, when } from "../format.js";
import { live } from "../live.js";
import { Trail, pager } from "../paging.js";
import { badge, columns, countLink, facts, heading, link, note } from "../parts.js";
import { panel, select, table, urlCount, urlLink } from "../parts.js";

/** A small site is analysed when asked, but not for every refresh of an open page. */
export const RECENT = { max_age_seconds: 60 };
const ANALYSIS_SECONDS = 3600;
const SINCE = { "24h": "New since yesterday", "7d": "New this week", deploy: "New since the last deploy" };

export function report({ since = "24h" }) {
  const cells = {
    Finding: (it) => [link(route("findings", { kind: it.kind }), it.title), h("p", prose(it.advice))],
    Severity: (it) => badge(it.severity),
    URLs: (it) => countLink(it.urls, route("findings", { kind: it.kind })),
    New: (it) => countLink(it.new_urls, route("findings", { kind: it.kind, since })),
  };
  return [
    heading(
      "Site report",
      filters("report", select("Since", SINCE, since)),
      download("Export CSV", "ExportCsv", { findings: {} }),
      analyseNow(),
    ),
    live(async () => {
      const summary = await call("GetSiteReport", { since, ...RECENT });
      return [
        panel("Findings", table(summary.findings, (it) => it.kind, cells, noFindings(summary))),
        summary.analysed_at && panel("What this rests on", basis(summary)),
      ];
    }),
  ];
}

export function findings({ page = "", ...given }) {
  const { kind = "", since = "", cause = "", template = "" } = given;
  const [request, trail] = [{ kind, since, cause, template }, new Trail(page)];
  const cells = {
    URL: (it) => [urlLink(it.url), h("p", [...it.causes, it.detail].filter(Boolean).join("; "))],
    Route: (it) => it.route,
    Since: (it) => when(it.since),
  };
  return [
    heading("Site report", download("Export CSV", "ExportCsv", { findings: request })),
    live(async () => {
      const summary = await call("GetSiteReport", { since, ...RECENT });
      const listed = await call("ListFindings", { ...request, ...trail.request });
      const finding = summary.findings.find((it) => it.kind === kind);
      if (!finding) return note("No URL has this finding now. ", link(route("report"), "See the report"));
      const only = cause || template || (since && (SINCE[since] ?? `New in ${since}`));
      const shown = listed.findings.length;
      return [
        panel(finding.title, h("p", prose(finding.advice)), badge(finding.severity)),
        columns(
          groups("By cause", finding.causes, (name) => ({ kind, cause: name })),
          groups("By template", finding.templates, (name) => ({ kind, template: name })),
        ),
        panel(
          "URLs",
          table(listed.findings, (it) => it.url, cells),
          only && h("a.step", { href: route("findings", { kind }) }, `${only} ×`),
          pager("findings", given, trail.locate(listed, shown, totalOf(finding, request)), shown),
        ),
      ];
    }),
  ];
}

export function noFindings(summary) {
  if (!summary.analysed_at) return "The site has not been analysed yet.";
  return summary.pages ? `No fault was found in ${count(summary.pages, "page")}.` : "No page has been rendered yet.";
}

export function analyseNow() {
  return action("Analyse now", async () => {
    const { pages } = await call("GetSiteReport", { refresh: true }, ANALYSIS_SECONDS);
    return `Analysed ${count(pages, "page")}.`;
  });
}

function totalOf(finding, { since, cause, template }) {
  if (cause) return finding.causes.find((it) => it.name === cause)?.urls;
  if (template) return finding.templates.find((it) => it.name === template)?.urls;
  return since ? finding.new_urls : finding.urls;
}

function groups(title, commonest, parametersOf) {
  const cells = {
    Name: (it) => [it.name, h("p", "such as ", urlLink(it.example))],
    URLs: (it) => countLink(it.urls, route("findings", parametersOf(it.name))),
  };
  return commonest.length > 0 && panel(title, table(commonest, (it) => it.name, cells));
}

function basis(summary) {
  const { unrendered, pages_without_details: partly, unchecked_links: unchecked } = summary;
  return facts({
    Analysed: [`${count(summary.pages, "page")}, `, when(summary.analysed_at)],
    "Last deploy": when(summary.last_deploy_at),
    "Not rendered yet": unrendered > 0 && urlCount(unrendered, { unserved: true }),
    "Partly judged":
      partly > 0 && `${count(partly, "page")}, whose links and errors are not known until the next render.`,
    "Links not checked": unchecked > 0 && [
      `${count(unchecked, "linked URL")} that we have never rendered. `,
      link(route("sitemaps"), "Crawl the site"),
      " to check them.",
    ],
    Orphans: summary.orphans_withheld && "Not judged while pages that may hold the links wait for a render.",
  });
}
