import { register } from "swiper/element/bundle";
import { app, each, products } from "../shop.js";

register();
app.innerHTML = `<h1>Featured</h1><swiper-container slides-per-view="3" navigation="true" pagination="true" loop="true">
  ${each(await products(7), (it) => `<swiper-slide style="height: 300px; background: linen">
    <h2><a href="${it.url}">${it.name}</a></h2><p>${it.blurb}</p></swiper-slide>`)}</swiper-container>`;
