import { call } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { columns, heading, panel, table, tile, tiles } from "../parts.js";
import { periodChoice } from "./traffic.js";

const PREFIX = "negative_";

export function negative({ period = "3600" }) {
  return [
    heading("Negative cache", periodChoice("negative", period)),
    live(async () => {
      const [cache, traffic] = await Promise.all([
        call("GetNegativeCache"),
        call("GetTraffic", { window_seconds: Number(period) }),
      ]);
      const lines = traffic.series.events.lines
        .filter((line) => line.label.startsWith(PREFIX))
        .map((line) => ({ ...line, label: line.label.slice(PREFIX.length) }));
      return [
        panel("Policy in force", h("p", cache.policy.join(" "))),
        tiles(
          tile("Answers", cache.answers, "Requests that never reached the origin, in all."),
          tile("Stores", cache.stores, "Entries written or renewed."),
          tile(
            "recheck_live",
            cache.recheck_live,
            "A background check found the URL alive, so wrong answers had been served.",
          ),
          tile(
            "expired_live",
            cache.expired_live,
            "Found alive after its entry ended. No wrong answer is implied.",
          ),
        ),
        columns(
          chart(traffic, traffic.series.events, { title: "Over time", lines }),
          panel(
            "Other counters",
            table(Object.entries(cache.others), {
              Counter: ([name]) => name,
              Total: ([, total]) => total,
            }),
          ),
        ),
      ];
    }),
  ];
}
