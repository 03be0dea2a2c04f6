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

// Scrolling has taken the page's content away if more than this share of its first screen has gone.
const MAX_LOST_SHARE = 0.25;

let arrival = null; // the snapshot and the first screen's text, from before we scrolled

function keepsFirstScreen(removed) {
  const size = (texts) => texts.join("").length;
  const shown = new Set(displayedTexts(removed, { firstScreenOnly: false }));
  // A placeholder is meant to go, and a changed figure is newer than the one that it replaced.
  const lost = arrival.texts.filter((text) => !shown.has(text));
  return arrival.wasLoading || size(lost) <= Math.max(40, MAX_LOST_SHARE * size(arrival.texts));
}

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
      const content = survey(removedBy(remove));
      // A page with little to show that listens to its frames may be waiting for one of them.
      const isHeld = content.short && ready === null && (listensForMessages || window.onmessage) && awaitsFrame();
      if (isHeld && !mustAnswer) {
        await sleep(5 * TICK_MS);
        continue;
      }
      return {
        ...content,
        url: location.href,
        parsed: document.readyState !== "loading",
        quiet: quiet && !isHeld,
        animating: isAnimating(),
        frame_loading: isFrameLoading(),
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
  returnToArrival,

  /**
   * Returns the snapshot, or null if it needs `sheets`, the URL and text of each stylesheet.
   * With `isArrival`, the snapshot is only kept, in case scrolling then takes content away.
   */
  capture({ remove, url, sheets, isArrival }) {
    const removed = removedBy(remove);
    if (arrival && !keepsFirstScreen(removed)) return arrival.html;
    const snapshot = serialise(removed, url, sheets && new Map(Object.entries(sheets)), arrival);
    if (!snapshot || !isArrival) return snapshot && snapshot.html;
    const texts = displayedTexts(removed, { firstScreenOnly: true });
    arrival = { ...snapshot, texts, wasLoading: survey(removed).loading };
    return "";
  },
};

Object.defineProperty(window, setup.agent, { value: Object.freeze(agent) });
