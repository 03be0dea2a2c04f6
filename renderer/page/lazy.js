// Sets off what waits to be scrolled into view. Observers are told that their targets are in
// sight, which needs no painting. Only a page that listens for scrolling is really scrolled.
// Afterwards the page is taken back to where a visitor arrives.

const MAX_SCREENS = 25;

const unseen = new Map(); // observer → the targets that it has not seen yet
const inView = new Map(); // observer → the targets that are really in sight
const misled = new Map(); // observer → the targets that we have told it are in sight
const observerCallbacks = new WeakMap();
const revealed = new WeakSet();
const scrollers = new Set(); // what has a scroll listener: elements, and the document
const scrolledTo = new WeakMap();
const scrolledFrom = new Map();
let listensForMessages = false;

wrap(window, "IntersectionObserver", (create, _, [callback, options]) => {
  const observer = create((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) unseen.get(observer)?.delete(target);
      if (!isScrolling) inView.get(observer)?.[isIntersecting ? "add" : "delete"](target);
    }
    // What has been revealed stays so, or a list would unload it again.
    const news = entries.filter((entry) => entry.isIntersecting || !revealed.has(entry.target));
    if (news.length) callback.call(observer, news, observer);
  }, options);
  observerCallbacks.set(observer, callback);
  return observer;
});
wrap(IntersectionObserver.prototype, "observe", (observe, observer, [target]) => {
  observe(target);
  if (!inView.has(observer)) inView.set(observer, new Set());
  unseen.set(observer, (unseen.get(observer) ?? new Set()).add(target));
});
wrap(IntersectionObserver.prototype, "unobserve", (unobserve, observer, [target]) => {
  unobserve(target);
  inView.get(observer)?.delete(target);
  misled.get(observer)?.delete(target);
  unseen.get(observer)?.delete(target);
});
wrap(IntersectionObserver.prototype, "disconnect", (disconnect, observer) => {
  disconnect();
  unseen.delete(observer);
  inView.delete(observer);
});

wrap(EventTarget.prototype, "addEventListener", (add, target, args) => {
  if (args[0] === "scroll") scrollers.add(target instanceof Element ? target : document);
  if (args[0] === "message" && (target ?? window) === window) listensForMessages = true;
  return add(...args);
});

// Images are not fetched, but many pages show one only after its load event.
const awaitedImages = new Set();
const loadedSources = new WeakMap();
wrapAccessor(HTMLImageElement, "src", "set", (set, image, [url]) => (awaitedImages.add(image), set(url)));
HTMLImageElement.prototype.decode = async () => {};

// Components take an image that is not complete, or has no size, for a broken one.
const isAnnounced = (image) => loadedSources.get(image) === image.src;
wrapAccessor(HTMLImageElement, "complete", "get", (get, image) => get() || isAnnounced(image));
for (const [side, usual] of [["Width", 300], ["Height", 150]]) {
  const assumed = (image) => (isAnnounced(image) ? parseInt(attribute(image, side)) || usual : 0);
  wrapAccessor(HTMLImageElement, `natural${side}`, "get", (get, image) => get() || assumed(image));
}

function announceImages() {
  for (const image of [...awaitedImages, ...elementsNamed("img")]) {
    awaitedImages.delete(image);
    if (!image.src.startsWith("http") || isAnnounced(image)) continue;
    loadedSources.set(image, image.src);
    image.dispatchEvent(new Event("load"));
    lastChange = now();
  }
}

const screenOf = (box) => Math.min(box.clientHeight, innerHeight);
const bottomOf = (box) => Math.min(box.scrollHeight - box.clientHeight, MAX_SCREENS * screenOf(box));

/** The page, and panes that fill half the screen, if they are listened to and have more below. */
function unscrolled() {
  if (window.onscroll || document.onscroll) scrollers.add(document);
  const boxes = [...scrollers].map((it) => (it === document ? document.scrollingElement : it));
  return [...new Set(boxes)].filter(
    (box) => box?.clientHeight >= innerHeight / 2 && (scrolledTo.get(box) ?? 0) < bottomOf(box),
  );
}

const mayBeLazy = () => unscrolled().length > 0 || [...unseen.values()].some((them) => them.size);

function inSight(target) {
  const box = boxOf(target);
  return {
    target,
    time: now(),
    isIntersecting: true,
    intersectionRatio: 1,
    boundingClientRect: box,
    intersectionRect: box,
    rootBounds: new DOMRect(0, 0, innerWidth, Math.max(innerHeight, box.bottom)),
  };
}

const outOfSight = (target) => ({ ...inSight(target), isIntersecting: false, intersectionRatio: 0 });

function isBesideTheScreen(target) {
  const { top, left, right } = boxOf(target);
  return top < innerHeight && (left >= innerWidth || right <= 0);
}

const report = (observer, entries) =>
  queueMicrotask(() => observerCallbacks.get(observer).call(observer, entries, observer));

function revealObserved() {
  let any = false;
  for (const [observer, targets] of [...unseen]) {
    const shown = [...targets].filter((target) => clientRectsOf(target).length);
    if (!shown.length) continue;
    any = true;
    for (const target of shown) targets.delete(target), revealed.add(target);
    misled.set(observer, new Set([...(misled.get(observer) ?? []), ...shown]));
    report(observer, shown.map(inSight));
  }
  return any;
}

async function scrollThrough() {
  const boxes = unscrolled();
  for (const box of boxes) {
    if (!scrolledFrom.has(box)) scrolledFrom.set(box, box.scrollTop);
    for (let top = scrolledTo.get(box) ?? 0, bottom = bottomOf(box); top < bottom; await nextFrame()) {
      top = Math.min(top + screenOf(box), bottom);
      scrolledTo.set(box, top);
      box.scrollTo({ top, behavior: "instant" });
    }
  }
  return boxes.length > 0;
}

/** Does one round of revealing, and returns whether that set anything off. */
async function reveal() {
  [isScrolling, skipsLeft] = [true, MAX_SKIPS];
  const observed = revealObserved();
  return (await scrollThrough()) || observed;
}

/**
 * Scrolls back, so that windowed lists show their first rows, and tells observers what is really in
 * sight, so that menus mark the first section. Returns whether there was anything to undo.
 */
async function returnToArrival() {
  skipsLeft = MAX_SKIPS;
  for (const [box, top] of scrolledFrom) box.scrollTo({ top, behavior: "instant" });
  if (scrolledFrom.size) await nextFrame().then(nextFrame);
  let anyReported = false;
  for (const [observer, targets] of misled.size ? inView : []) {
    // These are level with the first screen but outside it, like a carousel's later slides.
    const beside = [...(misled.get(observer) ?? [])].filter((it) => !targets.has(it) && isBesideTheScreen(it));
    const entries = [...beside.map(outOfSight), ...[...targets].map(inSight)];
    if (entries.length) report(observer, entries);
    anyReported ||= entries.length > 0;
  }
  lastChange = now();
  return scrolledFrom.size > 0 || anyReported;
}
