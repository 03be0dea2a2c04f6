import "prismjs/themes/prism.css";
import Prism from "prismjs";
import { SOURCE, app, each } from "../shop.js";

Prism.manual = true;
// One element for each line, as documentation sites lay code out.
const line = (code) => `<div class="token-line">${Prism.highlight(code, Prism.languages.js) || "<br>"}</div>`;
app.innerHTML = `<h1>Totals</h1><pre class="language-js"><code>${each(SOURCE.split("\n"), line)}</code></pre>`;
