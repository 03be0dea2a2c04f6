// A stored page: what changed in it, a picture of it, and its HTML. Its markup is only ever text
// here. A renderer takes the picture, so nothing of the page runs or loads in this browser.

import { call } from "./api.js";
import { action, save } from "./controls.js";
import { h, loadedOnce, update } from "./dom.js";
import { bytes, count } from "./format.js";
import { complaint } from "./live.js";
import { note, table } from "./parts.js";

const MOST_LINES = 1000;
const MOST_CHARACTERS = 200_000;
const PICTURE_SECONDS = 60;
// Of a long line, this much is shown on either side of what differs.
const CONTEXT = 120;

const VIEWS = { changes, picture, html };

/** One view of a URL's page. It is loaded again only when the page's content has changed. */
export function snapshotView(url, page, view) {
  async function load(element) {
    update(element, note(view === "picture" ? "A renderer is taking the picture…" : "Loading…"));
    try {
      update(element, await VIEWS[view]({ url, device: page.device }));
    } catch (error) {
      const again = action("Try again", () => load(element));
      update(element, h("p.problem", { role: "alert" }, complaint(error)), h("div.row", again));
    }
  }
  return loadedOnce([url, page.device, page.digest, page.modified_at, view].join(" "), load);
}

async function changes(request) {
  const found = await call("GetSnapshotChanges", { ...request, most_lines: MOST_LINES });
  const cells = { Field: (it) => it.name, Before: (it) => it.before, Now: (it) => it.after };
  return h(
    "div.snapshot",
    found.facts.length > 0 && table(found.facts, (it) => it.name, cells),
    h("h3", found.text.lines.length ? "Text" : "The text is the same."),
    lines("Changes in the text", found.text),
    h("h3", "HTML"),
    lines("Changes in the HTML", found.html),
  );
}

async function picture(request) {
  const { png } = await call("GetSnapshotPicture", request, PICTURE_SECONDS);
  const image = h("img", { src: `data:image/png;base64,${png}`, alt: "The stored page" });
  return h("div.picture", { tabindex: 0 }, image);
}

async function html(request) {
  const stored = (await call("GetSnapshot", request)).html;
  const text = stored.slice(0, MOST_CHARACTERS).replaceAll(/(?<!\n)(?=<[^/])/g, "\n").trim();
  const cut = stored.length > MOST_CHARACTERS && `Only the first ${bytes(MOST_CHARACTERS)} is shown.`;
  return [
    // As .txt, since opening a saved .html would load whatever the page names.
    h("div.row", action("Download", async () => save("snapshot.html.txt", [stored])), note(cut)),
    h("pre.source", { tabindex: 0, "aria-label": "Stored HTML" }, h("span", text)),
  ];
}

function lines(label, { lines: unified, omitted }) {
  if (!unified.length) return null;
  const partners = replacedLines(unified);
  const shown = unified.map((line, at) => {
    if (line.startsWith("@@")) return at > 0 && h("span.soft", "  …");
    const tag = { "+": "ins", "-": "del", " ": "span" }[line[0]];
    return h(tag, `${line[0]} `, marked(line.slice(1), partners.get(at)?.slice(1)));
  });
  const more = omitted > 0 && h("span.soft", `… and ${count(omitted, "more line")}; prerender diff prints them all`);
  return h("pre.source", { tabindex: 0, "aria-label": label }, shown, more);
}

/** Where as many lines are added as were just removed, map each one's place to its counterpart. */
function replacedLines(unified) {
  const partners = new Map();
  for (const run of unified.map((line) => line[0]).join("").matchAll(/(-+)(\++)/g)) {
    const [, { length: removed }, { length: added }] = run;
    for (let at = run.index; removed === added && at < run.index + removed; at++)
      partners.set(at, unified[at + removed]).set(at + removed, unified[at]);
  }
  return partners;
}

/** A line with the part marked that differs from `other`, and long stretches around it cut. */
function marked(line, other) {
  const head = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
  if (other === undefined) return head(line, 4 * CONTEXT);
  const shortest = Math.min(line.length, other.length);
  let [start, end] = [0, 0];
  while (start < shortest && line[start] === other[start]) start++;
  while (start + end < shortest && line.at(-1 - end) === other.at(-1 - end)) end++;
  // A whole number or word is easier to read than the one character of it that differs.
  start -= /[\w.,]{0,20}$/.exec(line.slice(Math.max(0, start - 20), start))[0].length;
  end -= /^[\w.,]{0,20}/.exec(line.slice(line.length - end))[0].length;
  return [
    (start > CONTEXT ? "…" : "") + line.slice(Math.max(0, start - CONTEXT), start),
    h("mark", head(line.slice(start, line.length - end), 4 * CONTEXT)),
    head(line.slice(line.length - end), CONTEXT),
  ];
}
