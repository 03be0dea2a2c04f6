// Buttons, forms and dialogs. Each does its work once, however it is pressed.

import { stream } from "./api.js";
import { h, route, update } from "./dom.js";
import { count } from "./format.js";
import { complaint, refresh } from "./live.js";

const NOTICE_MS = 7000;
// A button stays disabled, and in its place, for as long as a double click may take.
const DOUBLE_CLICK_MS = 400;

/**
 * A button. `work` resolves to a sentence that says what was done, or to nothing, and throws if
 * it was not done. `object` names what it acts on, where the label alone does not.
 */
export function action(label, work, { style = "", object = "" } = {}) {
  const name = object && `${label} ${object}`;
  const click = (event) => perform(event.currentTarget, work);
  const attributes = { type: "button", key: name || label, "aria-label": name || null, click };
  return h(`button.${style}`, attributes, label);
}

/** A form whose `work` is given its fields, and the button that submitted it. */
export function form(work, ...children) {
  const submit = (event) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target, event.submitter));
    perform(event.submitter ?? event.target, () => work(fields));
  };
  return h("form.row", { submit }, children);
}

/** A form whose fields are the parameters of a view. Choosing from a list or a box submits it. */
export function filters(view, ...children) {
  const submit = (event) => {
    event.preventDefault();
    const address = route(view, Object.fromEntries(new FormData(event.target)));
    if (location.hash === address) refresh();
    else location.hash = address;
  };
  const change = (event) =>
    event.target.matches("select, [type=checkbox]") && event.currentTarget.requestSubmit();
  return h("form.filters.row", { submit, change }, children);
}

/**
 * Ask before doing `work`, and resolve to what that resolves to, or to nothing if it is cancelled.
 * If `work` is refused, the dialog stays and says why.
 */
export function ask(title, verb, body, work, style = "primary") {
  const problem = h("p.problem", { role: "alert" });
  const agree = h(`button.${style}`, verb);
  let outcome = "";
  const submit = async (event) => {
    event.preventDefault();
    if (agree.ariaDisabled) return;
    agree.ariaDisabled = "true";
    outcome = work(Object.fromEntries(new FormData(event.target)));
    try {
      await outcome;
      dialog.close();
    } catch (error) {
      if (!dialog.open) return; // whoever asked reports it
      outcome = "";
      update(problem, complaint(error));
    }
    agree.ariaDisabled = null;
  };
  const cancel = h("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const content = [h("h2", title), body, problem, h("div.row", cancel, agree)];
  const dialog = h("dialog", { "aria-label": title }, h("form.stack", { submit }, content));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(outcome);
    });
  });
}

/** Have the browser save text, given in parts, as a file. */
export function save(file, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), NOTICE_MS);
}

/** A button that saves the files which an export streams. */
export function download(label, method, request) {
  return action(label, async () => {
    const [files, urls] = [new Map(), []];
    for await (const chunk of stream(method, request)) {
      if (!files.has(chunk.file)) files.set(chunk.file, []);
      files.get(chunk.file).push(new Blob([chunk.text]));
      urls.push(chunk.urls);
    }
    for (const [file, parts] of files) save(file, parts);
    return `Exported ${count(urls.reduce((a, b) => a + b, 0), "URL")}.`;
  });
}

/** Remove every dialog and notice, which may show what the next person should not see. */
export function dismissAll() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  update(document.getElementById("notices"));
}

async function perform(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // not `disabled`, which would drop the keyboard's focus
  const settled = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_MS));
  try {
    const done = await work();
    if (done) notify(done);
  } catch (error) {
    notify(complaint(error), "bad");
  }
  await settled;
  // Until the page shows the new state, the button would act on the old one.
  await refresh();
  control.ariaDisabled = null;
}

/** A notice of success goes by itself. One of failure stays until it is dismissed. */
function notify(text, style = "") {
  const close = h("button.quiet", { "aria-label": "Dismiss", click: () => notice.remove() }, "×");
  const notice = h(`p.${style}`, h("span", text), close);
  document.getElementById("notices").append(notice);
  if (!style) setTimeout(() => notice.remove(), NOTICE_MS);
}

// The second click of a double click may land on a button that the first has put there, and so may
// the repeats of a held key.
function refuseRepeat(event) {
  const isRepeat = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (isRepeat && event.target.closest("button:not(.quiet)")) {
    event.preventDefault();
    event.stopPropagation();
  }
}
addEventListener("click", refuseRepeat, { capture: true });
addEventListener("keydown", refuseRepeat, { capture: true });
