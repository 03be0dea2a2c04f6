// The admin API. Every answer is strict: reading a field or a series that it lacks is an error.

const READS = /^(Get|List|Explain|Search|Export)/;
// How long a call may stay silent. A change may have a million rows to write.
const READ_SECONDS = 10;
const CHANGE_SECONDS = 120;

// Tabs share the session's cookie, so each tells the others when it signs in or out.
const otherTabs = new BroadcastChannel("session");
let current = { holder: null, csrf: "" };

export class Refusal extends Error {}

/** Find out who is signed in. Whenever that changes, the window gets a `session` event. */
export async function checkSession() {
  adopt(await sessionCall("GET"));
}

export async function signIn(token) {
  adopt(await sessionCall("POST", { token }));
  otherTabs.postMessage("changed");
}

export async function signOut() {
  await checkSession(); // another tab may have replaced it
  if (current.holder) adopt(await sessionCall("DELETE"));
  otherTabs.postMessage("changed");
}

otherTabs.onmessage = () => checkSession().catch(() => adopt({ holder: "", csrf: "" }));

export async function call(method, request = {}, patience = undefined) {
  let last;
  for await (last of stream(method, request, patience));
  return last;
}

/** The items of every page of a list. */
export async function callAll(method, itemsOf) {
  const items = [];
  let token = "";
  do {
    const page = await call(method, { page_size: 1000, page_token: token });
    items.push(...itemsOf(page));
    token = page.next_page_token;
  } while (token);
  return items;
}

/** Yields each message of an answer, and gives up after `patience` seconds without one. */
export async function* stream(method, request = {}, patience = undefined) {
  const isRead = READS.test(method);
  const limit = deadline(patience ?? (isRead ? READ_SECONDS : CHANGE_SECONDS), isRead);
  try {
    const post = () => send("POST", `api/${method}`, request, limit);
    let response = await post();
    if (response.status === 401 || response.status === 403) {
      // It was not carried out. If another tab has renewed the same person's session, it can be.
      const { holder } = current;
      adopt(await sessionCall("GET"), "Your session has ended.");
      if (holder && holder === current.holder) response = await post();
    }
    if (!response.ok) throw new Refusal(await response.text());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read; !(read = await reader.read().catch(limit.fail)).done; limit.extend()) {
      const lines = (unfinished + read.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines) {
        const message = JSON.parse(line, (_, value) => strict(value, method));
        if (typeof message === "string") throw new Refusal(message);
        yield message;
      }
    }
  } finally {
    limit.end();
  }
}

function adopt(session, reason = "") {
  const isAnother = session.holder !== current.holder;
  current = session;
  if (isAnother)
    dispatchEvent(new CustomEvent("session", { detail: { holder: session.holder, reason } }));
}

async function sessionCall(method, body) {
  const limit = deadline(READ_SECONDS, true);
  try {
    const response = await send(method, "session", body, limit);
    if (!response.ok) throw new Refusal(await response.text());
    return await response.json();
  } finally {
    limit.end();
  }
}

function send(method, path, body, { signal, fail }) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": current.csrf };
  return fetch(path, { method, headers, signal, body: JSON.stringify(body) }).catch(fail);
}

/** Aborts a request that has been silent for too long, and words its failure. */
function deadline(seconds, isRead) {
  const controller = new AbortController();
  let timer;
  const extend = () => {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(), seconds * 1000);
  };
  extend();
  return {
    signal: controller.signal,
    extend,
    end() {
      clearTimeout(timer);
      controller.abort();
    },
    fail() {
      const what = controller.signal.aborted ? `has not answered in ${seconds} s` : "is not answering";
      const doubt = isRead ? "" : "; the audit log will show whether this took effect";
      throw new Refusal(`the control plane ${what}${doubt}`);
    },
  };
}

function strict(value, method) {
  if (value?.constructor !== Object) return value;
  return new Proxy(value, {
    get(target, name) {
      // `await` looks for `then` on whatever it is given.
      if (name in target || typeof name === "symbol" || name === "then") return target[name];
      throw new TypeError(`the answer of ${method} declares no "${name}"`);
    },
  });
}
