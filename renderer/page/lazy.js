// Sets off what waits to be scrolled into view. Observers are told that their targets are in
// sight, which needs no painting. Only a page that listens for scrolling is really scrolled.

const MAX_SCREENS = 25;

const unseen = new Map(); // observer → the targets that it has not seen yet
const observerCallbacks = new WeakMap();
const revealed = new WeakSet();
const scrollers = new Set(); // what has a scroll listener: elements, and the document
const scrolledTo = new WeakMap();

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

wrap(EventTarget.prototype, "addEventListener", (add, target, args) => {
  if (args[0] === "scroll") scrollers.add(target instanceof Element ? target : document);
  return add(...args);
});

// Images are not fetched, but many pages show one only after its load event.
const awaitedImages = new Set();
const loadedSources = new WeakMap();
const imageSource = Object.getOwnPropertyDescriptor(HTMLImageElement.prototype, "src");
wrap(imageSource, "set", (set, image, [source]) => (awaitedImages.add(image), set(source)));
Object.defineProperty(HTMLImageElement.prototype, "src", imageSource);
HTMLImageElement.prototype.decode = async () => {};

function announceImages() {
  for (const image of [...awaitedImages, ...document.getElementsByTagName("img")]) {
    awaitedImages.delete(image);
    if (!image.src.startsWith("http") || loadedSources.get(image) === image.src) continue;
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
  const boxes = unscrolled();
  for (const box of boxes) {
    for (let top = scrolledTo.get(box) ?? 0, bottom = bottomOf(box); top < bottom; await nextFrame()) {
      top = Math.min(top + screenOf(box), bottom);
      scrolledTo.set(box, top);
      box.scrollTo({ top, behavior: "instant" });
    }
  }
  return boxes.length > 0;
}

/** One round. Returns whether it set anything off. */
async function reveal() {
  const observed = revealObserved();
  return (await scrollThrough()) || observed;
}
