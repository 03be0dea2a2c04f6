import { init } from "echarts";
import { app, products } from "../shop.js";

app.innerHTML = `<h1>Sales by glaze</h1><div style="height: 500px"></div>`;
const data = (await products(5)).map((it) => ({ name: it.name, value: parseFloat(it.price) }));
init(app.lastChild).setOption({ legend: {}, series: [{ type: "pie", data }] });
