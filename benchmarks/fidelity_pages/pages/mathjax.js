import { app } from "../shop.js";

app.innerHTML = String.raw`<h1>Cooling</h1><p>Tea cools as \(e^{-kt}\), and so</p>
  \[T = \sqrt{\frac{a_1}{2}} + \sum_{i=1}^n x_i\]<p>after a while.</p>`;
document.head.append(Object.assign(document.createElement("script"), { src: "/node_modules/mathjax/es5/tex-svg.js" }));
