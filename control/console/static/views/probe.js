import { call, stream } from "../api.js";
import { checkTile } from "../checks.js";
import { action } from "../controls.js";
import { h } from "../dom.js";
import { count, number, span, when, words } from "../format.js";
import { live } from "../live.js";
import {
  badge,
  columns,
  facts,
  heading,
  note,
  panel,
  table,
  tile,
  tiles,
  urlLink,
} from "../parts.js";

export function probe() {
  const buttons = [
    action("Sample the canary", () =>
      call("RunCanary").then(() => "The canary has taken its sample."),
    ),
    action("Cancel the pass", () =>
      call("CancelProbe").then((pass) => `Pass ${pass.id} is ${pass.state}.`),
    ),
    action("Dry run", () => start({ dry_run: true })),
    action("Run a pass", () => start({}), { style: "primary" }),
  ];
  return [
    heading("Probe", buttons),
    live(async () => {
      const [status, health] = await Promise.all([call("GetProbeStatus"), call("GetHealth")]);
      const check = (name) => checkTile(health.checks.find((it) => it.name === name));
      const latest = status.running ?? status.passes[0];
      return [
        tiles(
          latest
            ? tile(
                "Acted on",
                latest.dry_run ? 0 : latest.triggered,
                `Of ${number(latest.probed)} probed in pass ${latest.id}${latest.dry_run ? ", a dry run" : ""}.`,
              )
            : tile("Acted on", "no data", "No probe pass has run yet."),
          check("probe_action_errors"),
          tile(
            "Actions in flight",
            status.running?.actions_in_flight ?? 0,
            latest && `At most ${latest.most_actions_in_flight} at once in pass ${latest.id}.`,
          ),
          check("probe_slot_wait"),
          check("probe_coverage"),
        ),
        columns(
          panel(
            status.running ? "Running pass" : "Last pass",
            latest ? details(latest) : note("None yet."),
          ),
          plan(status),
        ),
        latest?.examples.length > 0 &&
          panel(
            `Examples from pass ${latest.id}`,
            table(latest.examples, (it) => it.key, {
              URL: (it) => urlLink(it.key),
              Outcome: (it) => badge(it.outcome),
              Reason: (it) => it.reason,
            }),
          ),
        panel("Past passes", passes(status.passes)),
        panel("Canary", canary(status.canary)),
      ];
    }),
  ];
}

async function start(request) {
  // The pass goes on without us, and the view follows it.
  for await (const pass of stream("RunProbe", request)) return `Pass ${pass.id} is ${pass.state}.`;
}

function kind(pass) {
  return [
    `by ${pass.started_by}`,
    pass.scope !== "all" && pass.scope,
    pass.dry_run && "dry run",
    pass.reseed && "reseed",
  ]
    .filter(Boolean)
    .join(", ");
}

function resumption(pass) {
  const times = pass.resumes > 1 ? `, the last of ${pass.resumes} times` : "";
  return (
    pass.resumes > 0 && [
      `from row ${number(pass.resumed_from_cursor)}, `,
      when(pass.resumed_at),
      times,
    ]
  );
}

function details(pass) {
  const outcomes = {
    changed: pass.triggered,
    "of them soft": pass.soft,
    unchanged: pass.unchanged,
    unwatched: pass.unwatched,
    seeded: pass.seeded,
    mismatched: pass.mismatched,
    healed: pass.healed,
    postponed: pass.postponed,
    failed: pass.errors,
  };
  const progress = h("progress", {
    max: pass.last_row || 1,
    value: pass.cursor,
    "aria-label": "Progress",
  });
  return facts({
    Pass: [`${pass.id}, ${kind(pass)} `, badge(pass.state)],
    Started: when(pass.started_at),
    Resumed: resumption(pass),
    Finished: when(pass.finished_at),
    Cursor: !pass.finished_at && [
      `row ${number(pass.cursor)} of ${number(pass.last_row)}`,
      progress,
    ],
    Heartbeat: !pass.finished_at && when(pass.heartbeat_at),
    Probed: `${count(pass.probed, "URL")}, in ${count(pass.requests, "request")}`,
    Outcomes: Object.entries(outcomes)
      .filter(([, urls]) => urls)
      .map(([name, urls]) => `${number(urls)} ${name}`)
      .join(", "),
  });
}

function plan(status) {
  const slowed = status.current_rate_per_second < status.rate_per_second;
  return panel(
    "Plan",
    facts({
      Mode: status.enabled ? status.mode : "off",
      "Next pass": when(status.next_pass_at),
      Watched: count(status.watched, "URL"),
      Rate: `${status.rate_per_second} a second${slowed ? `, slowed to ${status.current_rate_per_second.toFixed(1)} by the origin` : ""}`,
      "Longest unprobed": status.longest_unprobed_key && urlLink(status.longest_unprobed_key),
      Deploys:
        status.deploys.length > 0 &&
        status.deploys.map((it) =>
          h("div", `${it.route}: ${words(it.outcome)}, `, when(it.noticed_at)),
        ),
    }),
  );
}

function passes(past) {
  return table(
    past,
    (pass) => pass.id,
    {
      Pass: (pass) => [
        `${pass.id}, ${kind(pass)} `,
        pass.state !== "finished" && badge(pass.state),
        h("p", pass.resumes > 0 && "Resumed ", resumption(pass)),
      ],
      Started: (pass) => when(pass.started_at),
      Took: (pass) =>
        pass.finished_at &&
        span((Date.parse(pass.finished_at) - Date.parse(pass.started_at)) / 1000),
      "Waited for a slot": (pass) => span(pass.slot_wait_seconds),
      Probed: (pass) => pass.probed,
      "Acted on": (pass) => (pass.dry_run ? 0 : pass.triggered),
      Errors: (pass) => pass.errors,
      "Action errors": (pass) => pass.action_errors,
      "Most in flight": (pass) => pass.most_actions_in_flight,
    },
    "None yet.",
  );
}

function canary(readings) {
  return table(
    readings,
    (it) => [it.route, it.rule],
    {
      Route: (it) => [it.route, " ", it.tripped && badge("tripped")],
      Rule: (it) => it.rule || "learned",
      Taken: (it) => when(it.at),
      Sampled: (it) => it.sampled,
      Compared: (it) => it.compared,
      Changed: (it) => it.changed,
      Errors: (it) => it.errors,
    },
    "No sample has been taken yet.",
  );
}
