import { Refusal, call } from "../api.js";
import { difference, source } from "../diff.js";
import { h, route } from "../dom.js";
import { bytes, count, sentence, span, when, yesNo } from "../format.js";
import { action, ask, form, live } from "../live.js";
import { badge, columns, facts, heading, note, panel, table } from "../parts.js";

const SET_ASIDE = ["born_too_old", "aged_out", "deferred", "retired", "suppressed", "redirected"];
const NO_NEW_ANSWER = ["failed", "auth_failed", "held"];

export function inspector({ url = "/", crawler = "googlebot", device = "" }) {
  const lookUp = form(
    (fields) => void (location.hash = route("url", fields)),
    h("input.grow", { name: "url", value: url, "aria-label": "URL", required: true }),
    h("input", { name: "crawler", value: crawler, "aria-label": "Crawler", size: 16 }),
    h("button", "Inspect"),
  );
  return [
    heading("URL inspector"),
    lookUp,
    live(
      async () => {
        const [known, history] = await Promise.all([
          call("Explain", { url, crawler }),
          call("GetUrlHistory", { url }),
        ]);
        const page = known.pages.find((it) => it.device === device) ?? known.pages[0];
        const snapshot = page && (await call("GetSnapshot", { url, device: page.device }));
        const others = known.pages
          .filter((it) => it !== page)
          .map((it) =>
            h(
              "a",
              { href: route("url", { url, crawler, device: it.device }) },
              `Show ${it.device}`,
            ),
          );
        return [
          panel(
            `What ${known.crawler} would get now`,
            table(known.prospects, {
              Device: (it) => it.device,
              Decision: (it) => [badge(it.decision), " ", h("code", it.reason)],
              Why: (it) => sentence(it.detail),
            }),
            known.state !== "bypassed" && actions(known),
          ),
          columns(
            panel("Schedule", schedule(known)),
            panel(
              page ? `Snapshot for ${page.device}` : "Snapshot",
              page ? pageFacts(page) : note("There is none."),
              others,
            ),
            panel(
              "History",
              table(
                history.events,
                {
                  When: (it) => when(it.at),
                  Event: (it) => badge(it.event),
                  Reason: (it) => it.reason,
                },
                "Nothing has happened to it.",
              ),
            ),
            panel("What the probe watches", watching(known.watching)),
          ),
          snapshot?.previous_html &&
            panel(
              "Changes since the previous snapshot",
              difference(snapshot.previous_html, snapshot.html),
            ),
          snapshot && panel("Stored HTML", source(snapshot.html)),
        ];
      },
      { repeats: false },
    ),
  ];
}

function actions(known) {
  const request = { url: known.key };
  const confirmed = (verb, effect, work) => async () =>
    (await ask(`${verb} this URL?`, verb, [h("code", known.key), note(effect)])) && work();
  const file = () => call("Revalidate", request).then(() => "It is filed for rendering.");
  return [
    action(
      "Render now",
      async () => {
        const { outcome, reason } = await call("RenderNow", request);
        const report = `Outcome: ${outcome}${reason && ` (${reason})`}.`;
        if (NO_NEW_ANSWER.includes(outcome)) throw new Refusal(report);
        return report;
      },
      "primary",
    ),
    action(SET_ASIDE.includes(known.state) ? "Re-admit" : "Revalidate", file),
    known.pages.some((page) => page.has_previous) &&
      action(
        "Roll back",
        confirmed(
          "Roll back",
          "Its previous snapshots are put back. A page that is known to be wrong stays wrong.",
          async () => `Put back ${count((await call("Rollback", request)).pages, "snapshot")}.`,
        ),
      ),
    action(
      "Purge",
      confirmed(
        "Purge",
        "Its pages and any remembered 404 are deleted, and it is filed for rendering.",
        async () => `Deleted ${count((await call("Purge", request)).pages, "page")}.`,
      ),
      "danger",
    ),
  ];
}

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
    Route: known.route,
    "In a sitemap": known.first_seen_at && yesNo(known.listed),
    "Last modified": when(known.lastmod),
    Due: when(known.due_at),
    "Rendered every": known.cadence_seconds > 0 && span(known.cadence_seconds),
    Strikes: known.strikes > 0 && known.strikes,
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
      page.freshness === "fresh" && ["ends ", when(page.fresh_until)],
    ],
    Rendered: when(page.rendered_at),
    "Content changed": when(page.modified_at),
    Size: `${bytes(page.size)}, ${count(page.facts.words, "word")}`,
    Title: page.facts.title,
    Canonical: page.facts.canonical,
    Robots: page.facts.robots,
    Offers: page.facts.offers
      .map((it) => `${it.price} ${it.currency} ${it.availability}`.trim())
      .join("; "),
  });
}

function watching(watched) {
  if (!watched?.requests.length)
    return note(
      watched?.rule ? `The rule ${watched.rule}, which has no baseline yet.` : "Nothing.",
    );
  return [
    facts({
      By: watched.rule ? `the rule ${watched.rule}` : "what its render asked for",
      "Last agreed": when(watched.probed_at),
      Mismatch: watched.mismatch,
    }),
    table(watched.requests, {
      Request: (it) => [h("code", `${it.method} ${it.url}`), " ", it.shared && badge("shared")],
      Status: (it) => it.status,
      Fields: (it) => it.fields,
      Noise: (it) => it.noise_fields,
    }),
  ];
}
