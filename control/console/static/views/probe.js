// The probe: its passes, how far it covers the site, and the canary.

import { Refusal, call, stream } from "../api.js";
import { checkTile } from "../checks.js";
import { action } from "../controls.js";
import { h, route } from "../dom.js";
import { count, number, prose, sentence, span, when } from "../format.js";
import { live } from "../live.js";
import { badge, columns, facts, heading, link, note, panel, table, tiles } from "../parts.js";
import { urlCount, urlLink } from "../parts.js";
import { COVERAGE, coverageShares } from "./coverage.js";
import { cancelButton, passCount, passFacts, passKind, passState } from "./pass.js";

const TILES = ["not_vouched_for", "probe_errors", "probe_coverage", "probe_action_errors"];
const CANARY_SECONDS = 900;

export function probe() {
  const buttons = [
    action("Sample the canary", sample),
    action("Dry run", () => start({ dry_run: true })),
    action("Run a pass", () => start({}), { style: "primary" }),
  ];
  return [
    heading("Probe", buttons),
    live(async () => {
      const [probing, health, status] = await Promise.all([
        call("GetProbeStatus"),
        call("GetHealth"),
        call("GetStatus"),
      ]);
      const all = [probing.running, ...probing.passes].filter(Boolean);
      const latest = all.find((pass) => pass.started_at);
      return [
        tiles(health.checks.filter((it) => TILES.includes(it.name)).map((it) => checkTile(it))),
        columns(
          panel(
            probing.running ? "Running pass" : "Last pass",
            latest ? passFacts(latest) : note("None yet. A pass asks the origin whether each page's data has changed."),
            latest && link(route("pass", { id: latest.id }), "Its URLs"),
          ),
          panel("Plan", plan(probing)),
        ),
        all.length > 0 && panel("Passes", passes(all)),
        panel("Coverage", [h("div.stack", coverageShares(status.coverage)), gaps(probing.gaps)]),
        panel("Templates", templates(probing.templates, status.patch_mismatches)),
        panel("Canary", canary(probing.canary)),
        columns(panel("Hosts", hosts(probing.hosts)), panel("Deploys", deploys(probing.deploys))),
      ];
    }),
  ];
}

async function start(request) {
  // The pass goes on without us, and the view follows it.
  for await (const pass of stream("RunProbe", { ...request, expect_no_other: true }))
    return `Pass ${pass.id} has been started${pass.dry_run ? ", as a dry run" : ""}.`;
}

async function sample() {
  const readings = (await call("RunCanary", {}, CANARY_SECONDS)).canary;
  const sum = (field) => readings.reduce((total, it) => total + it[field], 0);
  if (!sum("sampled")) throw new Refusal("no URL has anything to watch yet");
  const outcome = `Of ${count(sum("sampled"), "sampled page")}, ${number(sum("changed"))} changed`;
  if (sum("errors")) throw new Refusal(`${outcome} and ${number(sum("errors"))} could not be checked`);
  return `${outcome}.`;
}

function plan(status) {
  const slowed = status.current_rate_per_second < status.rate_per_second;
  return facts({
    Mode: status.enabled ? status.mode : "off",
    "Next pass": when(status.next_pass_at),
    Watched: count(status.watched, "URL"),
    Rate: [
      `${status.rate_per_second.toLocaleString("en")} a second`,
      slowed && `, slowed to ${status.current_rate_per_second.toFixed(1)} by the origin`,
    ],
    "Longest unchecked": status.longest_unprobed_key && urlLink(status.longest_unprobed_key),
  });
}

function passes(all) {
  const took = (pass) => span((Date.parse(pass.finished_at) - Date.parse(pass.started_at)) / 1000);
  return table(all, (pass) => pass.id, {
    Pass: (pass) => [link(route("pass", { id: pass.id }), `Pass ${pass.id}`), h("span.aside", passKind(pass))],
    State: passState,
    Started: (pass) => when(pass.started_at),
    Took: (pass) => pass.started_at && pass.finished_at && took(pass),
    Checked: (pass) => pass.probed,
    Changed: (pass) => passCount(pass, "changed"),
    Unknown: (pass) => passCount(pass, "unknown"),
    Failed: (pass) => passCount(pass, "failed"),
    ...(all.some(cancelButton) && { "": (pass) => h("div.row", cancelButton(pass)) }),
  });
}

function gaps(causes) {
  const cells = {
    "Why some pages cannot be checked": (it) => [sentence(it.description), h("p", prose(it.advice))],
    Coverage: (it) => badge(it.coverage, COVERAGE[it.coverage]),
    URLs: (it) => urlCount(it.urls, { coverage: it.cause }),
  };
  return causes.length > 0 && table(causes, (it) => it.cause, cells);
}

function templates(largest, mismatches) {
  const notPatched = ({ key, difference }) =>
    h("p.watch", "No longer patched, since a render of ", urlLink(key), ` did not match its patch: ${difference}.`);
  const cells = {
    "Pages like": (it) => [
      urlLink(it.example),
      h("code.aside", it.id),
      mismatches.filter(({ template }) => template === it.id).map(notPatched),
    ],
    Route: (it) => it.route,
    Experiments: (it) => (it.untried ? badge("untried", "under way") : `${number(it.experiments)} done`),
    "Fields not displayed": (it) => it.hidden_fields,
    "Times contradicted": (it) => it.withdrawals,
    URLs: (it) => urlCount(it.urls, { template: it.id }),
  };
  return table(largest, (it) => it.id, cells, "None yet. Templates are learned from renders.");
}

function canary(readings) {
  const cells = {
    Route: (it) => [it.route, h("code.aside", it.rule || it.template), " ", it.tripped && badge("tripped")],
    Taken: (it) => when(it.at),
    "Since the last sample": (it) => (it.compared ? `${number(it.moved)} of ${number(it.compared)} changed` : "there was none"),
    Sampled: (it) => it.sampled,
    Changed: (it) => it.changed,
    Failed: (it) => it.errors,
  };
  const none = "No sample has been taken yet. The canary checks a few pages often, to notice a change of most.";
  return table(readings, (it) => [it.route, it.rule, it.template], cells, none);
}

function hosts(asked) {
  const cells = {
    Host: (it) => [it.host, !it.first_party && h("span.aside", "third party")],
    "Requests in a day": (it) => it.requests_per_day,
    "Most a second": (it) => h("span.count", it.rate_per_second.toLocaleString("en")),
  };
  return table(asked, (it) => it.host, cells, "No request has been sent in the last day.");
}

function deploys(latest) {
  const cells = {
    Route: (it) => [it.route, h("code.aside", it.template)],
    Noticed: (it) => when(it.noticed_at),
    Outcome: (it) => badge(it.outcome),
  };
  return table(latest, (it) => [it.route, it.template], cells, "No new scripts have been noticed.");
}
