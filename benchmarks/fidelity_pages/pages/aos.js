import "aos/dist/aos.css";
import AOS from "aos";
import LazyLoad from "vanilla-lazyload";
import { app, each, products } from "../shop.js";

app.innerHTML = each(await products(8), (it, n) => `<section data-aos="fade-up" style="height: 420px">
  <h2><a href="${it.url}">${it.name}</a></h2><img class="lazy" data-src="/pictures/${n}.svg" alt="${it.name}" width="320" height="200">
  <p>${it.blurb}</p></section>`);
AOS.init({ once: true, startEvent: "load" });
AOS.refresh(true);
new LazyLoad();
