import "katex/dist/katex.css";
import renderMath from "katex/contrib/auto-render";
import { app } from "../shop.js";

app.innerHTML = String.raw`<h1>Volume</h1><p>A litre is \(10^3\) millilitres, and a cone holds</p>
  \[V = \frac{\pi r^2 h}{3}\]<p>where \(r\) is its radius.</p>`;
renderMath(app);
