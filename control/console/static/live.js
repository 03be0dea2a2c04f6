// Parts of a view that keep themselves current, and the controls that change something.

import { Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

const REFRESH_MS = 5000;
// A pointer left on a chart must not keep old figures up for good.
const LONGEST_HOLD_MS = 30_000;
const NOTICE_MS = 7000;
const FOCUSABLE = "a, button, input, select, [tabindex]";

/** An element that shows what `load` resolves to, for as long as it is on the page. */
export function live(load, { repeats = true } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const content = h("div.stack");
  const region = h("div.stack.live", { "aria-busy": "true", refresh }, problem, content);
  let timer;
  let latest = 0;
  let began;

  async function refresh() {
    const turn = ++latest;
    began = performance.now();
    clearTimeout(timer);
    const failure = await load()
      .then((children) => {
        if (turn === latest) keepingFocus(content, children);
      })
      .catch(complaint);
    if (turn !== latest) return;
    fill(problem, failure);
    content.classList.toggle("outdated", Boolean(failure)); // old figures must not look current
    region.removeAttribute("aria-busy");
    // A large store answers slowly, and must not be kept busy by an open tab.
    if (repeats) timer = setTimeout(tick, Math.max(REFRESH_MS, 10 * (performance.now() - began)));
  }

  function tick() {
    if (!region.isConnected) return;
    const isBeingRead =
      (!getSelection().isCollapsed || region.querySelector("svg:is(:hover, :focus-visible)")) &&
      performance.now() - began < LONGEST_HOLD_MS;
    const isBeingUsed = region.querySelector("[aria-disabled]");
    if (document.hidden || isBeingRead || isBeingUsed) timer = setTimeout(tick, 1000);
    else refresh();
  }

  refresh();
  return region;
}

/** A button. `work` resolves to a sentence that says what was done, or to nothing. */
export function action(label, work, style = "") {
  const button = h(
    `button.${style}`,
    { type: "button", click: () => perform(button, work) },
    label,
  );
  return button;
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

/** Resolves to whether the operator agreed. If `work` is refused, the dialog stays and says why. */
export function ask(title, verb, body, work = async () => {}) {
  const problem = h("p.problem", { role: "alert" });
  const submit = (event) => {
    event.preventDefault();
    work().then(
      () => dialog.close("agreed"),
      (error) => fill(problem, complaint(error)),
    );
  };
  const cancel = h("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const buttons = h("div.row", cancel, h("button.primary", verb));
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form.stack", { submit }, h("h2", title), body, problem, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    });
  });
}

export function complaint(error) {
  if (!(error instanceof Refusal)) reportError(error);
  return /^\S*[._]/.test(error.message) ? error.message : sentence(error.message);
}

async function perform(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // not `disabled`, which would drop the keyboard's focus
  try {
    const done = await work();
    if (done) notify(done);
  } catch (error) {
    notify(complaint(error), "bad");
  }
  control.ariaDisabled = null;
  for (const region of document.querySelectorAll(".live"))
    region.dispatchEvent(new Event("refresh"));
}

function notify(text, style = "") {
  const notice = h(`p.${style}`, text);
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

export function keepingFocus(element, children) {
  const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  fill(element, children);
  element.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}
