// Brings animations to their end. Those that the browser runs are skipped forward, and those that
// a script draws frame by frame are waited for.

const SHORT_ANIMATION_MS = 2000;
// An animation's end may start the next one. A chain that is longer than this is a loop.
const MAX_SKIPS = 8;
// A change this soon after an animation frame or a fast timer is taken to be that one's work.
const FRAME_WORK_MS = 100;
// An element that changes for longer never stops. Text gets more time, for figures that count up.
const MOTION_MS = { text: 6000, looks: 3000 };

const motions = new WeakMap(); // element → {began, last}
let lastFrame = -Infinity;
let lastMotion = -Infinity;
let skipsLeft = MAX_SKIPS;
let skipped = []; // the animations whose end the page has not yet been told of

/** Records a change to an element, which is motion if frame after frame makes one. */
function noteMotion(element, kind) {
  const at = now();
  if (at - lastFrame > FRAME_WORK_MS) return;
  const motion = motions.get(element) ?? { began: at };
  motions.set(element, motion);
  motion.last = at;
  if (motion.began < lastFrame && at - motion.began < MOTION_MS[kind]) lastMotion = at;
}
wrap(CanvasRenderingContext2D.prototype, "clearRect", (clear, context, args) => {
  noteMotion(context.canvas, "looks");
  return clear(...args);
});

function isEndlesslyMoving(element) {
  const motion = motions.get(element);
  return motion?.last - motion?.began >= MOTION_MS.looks && now() - motion.last < PATIENCE_MS;
}

const allAnimations = () => allRoots().flatMap((root) => root.getAnimations());

/** Returns when an animation ends, or Infinity if it repeats for ever or is tied to scrolling. */
function endOf(animation) {
  const end = animation.effect?.getComputedTiming().endTime;
  return typeof end === "number" && animation.playbackRate ? end : Infinity;
}

/** Finishes short animations, whose end may show the content. Returns whether there were any. */
function skipAnimations() {
  if (skipped.length) return true;
  if (!skipsLeft) return false;
  const short = allAnimations().filter(
    (animation) => animation.playState === "running" && endOf(animation) <= SHORT_ANIMATION_MS,
  );
  for (const animation of short) animation.finish();
  if (!short.length) return false;
  skipsLeft--;
  skipped = short;
  nextFrame().then(() => (skipped = [])); // their events are sent with the next frame
  return true;
}

/** Returns, by element, the CSS that `animate()` leaves in force without writing it to the DOM. */
function stylesLeftByAnimations() {
  const styles = new Map();
  for (const animation of allAnimations()) {
    const { effect, currentTime, playState } = animation;
    const isFromCss = animation instanceof CSSAnimation || animation instanceof CSSTransition;
    if (isFromCss || endOf(animation) === Infinity || effect.pseudoElement) continue;
    const isRunning = playState === "running";
    if (isRunning) animation.currentTime = animation.playbackRate > 0 ? endOf(animation) : 0;
    const names = new Set(effect.getKeyframes().flatMap(Object.keys));
    for (const timing of ["offset", "computedOffset", "easing", "composite"]) names.delete(timing);
    const properties = [...names].map((name) =>
      name.startsWith("--") ? name : name.replace(/[A-Z]/g, "-$&").toLowerCase(),
    );
    styles.set(effect.target, (styles.get(effect.target) ?? "") + computedCss(effect.target, properties));
    if (isRunning) animation.currentTime = currentTime;
  }
  return styles;
}
