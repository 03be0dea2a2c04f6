import "highlight.js/styles/github-dark.css";
import hljs from "highlight.js/lib/common";
import { SOURCE, app } from "../shop.js";

app.innerHTML = `<article><h1>Totals</h1><p>Call <code>total</code> with the basket.</p><pre><code class="language-js"></code></pre></article>`;
app.querySelector("pre code").textContent = SOURCE;
hljs.highlightAll();
