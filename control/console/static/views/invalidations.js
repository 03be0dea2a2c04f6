import { call } from "../api.js";
import { h } from "../dom.js";
import { count, when } from "../format.js";
import { action, ask, form, live } from "../live.js";
import { heading, note, panel, table } from "../parts.js";

export function invalidations() {
  const start = form(
    invalidate,
    h("input", {
      name: "scope",
      "aria-label": "Scope",
      placeholder: "A route's name, or all",
      required: true,
    }),
    h("input.grow", { name: "reason", "aria-label": "Reason", placeholder: "Why" }),
    h("button.primary", "Preview"),
  );
  const meaning = note(
    "Its pages stop being served until each is rendered or verified. Nothing is deleted, and lifting it brings them back.",
  );
  return [
    heading("Invalidations"),
    panel("Invalidate a scope", [meaning, start]),
    live(async () =>
      panel(
        "In force",
        table((await call("ListInvalidations")).invalidations, {
          Scope: (it) => it.scope,
          Since: (it) => when(it.at),
          Reason: (it) => it.reason,
          "URLs not served": (it) => it.urls,
          "Changed, waiting": (it) => it.still_waiting,
          "": (it) =>
            h(
              "div.row",
              action("Lift", () => lift(it.scope)),
            ),
        }),
      ),
    ),
  ];
}

async function invalidate(request) {
  const { urls } = await call("Invalidate", { ...request, preview: true });
  const effect = note(`The pages of ${count(urls, "URL")} will stop being served.`);
  if (!(await ask(`Invalidate ${request.scope}?`, "Invalidate", effect))) return "";
  await call("Invalidate", request);
  return `Invalidated ${request.scope}.`;
}

async function lift(scope) {
  const preview = await call("Invalidate", { scope, lift: true, preview: true });
  const warning = preview.still_waiting
    ? ` ${count(preview.still_waiting, "URL")} changed and still wait for a render.`
    : "";
  const effect = note(`The pages of ${count(preview.urls, "URL")} will be served again.${warning}`);
  if (!(await ask(`Lift ${scope}?`, "Lift", effect))) return "";
  await call("Invalidate", { scope, lift: true });
  return `Lifted ${scope}.`;
}
