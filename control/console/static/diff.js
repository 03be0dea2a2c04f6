// Stored HTML, shown as text.

import { h } from "./dom.js";
import { count } from "./format.js";

const CONTEXT = 2;
const MOST_LINES = 5000;
// Beyond this many comparisons, the middle is shown as removed and added whole.
const MOST_CELLS = 9_000_000;

export function source(html) {
  return block(linesOf(html).map((line) => h("span", line)));
}

export function difference(before, after) {
  const edits = compare(linesOf(before), linesOf(after));
  const isShown = (at) =>
    edits.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(([sign]) => sign !== " ");
  return block(
    edits.flatMap(([sign, line], at) => {
      if (isShown(at)) return h({ "+": "ins", "-": "del", " ": "span" }[sign], `${sign} ${line}`);
      return at === 0 || isShown(at - 1) ? h("span.soft", "  …") : [];
    }),
  );
}

function block(lines) {
  const left = lines.length - MOST_LINES;
  const more =
    left > 0 &&
    h("span.soft", `… and ${count(left, "more line")}; prerender snapshot prints them all`);
  return h("pre.source", { tabindex: 0 }, lines.slice(0, MOST_LINES), more);
}

/** An element to a line, since a rendered page is often one long line. */
function linesOf(html) {
  return html
    .split(/\n|(?=<[^/])/)
    .map((line) => line.trim())
    .filter(Boolean);
}

/** `[sign, line]` pairs, by the longest common subsequence of what lies between the common ends. */
function compare(before, after) {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, now] = [before, after].map((lines) => lines.slice(head, lines.length - tail));
  const signed = (sign, lines) => lines.map((line) => [sign, line]);

  const middle = [];
  let [i, j] = [0, 0];
  if (old.length * now.length <= MOST_CELLS) {
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = now.length - 1; b >= 0; b--) {
        common[a][b] =
          old[a] === now[b]
            ? common[a + 1][b + 1] + 1
            : Math.max(common[a + 1][b], common[a][b + 1]);
      }
    }
    while (i < old.length && j < now.length) {
      if (old[i] === now[j]) (middle.push([" ", old[i++]]), j++);
      else if (common[i + 1][j] >= common[i][j + 1]) middle.push(["-", old[i++]]);
      else middle.push(["+", now[j++]]);
    }
  }
  return signed(" ", before.slice(0, head)).concat(
    middle,
    signed("-", old.slice(i)),
    signed("+", now.slice(j)),
    signed(" ", before.slice(before.length - tail)),
  );
}
