import { createApp } from "vue";
import { addCss, app, products } from "../shop.js";

addCss(`.v-enter-active, .v-leave-active { transition: opacity .6s } .v-enter-from, .v-leave-to { opacity: 0 }
  li { padding: 6px; color: seagreen }`);
createApp({
  data: () => ({ items: null }),
  async mounted() { this.items = await products(12); },
  template: `<h1>Our mugs and cups</h1>
    <Transition mode="out-in">
      <p v-if="!items">Fetching the newest range for you</p>
      <ul v-else><li v-for="it in items"><a :href="it.url">{{ it.name }}</a> {{ it.price }}</li></ul>
    </Transition>`,
}).mount(app);
