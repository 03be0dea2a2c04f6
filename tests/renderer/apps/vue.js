import { Suspense, createApp, defineAsyncComponent, h } from "vue";
import { RouterLink, RouterView, createRouter, createWebHistory } from "vue-router";

const Reviews = defineAsyncComponent(() => import("./vue-reviews.js"));

const Product = {
  props: ["id"],
  async setup({ id }) {
    const answer = await fetch(`/api/products/${id}`);
    if (!answer.ok) {
      document.head.insertAdjacentHTML("beforeend", "<meta name=render:status_code content=404>");
      return () => h("h1", "Not found");
    }
    const { name, price } = await answer.json();
    document.title = name;
    const next = h(RouterLink, { to: "/products/2" }, () => "Next");
    return () => h("main", [h("h1", name), h("p", price), next, h(Reviews)]);
  },
};

const routes = [
  { path: "/products/:id", component: Product, props: true },
  { path: "/old", redirect: "/products/1" },
];
const page = ({ Component }) => Component && h(Suspense, () => h(Component));

createApp(() => h(RouterView, page))
  .use(createRouter({ history: createWebHistory(), routes }))
  .mount("#app");
