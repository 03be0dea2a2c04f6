// One pass of the probe, and the URLs that it found changed or could not check.

import { call } from "../api.js";
import { action } from "../controls.js";
import { h, route } from "../dom.js";
import { count, number, span, tally, when, words } from "../format.js";
import { live } from "../live.js";
import { paged, pager } from "../paging.js";
import { badge, countLink, facts, heading, link, note, panel, table, tabs, urlLink } from "../parts.js";

const GROUPS = { "": "All", changed: "Changed", unknown: "Unknown", failed: "Failed", mismatched: "Mismatched" };
// The field of a pass that counts each group.
const COUNTED_BY = { changed: "triggered", unknown: "unknown", failed: "errors", mismatched: "mismatched" };

export function pass({ id = "0", only = "", cause = "", page = "" }) {
  const cells = { URL: (it) => urlLink(it.key), Outcome: (it) => badge(it.outcome), Because: (it) => it.reason };
  return [
    heading(`Pass ${id}`),
    live(async () => {
      const listed = await call("ListPassUrls", { pass_id: id, only, cause, ...paged(page) });
      const report = listed.probe_pass;
      const counted = cause ? report.causes[cause] : only && report[COUNTED_BY[only]];
      const missing = counted - listed.position.total;
      return [
        panel("Summary", passFacts(report), cancelButton(report)),
        panel(
          "URLs",
          [
            missing > 0 && note(`The list no longer has ${count(missing, "URL")} that the pass counted.`),
            table(listed.urls, (it) => it.key, cells),
          ],
          cause && h("a.step", { href: route("pass", { id, only }) }, `${words(cause)} ×`),
          tabs("pass", { id }, "only", GROUPS, only),
          pager("pass", { id, only, cause }, listed, listed.urls.length),
        ),
      ];
    }),
  ];
}

export const passCount = (report, only) =>
  countLink(report[COUNTED_BY[only]], route("pass", { id: report.id, only }));

export function passState({ state, failed, errors }) {
  if (failed) return badge("failed");
  return state === "finished" && errors ? badge("watch", "had errors") : badge(state);
}

export const passKind = ({ started_by: by, scope, dry_run: isDry, reseed }) =>
  [`by ${by}`, scope !== "all" && `over ${scope}`, isDry && "dry run", reseed && "pages stay served"]
    .filter(Boolean)
    .join(", ");

export function cancelButton({ id, finished_at: finishedAt }) {
  const cancel = () => call("CancelProbe", { id }).then(() => `Pass ${id} is cancelled.`);
  return !finishedAt && action("Cancel", cancel, { object: `pass ${id}` });
}

export function passFacts(report) {
  const { soft, unchanged, unwatched, seeded, healed, postponed } = report;
  const failure = report.examples.find((it) => it.outcome.endsWith("failed"));
  const progress = { max: report.last_row || 1, value: report.cursor, "aria-label": "Progress" };
  const waited = report.slot_wait_seconds;
  return facts({
    Pass: [`${report.id}, ${passKind(report)} `, passState(report)],
    Started: when(report.started_at),
    Resumed: report.resumes > 0 && [when(report.resumed_at), `, from row ${number(report.resumed_from_cursor)}`],
    Ended: when(report.finished_at),
    Progress: report.state === "running" && [
      h("progress.inline", progress),
      `row ${number(report.cursor)} of ${number(report.last_row)}, as of `,
      when(report.heartbeat_at),
    ],
    Checked: `${count(report.probed, "URL")}, in ${count(report.requests, "request")}`,
    [report.dry_run ? "Would act on" : "Acted on"]: [
      passCount(report, "changed"),
      " changed",
      soft > 0 && `, of which ${number(soft)} can be served until their render`,
    ],
    Unknown: report.unknown > 0 && [passCount(report, "unknown"), causes(report)],
    Failed: report.errors > 0 && [passCount(report, "failed"), failure && `, such as: ${failure.reason}`],
    Mismatched: report.mismatched > 0 && passCount(report, "mismatched"),
    Others: tally({ unchanged, unwatched, first_checked: seeded, served_again: healed, postponed }),
    "Writes at once": report.most_actions_in_flight > 0 && [
      report.state === "running" && `${report.actions_in_flight} now, `,
      `at most ${report.most_actions_in_flight}`,
      waited >= 1 && `, with ${span(waited)} spent waiting for them`,
    ],
  });
}

const causes = ({ id, causes: counts }) =>
  Object.entries(counts).map(([cause, urls], at) => [
    at ? ", " : ": ",
    link(route("pass", { id, only: "unknown", cause }), `${number(urls)} ${words(cause)}`),
  ]);
