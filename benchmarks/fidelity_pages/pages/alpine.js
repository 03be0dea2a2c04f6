import Alpine from "alpinejs";
import { app, products } from "../shop.js";

window.products = products;
app.innerHTML = `<div x-data="{ items: [], open: false }" x-init="items = await products(6); open = true">
  <h1>Price list</h1>
  <table x-show="open" x-transition.duration.500ms><thead><tr><th>Name</th><th>Price</th></tr></thead><tbody>
    <template x-for="it in items"><tr><td><a :href="it.url" x-text="it.name"></a></td><td x-text="it.price"></td></tr></template>
  </tbody></table></div>`;
Alpine.start();
