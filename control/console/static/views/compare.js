// Our pages beside those of the service that the site is moving from.

import { Refusal, call, stream } from "../api.js";
import { form } from "../controls.js";
import { h, route, update } from "../dom.js";
import { count, number, sentence } from "../format.js";
import { live } from "../live.js";
import { badge, heading, input, link, note, panel, select, table, urlLink } from "../parts.js";

const DEVICES = { "": "Default device", desktop: "Desktop", mobile: "Mobile", tablet: "Tablet" };
// Of these fields, a difference holds only what the other side lacks.
const LISTS = ["offers", "text", "links"];

export function compare() {
  const results = h("div.report");
  const start = form(
    run,
    input("URLs", { placeholder: "URLs or paths; without any, known URLs are sampled" }, "input.grow"),
    h("label", "Sample", input("Sample", { type: "number", value: 20, min: 1, max: 1000 })),
    select("Device", DEVICES, ""),
    h("button.primary", "Compare"),
  );
  async function run({ urls, sample, device }) {
    const request = { urls: urls.split(/\s+/).filter(Boolean), sample: Number(sample), device };
    const pages = [];
    update(results);
    for await (const page of stream("Compare", request)) {
      pages.push(page);
      update(results, panel("Differences", differences(pages), h("span.soft", tally(pages))));
    }
    if (pages.every((it) => it.outcome === "not_compared"))
      throw new Refusal(`no URL could be compared: ${pages[0].reason}`);
    return `Compared ${count(pages.filter((it) => it.outcome !== "not_compared").length, "URL")}.`;
  }
  return [heading("Compare"), live(oldService), start, results];
}

async function oldService() {
  const [{ key, value, source }] = (await call("ListSettings", { prefix: "old_service.url" })).settings;
  return source === "default"
    ? note("To compare with Prerender.io or Rendertron, set ", link(route("settings", { filter: "old_service" }), key), ".")
    : note("Our pages are compared with those of ", h("code", value), ". A URL that has none is rendered first.");
}

function tally(pages) {
  const having = (outcome) => number(pages.filter((it) => it.outcome === outcome).length);
  const outcomes = `${having("same")} the same, ${having("different")} different, ${having("not_compared")} not compared`;
  return `${number(pages.length)} of ${number(pages[0].total)}: ${outcomes}`;
}

function differences(pages) {
  const rows = pages.flatMap(({ url, reason, differences: found }) =>
    reason ? [{ url, reason }] : found.map((it) => ({ url, ...it })),
  );
  const side = (name) => (it) => it[name] && (LISTS.includes(it.field) ? `Only here: ${it[name]}` : it[name]);
  const cells = {
    URL: (it) => [urlLink(it.url), it.reason && h("p", sentence(it.reason))],
    Field: (it) => it.field ?? badge("not_compared"),
    Ours: side("ours"),
    Theirs: side("theirs"),
  };
  return table(rows, (it) => [it.url, it.field], cells);
}
