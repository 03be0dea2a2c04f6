// The states of a URL, in the order of its life, and what each means.

export const STATES = {
  fresh: "rendered, and not due yet",
  due: "waiting for a renderer",
  leased: "being rendered",
  retrying: "its last render failed",
  held: "its route's renders look broken",
  redirected: "it leads elsewhere",
  suppressed: "gone, or not for indexing",
  born_too_old: "past max_age when it was listed",
  aged_out: "passed max_age while it waited",
  deferred: "behind a cap or the disk limit",
};
