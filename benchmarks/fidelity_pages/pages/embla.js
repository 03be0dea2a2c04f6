import EmblaCarousel from "embla-carousel";
import { addCss, app, each, products } from "../shop.js";

addCss(`.track { display: flex } .track > * { flex: 0 0 40%; height: 200px; background: azure } .seen { color: teal }`);
app.innerHTML = `<h1>Featured</h1><div style="overflow: hidden"><div class="track">
  ${each(await products(8), (it) => `<div><a href="${it.url}">${it.name}</a><p>${it.price}</p></div>`)}</div></div>`;
const carousel = EmblaCarousel(app.lastChild);
carousel.on("slidesInView", () =>
  carousel.slideNodes().forEach((slide, n) => slide.classList.toggle("seen", carousel.slidesInView().includes(n))));
carousel.scrollTo(2);
