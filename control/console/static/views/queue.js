import { Refusal, call } from "../api.js";
import { checkTile } from "../checks.js";
import { action, ask } from "../controls.js";
import { h } from "../dom.js";
import { count, number, span, tally, when, words, yesNo } from "../format.js";
import { live } from "../live.js";
import { badge, columns, heading, note, panel, table, tile, tiles, urlCount, urlLink } from "../parts.js";
import { STATES } from "../states.js";

const HOUR_MS = 3_600_000;

export function queue() {
  return [
    heading("Queue"),
    live(async () => {
      const [due, status] = await Promise.all([call("GetQueue"), call("GetStatus")]);
      return [
        tiles(
          tile("Due", urlCount(due.due, { due: true }), outlook(due, status), due.obstacles.length ? "watch" : ""),
          checkTile(due.changed, "Changed, waiting"),
          tile("Patched", urlCount(status.patched, { patched: true }), "Served with their new values until a render."),
          tile(
            "Without a page",
            urlCount(status.unserved, { unserved: true }),
            status.unserved
              ? ["The oldest from ", when(status.oldest_unserved_at), "."]
              : "Every URL has one.",
          ),
          tile(
            "Retiring unrendered",
            urlCount(status.retiring_unrendered, { retiring: true }),
            status.retiring_unrendered
              ? ["The first ", when(status.first_retirement_at), "."]
              : "Nothing is about to be lost.",
          ),
        ),
        panel("Lateness by class", classes(due.classes), h("span.soft", "in the order that they are claimed")),
        columns(
          ledger(status),
          h("div.stack", renderers(status), holds(status.holds), killers(status.renderer_killers)),
        ),
      ];
    }),
  ];
}

function outlook(due, status) {
  if (due.obstacles.length) return `It will not drain. ${due.obstacles.join(" ")}`;
  if (!due.due) return status.paused ? "Rendering is paused." : "Nothing waits for a renderer.";
  return `${span(due.backlog_seconds)} at ${Number(due.rate_per_second.toPrecision(3))} a second.`;
}

function classes(due) {
  const search = (it) => ({
    due: true,
    route: it.route,
    state: it.held && ["active", "retrying"].includes(it.kind) ? "held" : it.kind.replace("active", "due"),
    listed: `${it.listed}`,
    changed: it.changed,
  });
  return table(
    due,
    (it) => [it.route, it.kind, it.listed, it.changed, it.cadence_seconds],
    {
      Route: (it) => [it.route, " ", it.changed && badge("changed"), " ", it.held && badge("held")],
      Kind: (it) => it.kind,
      "In a sitemap": (it) => yesNo(it.listed),
      Every: (it) => span(it.cadence_seconds),
      "Late by": (it) => span(it.late_seconds),
      Priority: (it) => it.priority.toFixed(2),
      Due: (it) => urlCount(it.due, search(it)),
    },
    "Nothing is due.",
  );
}

function ledger(status) {
  const { states } = status;
  const heldBack = states.born_too_old + states.aged_out + states.deferred;
  const cost = note(`${count(heldBack, "URL")} that an age gate or a cap held back will be rendered.`);
  // The limit keeps it to what was agreed to, however many more are held back meanwhile.
  const file = async () => `Filed ${count((await call("Backfill", { limit: heldBack })).filed, "URL")}.`;
  const retired = Object.values(status.retired).reduce((sum, urls) => sum + urls, 0);
  const rows = [
    ...Object.entries(STATES).map(([state, meaning]) => [state, [words(state), h("span.aside", meaning)], states[state]]),
    ["", h("b", "total"), status.total],
    ["retired", ["retired", h("span.aside", tally(status.retired))], retired],
  ];
  return panel(
    "URLs by state",
    table(rows, ([state]) => state, {
      State: ([, label]) => label,
      URLs: ([state, , urls]) => urlCount(urls, { state }),
    }),
    heldBack > 0 && action("Backfill", () => ask("Backfill?", "Backfill", cost, file)),
  );
}

function renderers(status) {
  const resume = () => call("Resume", { expect_paused: true }).then(() => "Rendering has resumed.");
  const pause = () =>
    call("Pause", { expect_running: true }).then(() => "Rendering is paused. Pages are still served.");
  const cells = { Name: (it) => it.name, Slots: (it) => it.slots, Jobs: (it) => it.jobs };
  return panel(
    "Renderers",
    table(status.renderers, (it) => it.name, cells, "None is connected."),
    status.paused ? action("Resume", resume, { style: "primary" }) : action("Pause", pause),
  );
}

function holds(held) {
  const cells = {
    "Route or site": (hold) => [hold.route, " ", isSite(hold) && badge("held", "outage"), h("p", hold.reason)],
    Since: (hold) => when(hold.since),
    "Good trials": (hold) => hold.good_trials,
    "": (hold) =>
      h(
        "div.row",
        action("Release", () => release(hold), { object: hold.route }),
        !isSite(hold) && action("Roll back", () => rollBack(hold), { object: hold.route }),
      ),
  };
  return panel("Holds", [
    held.length > 0 && note("Stored pages are kept and served until new renders are good again."),
    table(held, (hold) => hold.route, cells, "No route is held, and no site is having an outage."),
  ]);
}

const isSite = (hold) => hold.route.endsWith("/");

async function release({ route, since }) {
  await call("ReleaseRoute", { route, expected_since: since });
  return `Released ${route}.`;
}

async function rollBack(hold) {
  const request = { route: hold.route, since: new Date(Date.parse(hold.since) - HOUR_MS) };
  const changed = `changed after ${request.since.toLocaleString()}, an hour before the hold`;
  const preview = await call("Rollback", { ...request, preview: true });
  if (!preview.pages) throw new Refusal(`no page that ${changed}, has an older snapshot`);
  const caveats = (effect) =>
    (effect.unserved ? ` Not served, as known to be wrong or invalidated: ${number(effect.unserved)}.` : "") +
    (effect.skipped ? ` With no snapshot from before then: ${number(effect.skipped)}.` : "");
  const effect = note(
    `This puts back the previous snapshots of ${count(preview.pages, "page")} that ${changed}.`,
    caveats(preview),
  );
  return ask(`Roll back ${hold.route}?`, "Roll back", effect, async () => {
    const done = await call("Rollback", request);
    return `Put back ${count(done.pages, "snapshot")}.${caveats(done)}`;
  });
}

function killers(keys) {
  return keys.length > 0 && panel("Keep killing renderers", table(keys, String, { URL: urlLink }));
}
