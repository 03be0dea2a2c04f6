import { createResource } from "solid-js";
import html from "solid-js/html";
import { render } from "solid-js/web";
import { app, products } from "../shop.js";

render(() => {
  const [items] = createResource(() => products(8));
  const row = (it) => html`<dt><a href=${it.url}>${it.name}</a></dt><dd>${it.blurb}</dd>`;
  return html`<main><h1>Glossary</h1><dl>${() => items()?.map(row)}</dl></main>`;
}, app);
