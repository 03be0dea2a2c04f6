import { CountUp } from "countup.js";
import { app } from "../shop.js";

app.innerHTML = `<h1>In figures</h1><p>Mugs sold: <b id="sold"></b></p>
  <div style="height: 1800px"></div><p>Happy customers: <b id="happy">0</b></p>`;
new CountUp("sold", 125000, { duration: 3 }).start();
new IntersectionObserver(([{ isIntersecting }], observer) => {
  if (isIntersecting) observer.disconnect(), new CountUp("happy", 9870).start();
}).observe(document.getElementById("happy"));
