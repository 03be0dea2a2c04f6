import { axisBottom, scaleBand, select } from "d3";
import { app, products } from "../shop.js";

const items = await products(6);
const x = scaleBand(items.map((it) => it.name), [0, 900]).padding(0.2);
select(app).append("h1").text("Prices");
const svg = select(app).append("svg").attr("width", 900).attr("height", 440);
svg.append("g").attr("transform", "translate(0, 400)").call(axisBottom(x));
svg.selectAll("rect").data(items).join("rect")
  .attr("x", (it) => x(it.name)).attr("width", x.bandwidth()).attr("y", 400).attr("fill", "steelblue")
  .transition().delay((_, n) => n * 200).duration(1500)
  .attr("y", (it) => 400 - parseFloat(it.price) * 20).attr("height", (it) => parseFloat(it.price) * 20);
