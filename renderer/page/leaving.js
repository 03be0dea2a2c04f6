// Holds the page in place when it navigates, and notes where to. The renderer decides what follows.

const DECLARATIONS = [
  'head meta[name="prerender-status-code" i]',
  'head meta[name="prerender-header" i]',
  'meta[name="render:status_code" i]',
  'meta[name="render:header" i]',
].join();

const declarations = () =>
  [...document.querySelectorAll(DECLARATIONS)].map((tag) => [tag.name.toLowerCase(), tag.content]);

let destination = null;
let declaredOnLeaving = [];

listen(navigation, "navigate", (event) => {
  // A router may clear the head on its way to the next route, and the redirect's tags with it.
  if (!declaredOnLeaving.length) declaredOnLeaving = declarations();
  if (event.destination.sameDocument) return;
  const { url } = event.destination;
  const isRedirect = url.startsWith("http") && event.downloadRequest === null && !event.formData;
  if (isRedirect) destination ??= url;
  event.preventDefault();
});
