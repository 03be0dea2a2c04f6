import { call } from "../api.js";
import { h, route } from "../dom.js";
import { when } from "../format.js";
import { live } from "../live.js";
import { paged, pager } from "../paging.js";
import { badge, heading, link, panel, table } from "../parts.js";

export function audit({ page = "" }) {
  const cells = {
    Call: (it) => [it.method, " ", h("code.soft", it.request), passLink(it.request)],
    When: (it) => when(it.at),
    By: (it) => [it.by, h("p", it.client)],
    Outcome: (it) => (it.outcome === "ok" ? badge("ok") : [badge("failed"), h("p", it.outcome)]),
  };
  return [
    heading("Audit log"),
    live(async () => {
      const listed = await call("ListChanges", paged(page));
      return panel(
        "Who changed what",
        table(listed.changes, (it) => it.id, cells, "Nothing has been changed."),
        pager("audit", {}, listed, listed.changes.length),
      );
    }),
  ];
}

function passLink(request) {
  const [, id] = /^{"pass": (\d+)/.exec(request) ?? [];
  return id && [" ", link(route("pass", { id }), `Pass ${id}`)];
}
