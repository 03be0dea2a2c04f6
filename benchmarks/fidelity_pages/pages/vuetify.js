import "vuetify/dist/vuetify.css";
import { createApp } from "vue";
import { createVuetify } from "vuetify/dist/vuetify.esm.js";
import { app, products } from "../shop.js";

const items = await products(25);
createApp({
  data: () => ({ items, headers: [{ title: "Name", key: "name" }, { title: "Price", key: "price" }] }),
  template: `<v-app><v-app-bar title="The shop" color="primary" /><v-main>
    <v-card :title="items[0].name" :text="items[0].blurb"><v-btn :href="items[0].url">Buy</v-btn><v-chip>New</v-chip></v-card>
    <v-data-table :items="items" :headers="headers" /></v-main></v-app>`,
}).use(createVuetify()).mount(app);
