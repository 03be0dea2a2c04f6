import Chart from "chart.js/auto";
import { app, products } from "../shop.js";

const items = await products(6);
app.innerHTML = `<h1>Prices</h1><div style="width: 800px"><canvas></canvas></div><p>Updated every week.</p>`;
new Chart(app.querySelector("canvas"), {
  type: "bar",
  data: { labels: items.map((it) => it.name), datasets: [{ label: "Price", data: items.map((it) => parseFloat(it.price)) }] },
});
