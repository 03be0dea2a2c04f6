import Typed from "typed.js";
import { app } from "../shop.js";

app.innerHTML = `<h1>We make <span></span></h1><p>In a small workshop by the sea.</p>`;
new Typed("h1 span", { strings: ["cups", "mugs that last"], typeSpeed: 50, backSpeed: 30, showCursor: false });
