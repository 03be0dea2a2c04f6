import "@splidejs/splide/css";
import Splide from "@splidejs/splide";
import { app, each, products } from "../shop.js";

app.innerHTML = `<h1>Featured</h1><section class="splide"><div class="splide__track"><ul class="splide__list">
  ${each(await products(5), (it, n) => `<li class="splide__slide"><img data-splide-lazy="/pictures/${n}.svg" alt="">
    <p><a href="${it.url}">${it.name}</a></p></li>`)}</ul></div></section>`;
new Splide(".splide", { perPage: 3, lazyLoad: "sequential" }).mount();
