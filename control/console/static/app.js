// The frame: signing in, the navigation, and which view an address shows.
//
// api       calls Admin, and keeps the session     dom     builds elements, and updates them in place
// live      keeps the open page current            parts   panels, tiles and tables
// controls  buttons, forms and dialogs             also    chart, checks, format, paging and snapshot
// views/    one function for each page, from its address's parameters to its elements

import { checkSession, signIn, signOut } from "./api.js";
import { action, dismissAll } from "./controls.js";
import { h, route, update } from "./dom.js";
import { complaint, dataAge, stopLive } from "./live.js";
import { alerts } from "./views/alerts.js";
import { audit } from "./views/audit.js";
import { compare } from "./views/compare.js";
import { crawlers, fetches } from "./views/crawlers.js";
import { health } from "./views/health.js";
import { inspector } from "./views/inspector.js";
import { invalidations } from "./views/invalidations.js";
import { negative } from "./views/negative.js";
import { overview } from "./views/overview.js";
import { pass } from "./views/pass.js";
import { probe } from "./views/probe.js";
import { queue } from "./views/queue.js";
import { findings, report } from "./views/report.js";
import { settings } from "./views/settings.js";
import { sitemaps } from "./views/sitemaps.js";
import { traffic } from "./views/traffic.js";
import { urls } from "./views/urls.js";

// A page with `under` has no link of its own in the navigation.
const PAGES = {
  overview: { title: "Overview", view: overview },
  report: { title: "Site report", view: report },
  findings: { title: "Site report", view: findings, under: "report" },
  crawlers: { title: "Crawlers", view: crawlers },
  fetches: { title: "Crawlers", view: fetches, under: "crawlers" },
  urls: { title: "URLs", view: urls },
  url: { title: "URL", view: inspector, under: "urls" },
  traffic: { title: "Traffic", view: traffic },
  health: { title: "Health", view: health, startsGroup: true },
  queue: { title: "Queue", view: queue },
  probe: { title: "Probe", view: probe },
  pass: { title: "Pass", view: pass, under: "probe" },
  negative: { title: "Negative cache", view: negative },
  alerts: { title: "Alerts", view: alerts },
  sitemaps: { title: "Sitemaps and crawls", view: sitemaps, startsGroup: true },
  invalidations: { title: "Invalidations", view: invalidations },
  compare: { title: "Compare", view: compare },
  settings: { title: "Settings", view: settings },
  audit: { title: "Audit log", view: audit },
};
const THEMES = ["auto", "light", "dark"];

const app = document.getElementById("app");
const brand = () =>
  h("div.brand", h("img", { src: "static/mark.svg", alt: "", width: 22, height: 22 }), "prerender");

function showSignIn(trouble) {
  const token = h("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    required: true,
  });
  const problem = h("p.problem", { role: "alert" }, trouble);
  const submit = (event) => {
    event.preventDefault();
    signIn(token.value).catch((error) => update(problem, complaint(error)));
  };
  const hint = h("p.soft", "Sign in with the token that ", h("code", "prerender token"), " prints.");
  const content = [brand(), hint, token, problem, h("button.primary", "Sign in")];
  app.replaceChildren(h("form.panel.sign-in", { submit }, content));
  document.title = "Sign in · prerender";
  token.focus();
}

function showFrame(holder) {
  const links = Object.entries(PAGES)
    .filter(([, page]) => !page.under)
    .map(([name, page]) => h(page.startsGroup ? "a.apart" : "a", { href: route(name) }, page.title));
  const skip = h("button.skip", { click: () => app.querySelector("h1").focus() }, "Skip to the content");
  // Only a narrow screen shows this button, and hides the rest behind it.
  const toggle = () => (menu.ariaExpanded = menu.ariaExpanded !== "true");
  const menu = h("button.menu", { "aria-expanded": "false", click: toggle }, "Menu");
  const leave = action("Sign out", signOut, { style: "quiet" });
  const footer = h("footer", h("span", holder), themeSwitch(), leave);
  const nav = h("nav", { click: () => (menu.ariaExpanded = "false") }, links);
  const side = h("aside.side", brand(), menu, finder(), nav, footer);
  app.replaceChildren(skip, h("div.frame", side, h("main", { tabindex: -1 })));
  showView();
}

function showView() {
  const main = app.querySelector("main");
  if (!main) return;
  const [, asked, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  const name = Object.hasOwn(PAGES, asked) ? asked : "overview";
  const { title, view, under = name } = PAGES[name];
  for (const link of app.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === route(under) ? "page" : null;
  app.querySelector(".menu").ariaExpanded = "false";
  document.title = `${title} · prerender`;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  // A new filter, period or page of the same view leaves the keyboard where it was.
  const focused = main.dataset.view === name && document.activeElement;
  if (!focused) {
    stopLive();
    main.replaceChildren();
    scrollTo(0, 0);
  }
  main.dataset.view = name;
  update(main, dataAge, view(Object.fromEntries(new URLSearchParams(query))));
  for (const form of main.querySelectorAll("form.filters")) form.reset();
  (main.contains(focused || null) ? focused : main.querySelector("h1")).focus();
}

/** A URL or a path opens the inspector, and any other text searches. */
function finder() {
  const input = h("input", {
    id: "find",
    "aria-label": "Find a URL",
    "aria-keyshortcuts": "/",
    placeholder: "Find a URL (/)",
  });
  const submit = (event) => {
    event.preventDefault();
    const text = input.value.trim();
    input.value = "";
    location.hash = /^(\/|https?:)/.test(text)
      ? route("url", { url: text })
      : route("urls", { query: text });
  };
  return h("form", { submit, role: "search" }, input);
}

function themeSwitch() {
  const button = h("button.quiet");
  const apply = () => update(button, `Theme: ${document.documentElement.dataset.theme}`);
  button.addEventListener("click", () => {
    const next =
      THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
    localStorage.theme = document.documentElement.dataset.theme = next;
    apply();
  });
  return apply();
}

addEventListener("hashchange", showView);
addEventListener("session", ({ detail: { holder, reason } }) => {
  stopLive();
  dismissAll();
  if (holder) showFrame(holder);
  else showSignIn(reason);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, dialog")) {
    event.preventDefault();
    app.querySelector(".menu")?.setAttribute("aria-expanded", "true");
    document.getElementById("find")?.focus();
  }
});

document.documentElement.dataset.theme = localStorage.theme ?? "auto";
checkSession().catch((error) => showSignIn(complaint(error)));
