// The admin API. Every answer is strict: reading a field or a series that it lacks is an error.

let csrf = "";

export class Refusal extends Error {}

/** Resolves to whoever is now signed in, or "". */
export async function session(method = "GET", body = undefined) {
  const described = await (await send(method, "session", body)).json();
  csrf = described.csrf;
  return described.holder;
}

export async function call(method, request = {}) {
  let last;
  for await (last of stream(method, request));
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

export async function* stream(method, request = {}) {
  const response = await send("POST", `api/${method}`, request);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let unfinished = "";
    for (let read; !(read = await reader.read().catch(unreachable)).done;) {
      const lines = (unfinished + read.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines) {
        const message = JSON.parse(line, (_, value) => strict(value, method));
        if (typeof message === "string") throw new Refusal(message);
        yield message;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

async function send(method, path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(
    unreachable,
  );
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

function unreachable() {
  throw new Refusal("the control plane is not answering");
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
