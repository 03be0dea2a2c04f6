import { call, callAll } from "../api.js";
import { checkList, needsAttention } from "../checks.js";
import { h } from "../dom.js";
import { bytes, number, when } from "../format.js";
import { live } from "../live.js";
import { badge, heading, panel, table } from "../parts.js";

export function health() {
  return [
    heading("Health"),
    live(async () => {
      const judged = await call("GetHealth");
      // Health still answers when the store does not, and that is when it matters most.
      const nodes = await callAll("ListNodes", (page) => page.nodes).catch((error) => error);
      const areas = [...Map.groupBy(judged.checks, (it) => it.area)].map(([name, checks]) =>
        panel(name, checkList(checks)),
      );
      return [
        h("p.row", badge(judged.level), verdict(judged.checks)),
        h("div.flowing", areas),
        Array.isArray(nodes) && panel("Processes", nodeTable(nodes)),
      ];
    }),
  ];
}

function verdict(checks) {
  const titles = checks.filter(needsAttention).map((check) => check.title);
  const having = (level) => checks.filter((check) => check.level === level).length;
  const unknown = having("unknown") ? `, and there is no data yet for ${having("unknown")}` : "";
  const trouble = titles.length ? ` Look at: ${titles.join(", ")}.` : "";
  return `${having("ok")} of ${checks.length} checks are ok${unknown}.${trouble}`;
}

function nodeTable(nodes) {
  return table(
    nodes,
    (node) => node.name,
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
