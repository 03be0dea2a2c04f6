// The frame: signing in, the navigation, and which view an address shows.
//
// api      calls Admin                 live    self-refreshing regions, buttons, forms, dialogs
// dom      builds elements             parts   panels, tiles and tables; also chart and diff
// views/   one function for each page, from its address's parameters to its elements

import { session } from "./api.js";
import { fill, h, route } from "./dom.js";
import { action, complaint, keepingFocus } from "./live.js";
import { audit } from "./views/audit.js";
import { health } from "./views/health.js";
import { inspector } from "./views/inspector.js";
import { invalidations } from "./views/invalidations.js";
import { negative } from "./views/negative.js";
import { probe } from "./views/probe.js";
import { queue } from "./views/queue.js";
import { settings } from "./views/settings.js";
import { sitemaps } from "./views/sitemaps.js";
import { traffic } from "./views/traffic.js";
import { urls } from "./views/urls.js";

const PAGES = {
  health: ["Health", health],
  traffic: ["Traffic", traffic],
  queue: ["Queue", queue],
  probe: ["Probe", probe],
  negative: ["Negative cache", negative],
  urls: ["URLs", urls],
  sitemaps: ["Sitemaps", sitemaps],
  invalidations: ["Invalidations", invalidations],
  settings: ["Settings", settings],
  audit: ["Audit log", audit],
};
const THEMES = ["auto", "light", "dark"];

const app = document.getElementById("app");
const brand = () =>
  h("div.brand", h("img", { src: "static/mark.svg", alt: "", width: 22, height: 22 }), "prerender");

function showSignIn(trouble = "") {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const token = h("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    required: true,
  });
  const problem = h("p.problem", { role: "alert" }, trouble);
  const submit = (event) => {
    event.preventDefault();
    session("POST", { token: token.value }).then(showFrame, (error) =>
      fill(problem, complaint(error)),
    );
  };
  const hint = h(
    "p.soft",
    "Sign in with the token that ",
    h("code", "prerender token"),
    " prints.",
  );
  fill(
    app,
    h(
      "form.panel.sign-in",
      { submit },
      brand(),
      hint,
      token,
      problem,
      h("button.primary", "Sign in"),
    ),
  );
  token.focus();
}

function showFrame(holder) {
  const links = Object.entries(PAGES).map(([name, [title]]) =>
    h("a", { href: route(name) }, title),
  );
  const signOut = action("Sign out", () => session("DELETE").then(() => showSignIn()), "quiet");
  const skip = h(
    "button.skip",
    { click: () => app.querySelector("h1").focus() },
    "Skip to the content",
  );
  const footer = h("footer", h("span", holder), themeSwitch(), signOut);
  fill(
    app,
    skip,
    h("div.frame", h("aside.side", brand(), finder(), h("nav", links), footer), h("main")),
  );
  showView();
}

function showView() {
  const main = app.querySelector("main");
  if (!main) return;
  const [asked, query] = location.hash.slice(2).split("?");
  const name = asked === "url" ? "urls" : Object.hasOwn(PAGES, asked) ? asked : "health";
  const [title, view] = asked === "url" ? ["URL", inspector] : PAGES[name];
  for (const link of app.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === route(name) ? "page" : null;
  document.title = `${title} · prerender`;
  // A new filter or period for the same view leaves the keyboard where it was.
  const staysPut = main.dataset.view === title && main.contains(document.activeElement);
  main.dataset.view = title;
  keepingFocus(main, view(Object.fromEntries(new URLSearchParams(query))));
  if (!staysPut || !main.contains(document.activeElement)) main.querySelector("h1").focus();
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
  const apply = () => fill(button, `Theme: ${document.documentElement.dataset.theme}`);
  button.addEventListener("click", () => {
    const next =
      THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
    localStorage.theme = document.documentElement.dataset.theme = next;
    apply();
  });
  return apply();
}

addEventListener("hashchange", showView);
addEventListener("signedout", () => app.querySelector("main") && showSignIn());
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("find")?.focus();
  }
});

document.documentElement.dataset.theme = localStorage.theme ?? "auto";
session().then(
  (holder) => (holder ? showFrame(holder) : showSignIn()),
  (error) => showSignIn(complaint(error)),
);
