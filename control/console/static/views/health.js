import { call, callAll } from "../api.js";
import { chart, shares } from "../chart.js";
import { h } from "../dom.js";
import { bytes, count, number, when } from "../format.js";
import { live } from "../live.js";
import { badge, columns, facts, heading, panel, table } from "../parts.js";

export function health() {
  return [
    heading("Health"),
    live(async () => {
      const [judged, status, traffic, nodes] = await Promise.all([
        call("GetHealth"),
        call("GetStatus"),
        call("GetTraffic", { window_seconds: 900 }),
        callAll("ListNodes", (page) => page.nodes),
      ]);
      const area = (name) =>
        panel(name, h("ul.checks", judged.checks.filter((it) => it.area === name).map(checkRow)));
      return [
        h("p.row", badge(judged.level), verdict(judged.checks)),
        columns(
          chart(traffic, traffic.series.decisions, { title: "Crawler requests, last 15 minutes" }),
          ledger(status),
          h("div.stack", area("Rendering"), area("Probing")),
          h("div.stack", area("Serving"), area("Running")),
        ),
        panel("Processes", nodeTable(nodes)),
      ];
    }),
  ];
}

function verdict(checks) {
  const named = (level) =>
    checks.filter((check) => check.level === level).map((check) => check.title);
  const parts = Object.entries({ bad: "Bad", watch: "To watch", unknown: "No data" })
    .filter(([level]) => named(level).length)
    .map(([level, label]) => `${label}: ${named(level).join(", ")}.`);
  return [`${named("ok").length} of ${checks.length} checks are ok.`, ...parts].join(" ");
}

function checkRow(check) {
  return h(
    `li.${check.level}`,
    badge(check.level),
    h("b", check.title),
    h("strong", check.figure),
    h("p", check.detail),
  );
}

function ledger(status) {
  const waiting = (urls, since) =>
    urls ? [`${number(urls)}, the oldest from `, when(since)] : "none";
  const states = Object.entries(status.states).sort(([, a], [, b]) => b - a);
  return panel(
    "URLs by state",
    h(
      "div.stack",
      shares(states),
      facts({
        "Without a page": waiting(status.unserved, status.oldest_unserved_at),
        "Changed, waiting": waiting(status.due_changed, status.oldest_changed_at),
        Rendering: status.paused ? "paused" : count(status.renderers.length, "renderer"),
        Store: bytes(status.store_bytes),
      }),
    ),
    h("span.soft", count(status.total, "URL")),
  );
}

function nodeTable(nodes) {
  return table(
    nodes,
    {
      Node: (node) => [node.name, " ", node.silent && badge("silent"), h("p", trouble(node))],
      Started: (node) => when(node.started_at),
      Heard: (node) => when(node.seen_at),
      "Loop lag, p99": (node) =>
        node.loop_lag_p99_seconds === null ? "" : `${number(node.loop_lag_p99_seconds * 1000)} ms`,
      Memory: (node) => bytes(node.memory_bytes),
      Requests: (node) => node.requests,
    },
    "No process is reporting.",
  );
}

function trouble(node) {
  const restart =
    node.awaiting_restart.length > 0 && `Needs a restart for ${node.awaiting_restart.join(", ")}`;
  return node.settings_refused || restart;
}
