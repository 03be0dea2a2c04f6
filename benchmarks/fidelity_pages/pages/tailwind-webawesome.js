import "@awesome.me/webawesome/dist/styles/themes/default.css";
import "@awesome.me/webawesome/dist/components/badge/badge.js";
import "@awesome.me/webawesome/dist/components/button/button.js";
import "@awesome.me/webawesome/dist/components/callout/callout.js";
import "@awesome.me/webawesome/dist/components/card/card.js";
import "@tailwindcss/browser";
import { app, each, products } from "../shop.js";

app.innerHTML = `<main class="p-8 space-y-4"><h1 class="text-3xl font-bold">Mugs</h1><wa-callout>Free delivery</wa-callout>
  <div class="grid grid-cols-2 md:grid-cols-3 gap-4">${each(await products(6), (it) => `<wa-card>
    <h2 slot="header" class="text-xl text-teal-700">${it.name}</h2>
    <div class="space-y-2 *:italic"><p>${it.blurb}</p><p class="hidden md:block">In stock <wa-badge>${it.price}</wa-badge></p></div>
    <wa-button slot="footer" variant="brand" href="${it.url}">Buy</wa-button></wa-card>`)}</div></main>`;
