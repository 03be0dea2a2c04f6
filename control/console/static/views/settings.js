import { call, callAll } from "../api.js";
import { action, ask, filters } from "../controls.js";
import { h } from "../dom.js";
import { prose, when } from "../format.js";
import { live } from "../live.js";
import { badge, heading, input, note, panel, table } from "../parts.js";

export function settings({ filter = "" }) {
  const narrow = input("Filter", { value: filter, type: "search", placeholder: "Filter", size: 28 });
  const matches = (it) => `${it.key} ${it.meaning}`.toLowerCase().includes(filter.toLowerCase());
  const isGiven = (it) => it.source !== "default" || it.warning;
  return [
    heading("Settings", filters("settings", narrow)),
    live(async () => {
      const all = (await callAll("ListSettings", (page) => page.settings)).filter(matches);
      return [
        panel("Set for this installation", settingsTable(all.filter(isGiven))),
        panel("Defaults", settingsTable(all.filter((it) => !isGiven(it)))),
      ];
    }),
  ];
}

function settingsTable(shown) {
  return h(
    "div.settings",
    table(shown, (it) => it.key, {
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
            : action("Override", () => override(it), { object: it.key }),
          it.overridden_by && action("Clear", () => clear(it), { object: it.key }),
        ),
    }),
  );
}

/** Refused if somebody else has changed the override since `setting` was read. */
const change = (setting, request) =>
  call("UpdateSettings", { ...request, expected_overrides: { [setting.key]: setting.override } });

const clear = (setting) => change(setting, { clear: [setting.key] }).then(() => `Cleared ${setting.key}.`);

function override(setting) {
  const attributes = { name: "value", rows: 4, "aria-label": "Value, as YAML", spellcheck: "false" };
  const body = [note(prose(setting.meaning)), h("textarea", attributes, setting.value)];
  return ask(setting.key, "Override", body, async ({ value }) => {
    await change(setting, { set: { [setting.key]: value } });
    return `${setting.key} is overridden.`;
  });
}
