// Sets off what waits to be scrolled into view. Observers are told that their targets are in
// sight, which needs no painting. Only a page that listens for scrolling is really scrolled.

const MAX_SCREENS = 25;

const unseen = new Map(); // observer → the targets that it has not seen yet
const observerCallbacks = new WeakMap();
const revealed = new WeakSet();
let listensForScroll = false;
let scrolledTo = 0;

wrap(window, "IntersectionObserver", (create, _, [callback, options]) => {
  const observer = create((entries) => {
    for (const entry of entries) if (entry.isIntersecting) unseen.get(observer)?.delete(entry.target);
    // What has been revealed stays so, or a list would unload it again.
    const news = entries.filter((entry) => entry.isIntersecting || !revealed.has(entry.target));
    if (news.length) callback.call(observer, news, observer);
  }, options);
  observerCallbacks.set(observer, callback);
  return observer;
});
wrap(IntersectionObserver.prototype, "observe", (observe, observer, [target]) => {
  observe(target);
  unseen.set(observer, (unseen.get(observer) ?? new Set()).add(target));
});
wrap(IntersectionObserver.prototype, "unobserve", (unobserve, observer, [target]) => {
  unobserve(target);
  unseen.get(observer)?.delete(target);
});
wrap(IntersectionObserver.prototype, "disconnect", (disconnect, observer) => {
  disconnect();
  unseen.delete(observer);
});

for (const target of [window, document]) {
  target.addEventListener = function (...args) {
    listensForScroll ||= args[0] === "scroll";
    return EventTarget.prototype.addEventListener.apply(this ?? target, args);
  };
}

// Images are not fetched, but many pages show one only after its load event.
const awaitedImages = new Set();
const loadedSources = new WeakMap();
const imageSource = Object.getOwnPropertyDescriptor(HTMLImageElement.prototype, "src");
wrap(imageSource, "set", (set, image, [source]) => (awaitedImages.add(image), set(source)));
Object.defineProperty(HTMLImageElement.prototype, "src", imageSource);

function announceImages() {
  for (const image of [...awaitedImages, ...document.images]) {
    awaitedImages.delete(image);
    if (!image.src.startsWith("http") || loadedSources.get(image) === image.src) continue;
    loadedSources.set(image, image.src);
    image.dispatchEvent(new Event("load"));
    lastChange = now();
  }
}

const watchesScrolling = () => Boolean(listensForScroll || window.onscroll || document.onscroll);
const mayBeLazy = () => watchesScrolling() || [...unseen.values()].some((targets) => targets.size);

function inSight(target) {
  const box = target.getBoundingClientRect();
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

function revealObserved() {
  let any = false;
  for (const [observer, targets] of [...unseen]) {
    const shown = [...targets].filter((target) => target.getClientRects().length);
    if (!shown.length) continue;
    any = true;
    for (const target of shown) targets.delete(target), revealed.add(target);
    queueMicrotask(() => observerCallbacks.get(observer).call(observer, shown.map(inSight), observer));
  }
  return any;
}

async function scrollThrough() {
  if (!watchesScrolling()) return false;
  const height = document.scrollingElement?.scrollHeight ?? 0;
  const bottom = Math.min(height - innerHeight, MAX_SCREENS * innerHeight);
  if (scrolledTo >= bottom) return false;
  while (scrolledTo < bottom) {
    scrolledTo = Math.min(scrolledTo + innerHeight, bottom);
    scrollTo({ top: scrolledTo, behavior: "instant" });
    await nextFrame();
  }
  return true;
}

/** One round. Returns whether it set anything off. */
async function reveal() {
  const observed = revealObserved();
  return (await scrollThrough()) || observed;
}
