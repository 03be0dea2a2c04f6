// The part of the Sitemaps page that finds URLs by following links.

import { Refusal, call, stream } from "../api.js";
import { action, ask, form } from "../controls.js";
import { h } from "../dom.js";
import { count, sentence, tally, when } from "../format.js";
import { badge, input, note, panel, table, urlLink } from "../parts.js";

export function crawlPanel(crawls) {
  const limit = (label, name, min) =>
    input(label, { name, type: "number", min, placeholder: label });
  const start = form(
    crawl,
    input("First page", { name: "url", value: "/", required: true }, "input.grow"),
    limit("Most depth", "depth", 0),
    limit("Most URLs", "pages", 1),
    h("label", h("input", { type: "checkbox", name: "follow" }), "Keep following new links"),
    h("button", "Crawl"),
  );
  const cells = {
    From: (it) => [urlLink(it.url), it.problem && h("p.bad", sentence(it.problem)), h("p", notFollowed(it))],
    State: (it) => badge(stateOf(it)),
    Started: (it) => when(it.started_at),
    Found: (it) => it.found,
    New: (it) => it.added,
    Waiting: (it) => it.waiting,
    Failed: (it) => it.failed,
    "": (it) => h("div.row", action("Remove the crawl", () => remove(it.url), { object: it.url, style: "danger" })),
  };
  return panel("Crawls", [
    note("A crawl renders a page and follows its links, for a site that has no sitemap."),
    start,
    crawls.length > 0 && table(crawls, (it) => it.url, cells),
  ]);
}

async function crawl({ url, depth, pages, follow }) {
  const limits = { max_depth: depth ? Number(depth) : null, max_pages: Number(pages) };
  // The crawl goes on without us, and the table follows it.
  for await (const progress of stream("Crawl", { url: url.trim(), follow: Boolean(follow), ...limits })) {
    if (progress.problem) throw new Refusal(progress.problem);
    return `Crawling from ${progress.url}.`;
  }
}

function remove(url) {
  const effect = note("Pages that only this crawl has reached are no longer kept as listed pages are.");
  const work = async () => `Unlisted ${count((await call("RemoveCrawl", { url })).unlisted, "URL")}.`;
  return ask("Remove this crawl?", "Remove", [h("code", url), effect], work, "danger");
}

function stateOf({ problem, done, follow }) {
  if (problem) return done ? "failed" : "stopped";
  if (!done) return "running";
  return follow ? "following" : "finished";
}

const notFollowed = ({ skipped }) => tally(skipped) && `Links not followed: ${tally(skipped)}.`;
