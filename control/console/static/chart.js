// Stacked bars over time. Pointing at a bar, or the arrow keys, puts its values in the legend.

import { fill, h } from "./dom.js";
import { compact, number, span, words } from "./format.js";
import { note, panel } from "./parts.js";

const HUES = 8;
const HEIGHT = 100;
// A label that means good or bad news keeps its colour in every chart.
const FIXED_HUES = new Map(
  Object.entries({
    hit: 0,
    fresh: 0,
    rendered: 0,
    answers: 0,
    miss: 1,
    stale: 1,
    due: 1,
    leased: 2,
    negative: 2,
    changed: 1,
    new: 2,
    shadow: 3,
    suppressed: 7,
    failed: 5,
    held: 5,
    retrying: 5,
    bypass: 7,
    person: 7,
    others: 7,
  }),
);
// Ranges of a measurement, such as "up to 1h", run from cool to warm.
const RANGE_HUES = [0, 4, 6, 2, 3, 1, 5, 7];

export function chart(traffic, series, { title = series.title, lines = series.lines } = {}) {
  if (!lines.length) return panel(title, note("Nothing in this period."));
  const shown = withHues(folded(lines));
  const steps = shown[0].values.length;
  const sums = shown[0].values.map((_, at) => sum(shown.map((line) => line.values[at])));
  const top = roundUp(Math.max(...sums));
  const timeOf = (at) =>
    clock(Date.parse(traffic.start) + at * traffic.step_seconds * 1000, traffic.step_seconds);

  const caption = h("span.soft");
  const legend = h("ul.legend");
  const cursor = h("rect.cursor", { height: HEIGHT });
  let pointed = null;
  function point(at) {
    pointed = at === null ? null : Math.max(0, Math.min(steps - 1, at));
    cursor.setAttribute("x", pointed ?? 0);
    cursor.setAttribute("width", pointed === null ? 0 : 1);
    fill(caption, pointed === null ? `per ${span(traffic.step_seconds)}` : `at ${timeOf(pointed)}`);
    fill(
      legend,
      shown.map((line) => entry(line, pointed === null ? line.total : line.values[pointed])),
    );
  }
  point(null);

  const plot = h(
    "svg",
    {
      viewBox: `0 0 ${steps} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      tabindex: 0,
      "aria-label": `${title}, over time`,
      pointermove: (event) => point(Math.floor((event.offsetX / plot.clientWidth) * steps)),
      pointerleave: () => point(null),
      blur: () => point(null),
      keydown: (event) => {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (move) point((pointed ?? steps) + move);
      },
    },
    [0, HEIGHT / 2, HEIGHT].map((y) => h("line", { x2: steps, y1: y, y2: y })),
    bars(shown, top),
    cursor,
  );

  const up = h(
    "div.axis.up",
    [top, top / 2, 0].map((value) => h("span", compact(value))),
  );
  const along = h(
    "div.axis.along",
    h("span", timeOf(0)),
    h("span", timeOf(steps / 2)),
    h("span", "now"),
  );
  return panel(title, h("div.chart", up, plot, along, legend), caption);
}

/** One bar, divided among `[label, amount]` pairs. */
export function shares(pairs) {
  const lines = withHues(
    pairs.filter(([, total]) => total).map(([label, total]) => ({ label, total })),
  );
  const parts = lines.map((line) => {
    const part = h(`span.hue${line.hue}`);
    part.style.flexGrow = line.total;
    return part;
  });
  return h(
    "div",
    h("div.shares", parts),
    h(
      "ul.legend",
      lines.map((line) => entry(line, line.total)),
    ),
  );
}

const entry = (line, value) => h(`li.hue${line.hue}`, words(line.label), h("b", number(value)));
const sum = (values) => values.reduce((total, value) => total + value, 0);

function bars(lines, top) {
  const floors = lines[0].values.map(() => HEIGHT);
  return lines.map((line) =>
    line.values.map((value, at) => {
      const height = (value / top) * HEIGHT;
      floors[at] -= height;
      return (
        value > 0 && h(`rect.hue${line.hue}`, { x: at + 0.12, y: floors[at], width: 0.76, height })
      );
    }),
  );
}

function folded(lines) {
  if (lines.length <= HUES) return lines;
  const rest = lines.slice(HUES - 1);
  const values = rest[0].values.map((_, at) => sum(rest.map((line) => line.values[at])));
  return [...lines.slice(0, HUES - 1), { label: "others", values, total: sum(values) }];
}

function withHues(lines) {
  const hues = [];
  for (const line of lines) {
    const fixed = FIXED_HUES.get(line.label);
    hues.push(hues.includes(fixed) ? undefined : fixed);
  }
  const isRanges = lines.some((line) => line.label.startsWith("up to "));
  const free = (isRanges ? RANGE_HUES : [...Array(HUES).keys()]).filter(
    (hue) => !hues.includes(hue),
  );
  return lines.map((line, at) => ({ ...line, hue: hues[at] ?? free.shift() ?? HUES - 1 }));
}

/** To a number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * [2, 4, 6, 8, 10].find((multiple) => multiple * unit >= value);
}

function clock(milliseconds, stepSeconds) {
  const date = stepSeconds >= 3600 ? { month: "short", day: "numeric" } : {};
  return new Date(milliseconds).toLocaleString([], {
    ...date,
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}
