// Holds the page in place when it navigates, and notes where to. The renderer decides what follows.

const DECLARATIONS = [
  'head meta[name="prerender-status-code" i]',
  'head meta[name="prerender-header" i]',
  'meta[name="render:status_code" i]',
  'meta[name="render:header" i]',
].join();

const declarations = () =>
  select(document, DECLARATIONS).map((tag) => [tag.name.toLowerCase(), tag.content]);

let isScrolling = false;
let triedToMove = false; // whether the page changed its path while we scrolled it
let destination = null;
let declaredOnLeaving = [];

listen(navigation, "navigate", (event) => {
  // Whatever our own scrolling sets off, the page stays at the URL that a visitor arrives at.
  if (isScrolling) {
    triedToMove ||= new URL(event.destination.url).pathname !== location.pathname;
    return event.preventDefault();
  }
  // A router may clear the head on its way to the next route, and the redirect's tags with it.
  if (!declaredOnLeaving.length) declaredOnLeaving = declarations();
  if (event.destination.sameDocument) return;
  const { url } = event.destination;
  const isRedirect = url.startsWith("http") && event.downloadRequest === null && !event.formData;
  if (isRedirect) destination ??= url;
  event.preventDefault();
});
