// Is the page still at work? What happens for the first time is waited for. What goes on
// happening (polling, animation, an open stream) is waited for only while the page keeps growing.

const QUIET_MS = 40;
const PATIENCE_MS = 1000;
const FAST_TIMER_MS = 200;
const SHORT_TIMER_MS = 2000;
const LONG_TIMER_MS = 10_000;
// A frame may answer its page some time after it has loaded.
const FRAME_REPLY_MS = 3000;

const now = performance.now.bind(performance);
const nativeTimeout = setTimeout.bind(window);
const nativeFrame = requestAnimationFrame.bind(window);
const listen = Function.call.bind(EventTarget.prototype.addEventListener);
const sleep = (ms) => new Promise((resolve) => nativeTimeout(resolve, ms));
const nextFrame = () => new Promise(nativeFrame);

const timers = new Map(); // id → {delay, repeats}
const firedTimers = new Set();
const callbacks = new Set(); // animation frames, idle callbacks and scheduled tasks
const operations = new Set();
const streams = new Set();
let lastChange = 0;
let lastProgress = 0;
let largestSize = 0;
let measuredAt = -1;

const changes = new MutationObserver((records) => {
  lastChange = now();
  if (lastChange - lastFrame > FRAME_WORK_MS) return;
  for (const { type, target } of records) {
    noteMotion(type === "characterData" ? (parentOf(target) ?? target) : target, type === "attributes" ? "looks" : "text");
  }
});
const EVERYTHING = { subtree: true, childList: true, characterData: true, attributes: true };
changes.observe(document, EVERYTHING);

function watchShadow(root) {
  shadowRoots.set(root.host, root);
  changes.observe(root, EVERYTHING);
  return root;
}
wrap(Element.prototype, "attachShadow", (attach, _, args) => watchShadow(attach(...args)));

/** The parser attaches those that the server rendered, without calling `attachShadow`. */
function watchDeclaredShadows(tree) {
  for (const root of select(tree, "*").map(openShadowOf)) {
    if (root) watchDeclaredShadows(watchShadow(root));
  }
}
listen(document, "DOMContentLoaded", () => watchDeclaredShadows(document));

for (const name of ["setTimeout", "setInterval"]) {
  wrap(window, name, (schedule, _, [handler, wait, ...rest]) => {
    const run = typeof handler === "function" ? handler : () => (0, eval)(handler);
    const delay = Number(wait) || 0;
    // A loop makes a new closure for each turn, but its source and its delay stay the same.
    const signature = `${delay} ${Function.prototype.toString.call(run).slice(0, 200)}`;
    const timer = { delay, repeats: firedTimers.has(signature) };
    const id = schedule(() => {
      firedTimers.add(signature);
      if (timer.repeats && delay <= FAST_TIMER_MS) lastFrame = now();
      timer.repeats = true;
      if (name === "setTimeout") timers.delete(id);
      run.apply(window, rest);
    }, wait);
    timers.set(id, timer);
    return id;
  });
}
for (const name of ["clearTimeout", "clearInterval"]) {
  wrap(window, name, (clear, _, [id]) => (timers.delete(id), clear(id)));
}

for (const kind of ["AnimationFrame", "IdleCallback"]) {
  wrap(window, `request${kind}`, (request, _, [callback, ...rest]) => {
    const run = (...args) => {
      callbacks.delete(kind + id);
      if (kind === "AnimationFrame") lastFrame = now();
      callback(...args);
    };
    const id = request(run, ...rest);
    callbacks.add(kind + id);
    return id;
  });
  wrap(window, `cancel${kind}`, (cancel, _, [id]) => (callbacks.delete(kind + id), cancel(id)));
}

wrap(Scheduler.prototype, "postTask", (post, _, args) => {
  const task = post(...args);
  callbacks.add(task);
  return task.finally(() => callbacks.delete(task));
});

// React renders a large tree in slices that message each other, and changes the DOM only at the end.
let slices = 0;
wrap(MessagePort.prototype, "postMessage", (post, _, args) => {
  slices = window.event?.type === "message" ? slices + 1 : 0;
  lastChange = now();
  if (slices > 2) lastProgress = lastChange;
  return post(...args);
});

/** Keeps what a method returns in `pending` until it fires one of the `endings`. */
function trackUntil(pending, owner, name, endings) {
  wrap(owner, name, (create, _, args) => {
    const source = create(...args);
    pending.add(source);
    for (const ending of endings) listen(source, ending, () => pending.delete(source));
    if (pending === streams) lastProgress = now();
    return source;
  });
}
trackUntil(operations, IDBFactory.prototype, "open", ["success", "error", "blocked"]);
trackUntil(operations, IDBDatabase.prototype, "transaction", ["complete", "abort"]);
trackUntil(streams, window, "WebSocket", ["close"]);
trackUntil(streams, window, "EventSource", ["error"]);
trackUntil(streams, window, "Worker", ["error"]);

function noteGrowth() {
  if (measuredAt === lastChange) return;
  measuredAt = lastChange;
  let size = elementsNamed("*").length + textOf(theBody() ?? theRoot()).length;
  for (const [host, root] of shadowRoots) if (host.isConnected) size += textOf(root).length;
  if (size > largestSize) [largestSize, lastProgress] = [size, Math.max(lastProgress, lastChange)];
}

const hasTimer = (test) => [...timers.values()].some(test);

const loadedFrames = new WeakMap(); // iframe → the source that it has loaded
let lastFrameLoad = -Infinity;
const noteFrameLoad = ({ target }) => {
  if (!(target instanceof HTMLIFrameElement) || !target.src.startsWith("http")) return;
  loadedFrames.set(target, target.src);
  lastFrameLoad = now();
};
listen(document, "load", noteFrameLoad, true);

const isFrameLoading = () =>
  select(document, 'iframe[src]:not([loading="lazy" i], [srcdoc])').some(
    (frame) => frame.src.startsWith("http") && loadedFrames.get(frame) !== frame.src,
  );

/** Whether a frame could still start the app, as one that checks the session does. */
const awaitsFrame = () =>
  isFrameLoading() || (lastProgress < lastFrameLoad && now() - lastFrameLoad < FRAME_REPLY_MS);

const goesOn = () => streams.size > 0 || callbacks.size > 0 || hasTimer((t) => t.delay <= PATIENCE_MS);

/** Whether a script is in the middle of an animation that may yet end. */
const isAnimating = () => goesOn() && now() - lastMotion < PATIENCE_MS;

/** `network` tells when a request that mattered last ended, and whether others go on. */
function isQuiet(network) {
  if (document.readyState === "loading") return false;
  noteGrowth();
  const isPatient = now() - Math.max(lastProgress, lastMotion, network.endedAt) < PATIENCE_MS;
  if (isPatient && now() - Math.max(lastChange, network.endedAt) < QUIET_MS) return false;
  if (skipAnimations()) {
    lastChange = lastProgress = now();
    return false;
  }
  if (window.prerenderReady === true) return true;
  if (operations.size || hasTimer((t) => !t.repeats && t.delay <= SHORT_TIMER_MS)) return false;
  return !(isPatient && (network.goesOn || goesOn()));
}

/** Whether anything is left that could yet fill an empty page. */
const isExpecting = () =>
  streams.size > 0 || hasTimer((timer) => timer.delay <= LONG_TIMER_MS) || awaitsFrame();
