import { call } from "../api.js";
import { chart } from "../chart.js";
import { route } from "../dom.js";
import { number } from "../format.js";
import { live } from "../live.js";
import { columns, heading, select, tile, tiles } from "../parts.js";

const PERIODS = {
  900: "Last 15 minutes",
  3600: "Last hour",
  86400: "Last day",
  604800: "Last week",
  2592000: "Last 30 days",
};

export function periodChoice(view, period) {
  const change = (event) => (location.hash = route(view, { period: event.target.value }));
  return select({ "aria-label": "Period", change }, PERIODS, period);
}

export function traffic({ period = "3600" }) {
  return [
    heading("Traffic", periodChoice("traffic", period)),
    live(async () => {
      const answer = await call("GetTraffic", { window_seconds: Number(period) });
      const { series } = answer;
      const [hits, misses] = ["hit", "miss"].map((label) => total(series.decisions, label));
      const charted = [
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
          tile(
            "Crawler requests",
            total(series.crawlers),
            `Beside ${number(total(series.visitors, "person"))} from people.`,
          ),
          tile(
            "Cache share",
            hits + misses ? `${((100 * hits) / (hits + misses)).toFixed(1)}%` : "no data",
            "Of their requests for pages.",
          ),
          tile(
            "Origin requests saved",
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
        columns(charted.map((it) => chart(answer, it))),
      ];
    }),
  ];
}

function total(series, label) {
  return series.lines
    .filter((line) => !label || line.label === label)
    .reduce((sum, line) => sum + line.total, 0);
}
