// A Cloudflare Worker. It sends only crawlers to prerender, and sends them to the site after all
// if it does not answer. PRERENDER_HOST is a name in your zone that points at the proxy nodes.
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

export default {
  async fetch(request, env) {
    if (goesToPrerender(request)) {
      const answer = await fetch(request, {
        cache: "no-store", // or the CDN could answer with a shell that it kept for a person
        cf: { resolveOverride: env.PRERENDER_HOST },
        signal: AbortSignal.timeout(PATIENCE_MS),
      }).catch(() => null);
      if (answer && !isUnreachable(answer)) return answer;
    }
    return fetch(request);
  },
};
