import { call } from "../api.js";
import { chart, total } from "../chart.js";
import { filters } from "../controls.js";
import { number, percent } from "../format.js";
import { live } from "../live.js";
import { columns, heading, periodChoice, tile, tiles } from "../parts.js";

export const ANSWERS = {
  checked: "checked",
  patched: "updated in place",
  unchecked: "not checked",
  shell: "not rendered",
  retry: "asked to come back",
};
const UNCHECKED = {
  behind: "checked afterwards",
  unknown: "cannot be checked",
  timeout: "the origin was slow",
  budget: "the probe's rate was spent",
  away: "no control plane",
  off: "checks are off",
};

export function traffic({ period = "3600" }) {
  return [
    heading("Traffic", filters("traffic", periodChoice(period))),
    live(async () => {
      const answer = await call("GetTraffic", { window_seconds: Number(period) });
      const { series } = answer;
      const [hits, misses] = ["hit", "miss"].map((label) => total(series.decisions, label));
      const current = total(series.answers, "checked") + total(series.answers, "patched");
      const charted = [
        series.check_age,
        series.decisions,
        series.crawlers,
        series.routes,
        series.miss_reasons,
        series.page_age,
        series.latency,
        series.origin_saved,
        series.results,
        ...[series.shadow, series.origin_errors].filter((it) => it.lines.length),
      ];
      return [
        tiles(
          tile("Complete and current", percent(current, total(series.answers)), "Of the pages that crawlers got."),
          tile(
            "Crawler requests",
            total(series.crawlers),
            `Beside ${number(total(series.visitors, "person"))} from people.`,
          ),
          tile(
            "Cache share",
            percent(hits, hits + misses),
            "Of crawlers' requests for pages.",
          ),
          tile(
            "Answered from a cache",
            total(series.origin_saved),
            "Snapshots, redirects and remembered 404s.",
          ),
          tile(
            "Shells served",
            total(series.events, "shells_served"),
            "Pages that went out unrendered.",
          ),
          tile("Origin errors", total(series.origin_errors), "A 5xx or no answer, to anyone."),
        ),
        columns(
          chart(answer, series.answers, { names: ANSWERS }),
          chart(answer, series.unchecked_reasons, { names: UNCHECKED }),
          charted.map((it) => chart(answer, it)),
        ),
      ];
    }),
  ];
}
