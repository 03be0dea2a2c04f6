// Going both ways through a long list.

import { h, route } from "./dom.js";
import { number } from "./format.js";

const PAGE_SIZE = 50;

/** The fields of a request for the page of a list that `token` names, and for its position. */
export const paged = (token) => ({ page_size: PAGE_SIZE, page_token: token, locate: true });

/** Says where a page of `shown` items lies in its list, with links to the pages on either side. */
export function pager(view, parameters, answer, shown) {
  const { total, before, previous_page_token: previous } = answer.position;
  const step = (label, exists, page) =>
    h("a.step", { key: label, href: exists ? route(view, { ...parameters, page }) : null }, label);
  const next = answer.next_page_token;
  const range = shown ? `${number(before + 1)} to ${number(before + shown)} of ` : "";
  return [
    total > 0 && h("span.soft", `${range}${number(total)}`),
    (before > 0 || next) && [step("Previous", before > 0, previous), step("Next", next, next)],
  ];
}

/** The way to a page of a list that the API reads only forwards, as the address keeps it. */
export class Trail {
  /** Each step is how many items come before a page, a dot, and the page's token. */
  #steps;

  constructor(text) {
    this.#steps = text.split(" ").filter(Boolean);
  }

  get request() {
    return { page_size: PAGE_SIZE, page_token: this.#steps.at(-1)?.split(".")[1] };
  }

  /** What `pager` needs to know of an answer. `total` may be older than the list. */
  locate({ next_page_token: next }, shown, total = 0) {
    const before = parseInt(this.#steps.at(-1)) || 0;
    return {
      next_page_token: next && [...this.#steps, `${before + shown}.${next}`].join(" "),
      position: {
        total: next ? Math.max(total, before + shown) : before + shown,
        before,
        previous_page_token: this.#steps.slice(0, -1).join(" "),
      },
    };
  }
}
