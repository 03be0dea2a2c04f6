// The part of the open page that keeps itself current, and the label that says how old it is.

import { Refusal } from "./api.js";
import { h, update } from "./dom.js";
import { sentence, span } from "./format.js";

const REFRESH_MS = 5000;
// A large store answers slowly, and must not be kept busy by an open tab.
const SLOWEST_REFRESH_MS = 15_000;
// Figures that are this much overdue are dimmed, even if no call has failed yet.
const OVERDUE_MS = 3000;

const problem = h("p.problem", { role: "alert" });
const content = h("div.stack");
const region = h("div.live.stack", problem, content);

/** Says how old the open page's data is. */
export const dataAge = h("p.age");

let load = null;
let [turn, timer, loadedAt, dueAt, failure] = [0, 0, 0, 0, ""];

/**
 * The element that shows what `loadPage` resolves to, again and again. A page has one.
 * `loadPage` is given a function that says whether its result is still wanted.
 */
export function live(loadPage) {
  load = loadPage;
  [loadedAt, failure] = [0, ""];
  region.ariaBusy = "true";
  refresh();
  return region;
}

/** Stop refreshing, and forget what was shown. */
export function stopLive() {
  load = null;
  turn++;
  update(content);
}

export async function refresh() {
  if (!load) return;
  const [mine, began] = [++turn, Date.now()];
  clearTimeout(timer);
  showAge();
  try {
    const children = await load(() => mine === turn);
    if (mine !== turn) return;
    update(content, children);
    [loadedAt, failure] = [began, ""];
  } catch (error) {
    if (mine !== turn) return;
    failure = complaint(error);
    if (!loadedAt) update(content); // it belongs to the previous address
  }
  const wait = failure ? REFRESH_MS : Math.max(REFRESH_MS, 3 * (Date.now() - began));
  dueAt = Date.now() + Math.min(wait, SLOWEST_REFRESH_MS);
  timer = setTimeout(() => document.hidden || refresh(), dueAt - Date.now());
  region.ariaBusy = null;
  showAge();
}

/** An error, as a sentence. One that is not a refusal is a fault of the console's. */
export function complaint(error) {
  if (!(error instanceof Refusal)) reportError(error);
  return /^\S*[._:]/.test(error.message) ? error.message : sentence(error.message);
}

function showAge() {
  const isOutdated = Boolean(failure) || (loadedAt > 0 && Date.now() > dueAt + OVERDUE_MS);
  const age = `${span((Date.now() - loadedAt) / 1000)} ago`;
  const waiting = failure ? "No data" : "Loading…";
  update(dataAge, !loadedAt ? waiting : isOutdated ? `Out of date: read ${age}` : `Live: read ${age}`);
  update(problem, failure);
  dataAge.classList.toggle("bad", isOutdated);
  content.classList.toggle("outdated", isOutdated || !loadedAt);
}

setInterval(showAge, 1000);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
