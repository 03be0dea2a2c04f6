import { call } from "../api.js";
import { action, ask, form } from "../controls.js";
import { h } from "../dom.js";
import { count, number, when } from "../format.js";
import { live } from "../live.js";
import { heading, input, note, panel, table, urlCount } from "../parts.js";

export function invalidations() {
  const start = form(
    invalidate,
    input("Scope", { placeholder: "A route's name, or all", required: true }),
    input("Reason", { placeholder: "Why" }, "input.grow"),
    h("button.primary", "Preview"),
  );
  const meaning = note(
    "Its pages stop being served until each is rendered or verified. Nothing is deleted, and lifting it brings them back.",
  );
  const cells = {
    Scope: (it) => [it.scope, h("p", it.overlap > 0 && `Another covers ${number(it.overlap)} of its URLs too.`)],
    Since: (it) => when(it.at),
    Reason: (it) => it.reason,
    "URLs not served": (it) => urlCount(it.urls, { invalidation: it.scope }),
    "Changed, waiting": (it) => urlCount(it.still_waiting, { invalidation: it.scope, changed: true }),
    "": (it) => h("div.row", action("Lift", () => lift(it), { object: it.scope })),
  };
  return [
    heading("Invalidations"),
    panel("Invalidate a scope", [meaning, start]),
    live(async () => {
      const listed = await call("ListInvalidations");
      return panel("In force", table(listed.invalidations, (it) => it.scope, cells));
    }),
  ];
}

async function invalidate({ scope, reason }) {
  const request = { scope: scope.trim(), reason };
  const { urls, overlap } = await call("Invalidate", { ...request, preview: true });
  const already = overlap > 0 && ` It also covers ${count(overlap, "URL")} that are already invalidated.`;
  const effect = note(`The pages of ${count(urls, "URL")} will stop being served.`, already);
  return ask(`Invalidate ${request.scope}?`, "Invalidate", effect, async () => {
    const done = await call("Invalidate", request);
    return `Invalidated ${done.scope}, which covers ${count(done.urls + done.overlap, "URL")}.`;
  });
}

async function lift({ scope, at }) {
  const request = { scope, lift: true, expected_at: at };
  const preview = await call("Invalidate", { ...request, preview: true });
  const effect = note(
    `The pages of ${count(preview.urls, "URL")} will be served again.`,
    preview.still_waiting > 0 && ` Of those, ${number(preview.still_waiting)} have changed and still wait for a render.`,
    preview.overlap > 0 && ` Another invalidation keeps ${number(preview.overlap)} more out of service.`,
  );
  return ask(`Lift ${scope}?`, "Lift", effect, async () => {
    const done = await call("Invalidate", request);
    return `Lifted ${scope}, which restores ${count(done.urls, "URL")}.`;
  });
}
