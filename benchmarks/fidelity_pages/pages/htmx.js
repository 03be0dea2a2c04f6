import htmx from "htmx.org";
import { app } from "../shop.js";

app.innerHTML = `<h1>Reviews</h1><div hx-get="/fragment/first" hx-trigger="load"></div>
  <div style="height: 2500px"></div><div hx-get="/fragment/second" hx-trigger="revealed">&nbsp;</div>`;
htmx.process(app);
