// What the renderer calls.

const TICK_MS = 20;

if (location.host === new URL(setup.site).host) {
  for (const [key, value] of Object.entries(setup.localStorage)) {
    if (localStorage.getItem(key) === null) localStorage.setItem(key, value);
  }
}

let firstError = "";
const noteError = (error) => (firstError ||= String(error ?? "").slice(0, 200).toWellFormed());
listen(window, "error", (event) => noteError(event.error ?? event.message));
listen(window, "unhandledrejection", (event) => noteError(event.reason));

const removedBy = (selectors) => new Set(selectors.flatMap(selectAll));

const agent = {
  /** Returns the page's state as soon as it looks finished, or else after `waitMs`. */
  async settle({ waitMs, idleMs, networkGoesOn, require, remove }) {
    const until = now() + waitMs;
    const network = { endedAt: now() - idleMs, goesOn: networkGoesOn };
    for (let wasQuiet = false; ; await sleep(TICK_MS)) {
      announceImages();
      // Quiet twice running, because on a busy machine time passes while work is still queued.
      const isQuietNow = isQuiet(network);
      const quiet = wasQuiet && isQuietNow;
      wasQuiet = isQuietNow;
      const mustAnswer = destination !== null || (now() >= until && quiet === isQuietNow);
      if (!quiet && !mustAnswer) continue;
      const ready = typeof window.prerenderReady === "boolean" ? window.prerenderReady : null;
      const missing = require.filter((selector) => !selectAll(selector).length);
      if ((ready === false || missing.length) && !mustAnswer) continue;
      return {
        ...survey(removedBy(remove)),
        url: location.href,
        parsed: document.readyState !== "loading",
        quiet,
        ready,
        missing,
        expecting: isExpecting(),
        lazy: mayBeLazy(),
        error: firstError,
        destination,
        declared: declarations(),
        declared_on_leaving: declaredOnLeaving,
      };
    }
  },

  reveal,

  capture: ({ remove, url }) => serialise(removedBy(remove), url).toWellFormed(),
};

Object.defineProperty(window, setup.agent, { value: Object.freeze(agent) });
