import { allComponents, provideFluentDesignSystem } from "@fluentui/web-components";
import { app, each, products } from "../shop.js";

provideFluentDesignSystem().register(allComponents);
const items = await products(4);
app.innerHTML = `<h1>Mugs</h1><fluent-accordion>${each(items, (it, n) => `<fluent-accordion-item ${n ? "" : "expanded"}>
    <span slot="heading">${it.name}</span>${it.blurb}</fluent-accordion-item>`)}</fluent-accordion>
  <fluent-anchor appearance="accent" href="/basket">Basket</fluent-anchor><fluent-checkbox checked>Gift wrap</fluent-checkbox>
  <fluent-data-grid></fluent-data-grid>`;
app.querySelector("fluent-data-grid").rowsData = items.map(({ name, price }) => ({ name, price }));
