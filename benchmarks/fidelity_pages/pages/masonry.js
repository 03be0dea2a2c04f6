import imagesLoaded from "imagesloaded";
import Masonry from "masonry-layout";
import { app, each, products } from "../shop.js";

// The pictures have no size in the markup, so the layout depends on loading them.
app.innerHTML = `<h1>Gallery</h1><div>${each(await products(8), (it, n) => `<figure style="width: 320px; margin: 8px">
  <img src="/pictures/${n}.svg" alt=""><figcaption><a href="${it.url}">${it.name}</a></figcaption></figure>`)}</div>`;
imagesLoaded(app, () => new Masonry(app.lastChild));
