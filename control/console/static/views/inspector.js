import { Refusal, call } from "../api.js";
import { action, ask, filters } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count, sentence, span, when, yesNo } from "../format.js";
import { live } from "../live.js";
import { badge, columns, facts, heading, input, note, panel, table, tabs } from "../parts.js";
import { snapshotView } from "../snapshot.js";
import { inputs } from "./coverage.js";
import { LAST_FETCH } from "./crawlers.js";

const SET_ASIDE = ["born_too_old", "aged_out", "deferred", "retired", "suppressed", "redirected"];
const NO_NEW_ANSWER = ["failed", "auth_failed", "held"];
const FETCH = { Crawler: (it) => it.crawler, ...LAST_FETCH };
const SERVED = ["fresh", "stale"];

export function inspector(given) {
  const { url = "/", crawler = "googlebot" } = given;
  const lookUp = filters(
    "url",
    input("URL", { value: url, required: true }, "input.grow"),
    input("Crawler", { value: crawler, size: 16 }),
    h("button", "Inspect"),
  );
  return [
    heading("URL"),
    lookUp,
    live(async () => {
      const [known, history] = await Promise.all([
        call("Explain", { url, crawler }),
        call("GetUrlHistory", { url }),
      ]);
      const page = known.pages.find((it) => it.device === given.device) ?? known.pages[0];
      const devices = Object.fromEntries(known.pages.map((it) => [it.device, it.device]));
      return [
        panel(`What ${known.crawler} would get now`, prospects(known), known.state !== "bypassed" && actions(known)),
        columns(
          panel("Schedule", schedule(known)),
          panel("Snapshot", page ? pageFacts(page) : note("There is none."), tabs("url", given, "device", devices, page?.device)),
        ),
        page && storedPage(known.key, page, given),
        panel("What the probe watches", inputs(known)),
        columns(
          panel("History", events(history.events)),
          panel("Crawlers", table(known.fetches, (it) => it.crawler, FETCH, "No tracked crawler has asked for it.")),
        ),
      ];
    }),
  ];
}

function prospects(known) {
  return table(known.prospects, (it) => it.device, {
    Device: (it) => it.device,
    Decision: (it) => [badge(it.decision), " ", h("code", it.reason)],
    Why: (it) => sentence(it.detail),
  });
}

function events(history) {
  const cells = { Event: (it) => badge(it.event), When: (it) => when(it.at), Reason: (it) => it.reason };
  return table(history, (it) => [it.at, it.event], cells, "Nothing has happened to it.");
}

function storedPage(key, page, given) {
  const views = { ...(page.has_previous && { changes: "What changed" }), html: "HTML", picture: "Picture" };
  const view = Object.hasOwn(views, given.show) ? given.show : Object.keys(views)[0];
  return panel("Stored page", snapshotView(key, page, view), tabs("url", given, "show", views, view));
}

function actions(known) {
  const url = known.key;
  const file = () => call("Revalidate", { url }).then(() => "It is filed for rendering.");
  return [
    action("Render now", () => render(url), { style: "primary", object: url }),
    action(SET_ASIDE.includes(known.state) ? "Re-admit" : "Revalidate", file, { object: url }),
    known.pages.some((page) => page.has_previous) && action("Roll back", () => rollBack(url), { object: url }),
    action("Purge", () => purge(url), { style: "danger", object: url }),
  ];
}

async function render(url) {
  const { outcome, reason } = await call("RenderNow", { url });
  const report = `Its outcome is ${outcome}${reason && ` (${reason})`}.`;
  if (NO_NEW_ANSWER.includes(outcome)) throw new Refusal(report);
  return report;
}

function purge(url) {
  const effect = note("Its pages and any remembered 404 are deleted, and it is filed for rendering.");
  const work = async () => `Deleted ${count((await call("Purge", { url })).pages, "page")}.`;
  return ask("Purge this URL?", "Purge", [h("code", url), effect], work, "danger");
}

async function rollBack(url) {
  const preview = await call("Rollback", { url, preview: true });
  if (!preview.pages) throw new Refusal("it no longer has a previous snapshot");
  const restored = table(preview.restored, (page) => page.device, {
    "What comes back": (page) => [page.facts.title || "No title", h("p", offers(page))],
    Device: (page) => page.device,
    Rendered: (page) => when(page.rendered_at),
    Served: (page) => (SERVED.includes(page.freshness) ? "yes" : badge("bad", "no")),
  });
  const warning =
    preview.unserved > 0 &&
    h("p.problem", "What comes back is known to be wrong, or is invalidated. Crawlers will get no stored page until the next render.");
  const work = async () => {
    const done = await call("Rollback", { url, expected_version: preview.version });
    const served = done.unserved ? `, but crawlers are not served ${done.unserved} of them` : "";
    return `Put back ${count(done.pages, "snapshot")}${served}.`;
  };
  return ask("Roll back this URL?", "Roll back", [h("code", url), restored, warning], work, warning ? "danger" : "primary");
}

const offers = (page) =>
  page.facts.offers.map((it) => `${it.price} ${it.currency} ${it.availability}`.trim()).join("; ");

function schedule(known) {
  const declared = (it) =>
    h(
      "div",
      `${it.device}: ${[it.status, ...it.headers.map(({ name, value }) => `${name}: ${value}`)].join("; ")}`,
    );
  return facts({
    Key: known.key,
    State: [badge(known.state), " ", known.reason],
    Changed: known.changed && [
      badge("changed"),
      " ",
      when(known.changed_at),
      known.pages.some((page) => page.freshness === "changed")
        ? ", so its pages are not served"
        : ", and waits for a render",
    ],
    Patched: known.patched_at && [badge("patched"), " ", when(known.patched_at)],
    Route: known.route,
    "In a sitemap": known.first_seen_at && yesNo(known.listed),
    "Last modified": when(known.lastmod),
    Due: when(known.due_at),
    "Rendered every": known.cadence_seconds > 0 && span(known.cadence_seconds),
    "Failures in a row": known.strikes > 0 && known.strikes,
    "Last crawled": known.last_visit_at && [when(known.last_visit_at), " (noted hourly)"],
    Retires: when(known.retires_at),
    "Its script declares": known.verdicts.length > 0 && known.verdicts.map(declared),
  });
}

function pageFacts(page) {
  return facts({
    Freshness: [
      badge(page.freshness),
      " ",
      page.patched && [badge("patched"), " "],
      page.freshness === "fresh" && ["ends ", when(page.fresh_until)],
    ],
    Rendered: when(page.rendered_at),
    "Content changed": when(page.modified_at),
    Size: `${bytes(page.size)}, ${count(page.facts.words, "word")}`,
    Title: page.facts.title,
    Canonical: page.facts.canonical,
    Robots: page.facts.robots,
    Offers: offers(page),
  });
}
