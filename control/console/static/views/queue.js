import { call } from "../api.js";
import { h, route } from "../dom.js";
import { count, span, when, words, yesNo } from "../format.js";
import { action, ask, live } from "../live.js";
import {
  badge,
  checkTile,
  columns,
  heading,
  note,
  panel,
  table,
  tile,
  tiles,
  urlLink,
} from "../parts.js";

export function queue() {
  return [
    heading("Queue"),
    live(async () => {
      const [due, status] = await Promise.all([call("GetQueue"), call("GetStatus")]);
      const rate = `${span(due.backlog_seconds)} at ${Number(due.rate_per_second.toPrecision(3))} a second.`;
      return [
        tiles(
          checkTile(due.changed, "Changed, waiting"),
          tile(
            "Due",
            due.due,
            status.paused ? "Rendering is paused." : due.due ? rate : "Nothing waits for a renderer.",
            status.paused ? "watch" : "",
          ),
          tile(
            "Without a page",
            status.unserved,
            status.unserved
              ? ["The oldest from ", when(status.oldest_unserved_at), "."]
              : "Every URL has one.",
          ),
          tile(
            "Retiring unrendered",
            status.retiring_unrendered,
            status.retiring_unrendered
              ? ["The first ", when(status.first_retirement_at), "."]
              : "Nothing is about to be lost.",
          ),
        ),
        panel(
          "Lateness by class",
          classes(due.classes),
          h("span.soft", "in the order that they are claimed"),
        ),
        columns(
          ledger(status),
          h("div.stack", renderers(status), holds(status.holds), killers(status.renderer_killers)),
        ),
      ];
    }),
  ];
}

function classes(due) {
  return table(
    due,
    {
      Route: (it) => [it.route, " ", it.changed && badge("changed"), " ", it.held && badge("held")],
      Kind: (it) => it.kind,
      "In a sitemap": (it) => yesNo(it.listed),
      Every: (it) => span(it.cadence_seconds),
      "Late by": (it) => span(it.late_seconds),
      Priority: (it) => it.priority.toFixed(2),
      Due: (it) => it.due,
    },
    "Nothing is due.",
  );
}

function ledger(status) {
  const { states } = status;
  const heldBack = states.born_too_old + states.aged_out + states.deferred;
  const backfill = action("Backfill", async () => {
    const cost = note(
      `${count(heldBack, "URL")} that an age gate or a cap held back will be rendered.`,
    );
    if (await ask("Backfill?", "Backfill", cost))
      return `Filed ${count((await call("Backfill")).filed, "URL")}.`;
  });
  const rows = [
    ...Object.entries(states)
      .sort(([, a], [, b]) => b - a)
      .map(([state, urls]) => [h("a", { href: route("urls", { state }) }, words(state)), urls]),
    [h("b", "total"), status.total],
    ...Object.entries(status.retired).map(([reason, urls]) => [
      h("span.soft", `retired: ${words(reason)}`),
      urls,
    ]),
  ];
  return panel(
    "Ledger",
    table(rows, { State: ([name]) => name, URLs: ([, urls]) => urls }),
    heldBack > 0 && backfill,
  );
}

function renderers(status) {
  const toggle = status.paused
    ? action("Resume", () => call("Resume").then(() => "Rendering has resumed."), "primary")
    : action("Pause", () =>
        call("Pause").then(() => "Rendering is paused. Pages are still served."),
      );
  const cells = { Name: (it) => it.name, Slots: (it) => it.slots, Jobs: (it) => it.jobs };
  return panel("Renderers", table(status.renderers, cells, "None is connected."), toggle);
}

function holds(held) {
  const release = (name) => call("ReleaseRoute", { route: name }).then(() => `Released ${name}.`);
  const rollBack = async (hold) => {
    const since = new Date(Date.parse(hold.since) - 3_600_000);
    const effect = note(
      `Pages whose content changed after ${since.toLocaleString()}, an hour before the hold, get their previous snapshots back.`,
    );
    if (!(await ask(`Roll back ${hold.route}?`, "Roll back", effect))) return "";
    return `Put back ${count((await call("Rollback", { route: hold.route, since })).pages, "snapshot")}.`;
  };
  return panel(
    "Held routes",
    table(
      held,
      {
        Route: (hold) => [hold.route, h("p", hold.reason)],
        Since: (hold) => when(hold.since),
        "Good trials": (hold) => hold.good_trials,
        "": (hold) =>
          h(
            "div.row",
            action("Release", () => release(hold.route)),
            action("Roll back", () => rollBack(hold)),
          ),
      },
      "The guard holds no route.",
    ),
  );
}

function killers(keys) {
  return keys.length > 0 && panel("Keep killing renderers", table(keys, { URL: urlLink }));
}
