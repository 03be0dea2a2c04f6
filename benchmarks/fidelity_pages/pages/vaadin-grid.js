import "@vaadin/grid";
import { app, products } from "../shop.js";

app.innerHTML = `<h1>Stock</h1><vaadin-grid style="height: 600px"><vaadin-grid-column path="name"></vaadin-grid-column>
  <vaadin-grid-column path="price"></vaadin-grid-column></vaadin-grid>`;
app.querySelector("vaadin-grid").items = await products(300);
