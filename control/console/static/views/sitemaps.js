import { call, callAll, stream } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, count, number, span, when, words } from "../format.js";
import { action, ask, form, live } from "../live.js";
import { facts, heading, note, panel, table } from "../parts.js";

export function sitemaps() {
  const report = h("div", { hidden: true });
  async function walk(method, request) {
    for await (const progress of stream(method, request)) {
      const title = request.dry_run
        ? "Preview: nothing was changed"
        : progress.done
          ? "Read"
          : "Reading";
      fill(report, panel(title, walkFacts(progress))).hidden = false;
    }
  }
  const add = form(
    ({ url, preview }) => walk("AddSitemap", { url, dry_run: Boolean(preview) }),
    h("input.grow", {
      name: "url",
      "aria-label": "Sitemap",
      placeholder: "A sitemap, or a site whose robots.txt names some",
      required: true,
    }),
    h("button", { name: "preview", value: "yes" }, "Preview"),
    h("button.primary", "Follow"),
  );
  return [
    heading("Sitemaps"),
    add,
    report,
    live(async () =>
      panel(
        "Followed",
        table(
          await callAll("ListSitemaps", (page) => page.sitemaps),
          {
            Sitemap: (it) => [
              h("code", it.url),
              it.last_walk?.errors.map((error) => h("p", error)),
            ],
            Read: (it) => when(it.refreshed_at) || "not yet",
            Next: (it) => when(it.next_refresh_at),
            URLs: (it) => it.urls,
            "Failed files": (it) => it.last_walk?.failed ?? 0,
            "": (it) => h("div.row", controls(it, walk)),
          },
          "No sitemap is followed.",
        ),
      ),
    ),
  ];
}

function controls({ url, last_walk: last }, walk) {
  return [
    action("Refresh", () => walk("RefreshSitemaps", { url })),
    last?.departures_held > 0 &&
      action("Accept departures", async () => {
        const effect = note(
          `It has lost half its entries. ${count(last.departures_held, "URL")} will be unlisted.`,
        );
        if (await ask("Accept the departures?", "Accept", effect))
          await walk("RefreshSitemaps", { url, confirm: true });
      }),
    action(
      "Remove",
      async () => {
        if (
          !(await ask("Stop following it?", "Remove", [
            h("code", url),
            note("Its URLs stay until retention retires them."),
          ]))
        )
          return "";
        return `Unlisted ${count((await call("RemoveSitemap", { url })).departed, "URL")}.`;
      },
      "danger",
    ),
  ];
}

function walkFacts(progress) {
  const { cost } = progress;
  const bar = h("progress", {
    max: progress.files_found || 1,
    value: progress.files_read,
    "aria-label": "Progress",
  });
  return facts({
    Files: [
      `${number(progress.files_read)} of ${number(progress.files_found)}`,
      !progress.done && bar,
    ],
    "URLs listed": progress.listed,
    New: progress.added,
    Updated: progress.updated || null,
    "Born too old": progress.born_too_old || null,
    Deferred: progress.deferred || null,
    Departed: progress.departed || null,
    "Departures held": progress.departures_held || null,
    Skipped: Object.entries(progress.skipped)
      .filter(([, urls]) => urls)
      .map(([why, urls]) => `${number(urls)} ${words(why)}`)
      .join(", "),
    Cost:
      cost && `${count(cost.renders, "render")}, ${span(cost.seconds)}, ${bytes(cost.disk_bytes)}`,
    Errors: progress.errors.length > 0 && progress.errors.map((error) => h("div", error)),
  });
}
