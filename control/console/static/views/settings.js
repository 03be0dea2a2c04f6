import { call, callAll } from "../api.js";
import { h, route } from "../dom.js";
import { when } from "../format.js";
import { action, ask, form, live } from "../live.js";
import { badge, heading, note, panel, table } from "../parts.js";

export function settings({ filter = "" }) {
  const narrow = form(
    (fields) => void (location.hash = route("settings", fields)),
    h("input", {
      name: "filter",
      value: filter,
      type: "search",
      "aria-label": "Filter",
      placeholder: "Filter",
      size: 28,
    }),
  );
  return [
    heading("Settings", narrow),
    live(
      async () => {
        const all = (await callAll("ListSettings", (page) => page.settings)).filter((it) =>
          `${it.key} ${it.meaning}`.toLowerCase().includes(filter.toLowerCase()),
        );
        const isGiven = (it) => it.source !== "default" || it.warning;
        return [
          panel("Set for this installation", settingsTable(all.filter(isGiven))),
          panel("Defaults", settingsTable(all.filter((it) => !isGiven(it)))),
        ];
      },
      { repeats: false },
    ),
  ];
}

function settingsTable(shown) {
  const clear = (key) => call("UpdateSettings", { clear: [key] }).then(() => `Cleared ${key}.`);
  return h(
    "div.settings",
    table(shown, {
      Setting: (it) => [h("code", it.key), h("p", prose(it.meaning))],
      Value: (it) => [
        h("code", it.value),
        it.warning && h("p", badge("watch"), ` Ignored until it is cleared: ${it.warning}`),
      ],
      From: (it) => [
        it.source !== "default" && badge(it.source),
        it.overridden_by && h("p", `${it.overridden_by}, `, when(it.overridden_at)),
      ],
      "": (it) =>
        h(
          "div.row",
          it.needs_restart
            ? h("span.soft", "read at start-up")
            : action("Override", () => override(it)),
          it.overridden_by && action("Clear", () => clear(it.key)),
        ),
    }),
  );
}

async function override(setting) {
  const value = h(
    "textarea",
    { rows: 4, "aria-label": "Value, as YAML", spellcheck: "false" },
    setting.value,
  );
  const store = () => call("UpdateSettings", { set: { [setting.key]: value.value } });
  const agreed = await ask(setting.key, "Override", [note(prose(setting.meaning)), value], store);
  return agreed && `${setting.key} is overridden in every process.`;
}

/** The schema's descriptions put code between backticks. */
function prose(text) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));
}
