import { Refusal, call, callAll, stream } from "../api.js";
import { action, ask, download, form } from "../controls.js";
import { h, update } from "../dom.js";
import { bytes, count, number, span, tally, when } from "../format.js";
import { live } from "../live.js";
import { badge, facts, heading, input, note, panel, table, urlCount } from "../parts.js";
import { crawlPanel } from "./crawls.js";

// The progress of the latest walk that was started here.
const report = h("div.report");

export function sitemaps() {
  const placeholder = "A sitemap, or a site whose robots.txt names some";
  const add = form(
    ({ url, preview }) => walk("AddSitemap", { url: url.trim(), dry_run: Boolean(preview) }),
    input("Sitemap", { name: "url", placeholder, required: true }, "input.grow"),
    h("button", { name: "preview", value: "yes" }, "Preview"),
    h("button.primary", "Follow"),
  );
  const cells = {
    Sitemap: (it) => [
      h("code", it.url),
      " ",
      it.last_walk?.failed > 0 && badge("failed", `${count(it.last_walk.failed, "file")} failed`),
      it.last_walk?.errors.map((error) => h("p", error)),
    ],
    Read: (it) => when(it.refreshed_at) || "not yet",
    Next: (it) => when(it.next_refresh_at),
    URLs: (it) => urlCount(it.urls, { sitemap: it.url }),
    "": (it) => h("div.row", controls(it)),
  };
  return [
    heading("Sitemaps and crawls", download("Export a sitemap", "ExportSitemap", {})),
    add,
    update(report),
    live(async () => {
      const followed = await callAll("ListSitemaps", (page) => page.sitemaps);
      const { crawls } = await call("ListCrawls");
      return [
        panel("Followed", table(followed, (it) => it.url, cells, "No sitemap is followed.")),
        crawlPanel(crawls),
      ];
    }),
  ];
}

async function walk(method, request) {
  let progress;
  for await (progress of stream(method, request))
    update(report, panel(walkTitle(progress, request), walkFacts(progress)));
  if (progress.failed)
    throw new Refusal(`${count(progress.failed, "file")} could not be read. ${progress.errors[0]}`);
  return !request.dry_run && `It lists ${count(progress.listed, "URL")}, ${number(progress.added)} new.`;
}

function walkTitle(progress, request) {
  if (!progress.done) return "Reading";
  if (progress.failed) return progress.listed ? "Read only in part" : "It could not be read";
  return request.dry_run ? "Preview: nothing was changed" : "Read";
}

function controls({ url, last_walk: last }) {
  const accept = () => {
    const effect = `It has lost half its entries. ${count(last.departures_held, "URL")} will be unlisted.`;
    const confirm = () => walk("RefreshSitemaps", { url, confirm: true });
    return ask("Accept the departures?", "Accept", note(effect), confirm);
  };
  return [
    action("Refresh", () => walk("RefreshSitemaps", { url }), { object: url }),
    last?.departures_held > 0 && action("Accept departures", accept, { object: url }),
    action("Remove", () => remove(url), { object: url, style: "danger" }),
  ];
}

async function remove(url) {
  const preview = await call("RemoveSitemap", { url, preview: true });
  const effect = preview.departed
    ? [
        `No other sitemap lists ${count(preview.departed, "URL")} of it. Their pages are still served. `,
        "Those that no crawler asks for meanwhile are deleted ",
        when(preview.retire_at),
        ".",
      ]
    : "It lists no URL that another sitemap does not.";
  const work = async () => `Unlisted ${count((await call("RemoveSitemap", { url })).departed, "URL")}.`;
  return ask("Stop following it?", "Remove", [h("code", url), note(effect)], work, "danger");
}

function walkFacts(progress) {
  const { cost } = progress;
  const bar = h("progress", {
    max: progress.files_found || 1,
    value: progress.files_read,
    "aria-label": "Progress",
  });
  return facts({
    Files: [
      `${number(progress.files_read)} of ${number(progress.files_found)}`,
      !progress.done && bar,
    ],
    "URLs listed": progress.listed,
    New: progress.added,
    Updated: progress.updated || null,
    "Born too old": progress.born_too_old || null,
    Deferred: progress.deferred || null,
    Departed: progress.departed || null,
    "Departures held": progress.departures_held || null,
    Skipped: tally(progress.skipped),
    Cost:
      cost && `${count(cost.renders, "render")}, ${span(cost.seconds)}, ${bytes(cost.disk_bytes)}`,
    Errors: progress.errors.length > 0 && progress.errors.map((error) => h("p.problem", error)),
  });
}
