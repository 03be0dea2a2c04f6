// What the pages share: the shop's data, and the element that each one fills.

export const app = document.getElementById("app");
export const get = async (path) => (await fetch(path)).json();
export const products = (count) => get(`/api/products?count=${count}`);
export const each = (items, write) => items.map(write).join("");
export const addCss = (css) => document.head.insertAdjacentHTML("beforeend", `<style>${css}</style>`);

export const SOURCE = `function total(items) {
  // Prices are in cents.
  let sum = 0;

  for (const { price, count } of items) {
    if (count > 0) sum += price * count;
  }
  return sum;
}`;
