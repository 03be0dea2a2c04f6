import { call } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { badge, heading, nextPage, panel, table } from "../parts.js";

export function audit({ page = "" }) {
  return [
    heading("Audit log"),
    live(async () => {
      const listed = await call("ListChanges", { page_size: 50, page_token: page });
      return panel(
        "Who changed what",
        table(
          listed.changes,
          {
            When: (it) => when(it.at),
            By: (it) => [it.by, h("p", it.client)],
            Call: (it) => [it.method, " ", h("code.soft", it.request)],
            Outcome: (it) => (it.outcome === "ok" ? badge("ok") : it.outcome),
          },
          "Nothing has been changed.",
        ),
        nextPage("audit", {}, listed.next_page_token),
      );
    }),
  ];
}
