// A Cloudflare Worker. It sends only crawlers to prerender, and sends them to the site after all
// if it does not answer. PRERENDER_HOST is a name in your zone that points at the proxy nodes.
// It needs a compatibility date of 2024-11-11 or later, for `cache`.
import patterns from "./crawlers.mjs";

const CRAWLER = new RegExp(patterns.join("|"), "i");
const RENDERER = /prerender|rendertron/i;
const PATIENCE_MS = 15_000; // longer than serve.miss_wait

function goesToPrerender({ method, headers }) {
  const agent = headers.get("User-Agent") ?? "";
  const isRenderer = RENDERER.test(agent) || headers.has("X-Prerender");
  return (method === "GET" || method === "HEAD") && CRAWLER.test(agent) && !isRenderer;
}

// 520 and above are Cloudflare's own words for a server that it could not reach.
const isUnreachable = ({ status }) => status === 502 || status === 504 || status >= 520;

async function askPrerender(request, host) {
  // Not AbortSignal.timeout, which would also cut off a body that is still arriving.
  const waiting = new AbortController();
  const tooLate = () => waiting.abort(new Error(`no answer within ${PATIENCE_MS} ms`));
  const timer = setTimeout(tooLate, PATIENCE_MS);
  try {
    const answer = await fetch(request, {
      cache: "no-store", // or the CDN could answer with a shell that it kept for a person
      cf: { resolveOverride: host },
      signal: waiting.signal,
    });
    if (!isUnreachable(answer)) return answer;
    await answer.body?.cancel();
    throw new Error(`status ${answer.status}`);
  } finally {
    clearTimeout(timer);
  }
}

export default {
  async fetch(request, env) {
    if (goesToPrerender(request)) {
      try {
        return await askPrerender(request, env.PRERENDER_HOST);
      } catch (error) {
        // Without the query, which may hold a secret.
        const path = new URL(request.url).pathname;
        console.warn(JSON.stringify({ event: "prerender_failed", path, reason: String(error) }));
      }
    }
    return fetch(request);
  },
};
