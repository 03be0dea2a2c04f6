// Takes away what could block a tab, or write to it after its render has ended.

// Taken now, because a page may use these names for things of its own.
const { CSS, DOMRect, Event, Map, Node, Promise, Set, URL } = window;
const { getComputedStyle, queueMicrotask } = window;

/** Replaces a method or constructor with `around(original, self, args)`, keeping its looks. */
function wrap(owner, name, around) {
  owner[name] = new Proxy(owner[name], {
    apply: (original, self, args) => around((...given) => original.apply(self, given), self, args),
    construct: (original, args, target) =>
      around((...given) => Reflect.construct(original, given, target), null, args),
  });
}

/** Does the same for the "get" or "set" half of a property. */
function wrapAccessor(type, name, half, around) {
  const property = Object.getOwnPropertyDescriptor(type.prototype, name);
  wrap(property, half, around);
  Object.defineProperty(type.prototype, name, property);
}

window.open = () => null;
window.close = window.print = window.alert = () => {};
window.confirm = () => false;
window.prompt = () => null;
history.back = history.forward = history.go = () => {};
navigator.sendBeacon = () => true;

// These run on without their page, or reach the network past the gateway.
if (window.ServiceWorkerContainer) {
  ServiceWorkerContainer.prototype.register = () => Promise.reject(new Error("Rejected"));
}
for (const name of [
  "SharedWorker",
  "fetchLater",
  "RTCPeerConnection",
  "webkitRTCPeerConnection",
  "WebTransport",
]) {
  delete window[name];
}

for (const leaving of ["beforeunload", "pagehide", "unload", "visibilitychange", "freeze"]) {
  addEventListener(leaving, (event) => event.stopImmediatePropagation(), true);
}

// The same sequence on every visit to a URL, so that generated ids do not make a page look changed.
let seed = [...location.href].reduce((hash, c) => Math.imul(hash, 31) + c.charCodeAt(0), 7);
Math.random = () => {
  seed = (seed + 0x9e3779b9) | 0;
  let mixed = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
};
