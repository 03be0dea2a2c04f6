import { call } from "../api.js";
import { chart } from "../chart.js";
import { filters } from "../controls.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { live } from "../live.js";
import { columns, heading, panel, periodChoice, table, tile, tiles } from "../parts.js";

const PREFIX = "negative_";

export function negative({ period = "3600" }) {
  const request = { window_seconds: Number(period) };
  return [
    heading("Negative cache", filters("negative", periodChoice(period))),
    live(async () => {
      const [cache, traffic] = await Promise.all([
        call("GetNegativeCache", request),
        call("GetTraffic", request),
      ]);
      const lines = traffic.series.events.lines
        .filter((line) => line.label.startsWith(PREFIX))
        .map((line) => ({ ...line, label: line.label.slice(PREFIX.length) }));
      const counters = { Counter: ([name]) => words(name), Total: ([, total]) => total };
      return [
        panel("Policy in force", h("p", cache.policy.join(" "))),
        tiles(
          tile("Origin requests saved", cache.saved, "The answers, less our own background checks."),
          tile("Answers", cache.answers, "Requests answered with a remembered 404 or 410."),
          tile("Stores", cache.stores, "Entries written or renewed."),
          tile(
            "Found alive while remembered",
            cache.recheck_live,
            "A background check found the URL alive, so wrong answers had been served.",
          ),
          tile(
            "Found alive afterwards",
            cache.expired_live,
            "Its entry had ended, so no wrong answer is implied.",
          ),
        ),
        columns(
          chart(traffic, traffic.series.events, { title: "Over time", lines }),
          panel("Other counters", table(Object.entries(cache.others), ([name]) => name, counters)),
        ),
      ];
    }),
  ];
}
