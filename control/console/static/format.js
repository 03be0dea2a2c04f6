// Figures as people read them.

import { h } from "./dom.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

export const number = (value) => Math.round(value).toLocaleString("en");
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part, whole) =>
  // Rounded down, so that 100% means all.
  whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "no data";
export const words = (name) => name.replaceAll("_", " ");
export const yesNo = (value) => (value ? "yes" : "no");
export const sentence = (text) =>
  text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** Counts by name, as "3 foreign, 1 not a page". */
export const tally = (counts) =>
  Object.entries(counts)
    .filter(([, amount]) => amount)
    .map(([name, amount]) => `${number(amount)} ${words(name)}`)
    .join(", ");

/** The API's sentences put code between backticks. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** The largest unit and the next, such as "3h 20m". */
export function span(seconds) {
  let left = Math.round(seconds);
  const parts = [];
  for (const [unit, length] of UNITS) {
    const amount = Math.floor(left / length);
    left %= length;
    if (amount || parts.length) parts.push(amount ? amount + unit : "");
  }
  return parts.slice(0, 2).join(" ").trim() || "0s";
}

/** "in 3h" or "20m ago", with the exact time on hover. Nothing for a time that is not set. */
export function when(moment) {
  if (!moment) return "";
  const ahead = (Date.parse(moment) - Date.now()) / 1000;
  const text = ahead >= 1 ? `in ${span(ahead)}` : `${span(Math.max(0, -ahead))} ago`;
  return h("time", { datetime: moment, title: new Date(moment).toLocaleString() }, text);
}
