import "tabulator-tables/dist/css/tabulator.css";
import { TabulatorFull } from "tabulator-tables";
import { app, products } from "../shop.js";

app.innerHTML = "<h1>Stock</h1><div></div>";
new TabulatorFull(app.lastChild, {
  height: 600,
  data: await products(500),
  columns: [{ title: "Name", field: "name", formatter: "link", formatterParams: { urlField: "url" } }, { title: "Price", field: "price" }],
});
