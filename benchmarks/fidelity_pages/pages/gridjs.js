import "gridjs/dist/theme/mermaid.css";
import { Grid } from "gridjs";
import { app } from "../shop.js";

app.innerHTML = "<h1>Stock</h1><div></div>";
const server = { url: "/api/products?count=40", then: (items) => items.map((it) => [it.name, it.price]) };
new Grid({ columns: ["Name", "Price"], server, pagination: true, sort: true, search: true }).render(app.lastChild);
