// Stacked bars over time. Pointing at a bar, or the arrow keys, puts its values in the legend.

import { h, update } from "./dom.js";
import { compact, number, span, words } from "./format.js";
import { note, panel } from "./parts.js";

const HUES = 8;
const HEIGHT = 100;
// A label that means good or bad news keeps its colour in every chart.
const FIXED_HUES = new Map(
  Object.entries({
    hit: 0,
    checked: 0,
    patched: 2,
    unchecked: 1,
    shell: 5,
    retry: 3,
    full: 0,
    by_render: 1,
    none: 7,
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

// The time that the pointer or the keyboard is on, by the chart's title.
const pointedAt = new Map();

/** `names` maps a line's label to the words that are shown for it. */
export function chart(traffic, series, options = {}) {
  const { title = series.title, lines = series.lines, names = {} } = options;
  if (!lines.length) return panel(title, note("Nothing in this period."));
  const shown = withHues(folded(lines));
  const steps = shown[0].values.length;
  const sums = shown[0].values.map((_, at) => sum(shown.map((line) => line.values[at])));
  const top = roundUp(Math.max(...sums));
  const [start, stepMs] = [Date.parse(traffic.start), traffic.step_seconds * 1000];
  const timeOf = (at) => clock(start + at * stepMs, traffic.step_seconds);
  const within = (at) => Math.max(0, Math.min(steps - 1, Math.floor(at)));
  const pointed = pointedAt.has(title) ? within((pointedAt.get(title) - start) / stepMs) : null;

  function point(event, at) {
    if (at === pointed) return;
    if (at === null) pointedAt.delete(title);
    else pointedAt.set(title, start + at * stepMs);
    const redrawn = chart(traffic, series, options);
    update(event.currentTarget.closest("section"), [...redrawn.childNodes]);
  }

  const plot = h(
    "svg",
    {
      viewBox: `0 0 ${steps} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      tabindex: 0,
      "aria-label": `${title}, over time`,
      pointermove: (event) =>
        point(event, within((event.offsetX / event.currentTarget.clientWidth) * steps)),
      pointerleave: (event) => point(event, null),
      blur: (event) => point(event, null),
      keydown: (event) => {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (move) point(event, within((pointed ?? steps) + move));
      },
    },
    [0, HEIGHT / 2, HEIGHT].map((y) => h("line", { x2: steps, y1: y, y2: y })),
    bars(shown, top),
    pointed !== null && h("rect.cursor", { x: pointed, width: 1, height: HEIGHT }),
  );
  const caption = pointed === null ? `per ${span(traffic.step_seconds)}` : `at ${timeOf(pointed)}`;
  const legend = h(
    "ul.legend",
    shown.map((line) => entry(line, pointed === null ? line.total : line.values[pointed], names)),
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
  return panel(title, h("div.chart", up, plot, along, legend), h("span.soft", caption));
}

/** One bar, divided among `[label, amount]` pairs. `hrefOf` gives where a label leads. */
export function shares(pairs, hrefOf, names = {}) {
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
      lines.map((line) => entry(line, line.total, names, hrefOf?.(line.label))),
    ),
  );
}

/** The sum of a series' lines, or the total of the one with this label. */
export const total = (series, label) =>
  sum(series.lines.filter((line) => !label || line.label === label).map((line) => line.total));

const entry = (line, value, names, href) =>
  h(
    `li.hue${line.hue}`,
    { key: line.label },
    h(href ? "a" : "span", { href }, names[line.label] ?? words(line.label), h("b", number(value))),
  );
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
