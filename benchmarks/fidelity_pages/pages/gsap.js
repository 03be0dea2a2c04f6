import { gsap } from "gsap";
import { ScrollTrigger } from "gsap/ScrollTrigger";
import { app, each, products } from "../shop.js";

gsap.registerPlugin(ScrollTrigger);
app.innerHTML = `<h1>Our story</h1><p>Since the first kiln</p>
  ${each(await products(5), (it) => `<section style="height: 500px"><a href="${it.url}">${it.name}</a> ${it.blurb}</section>`)}`;
gsap.timeline().from("h1", { opacity: 0, x: -200, duration: 1.2 }).from("h1 + p", { opacity: 0, duration: 1.2 });
for (const section of app.querySelectorAll("section")) gsap.from(section, { autoAlpha: 0, x: 80, scrollTrigger: section });
