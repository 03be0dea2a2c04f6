import { LitElement, css, html } from "lit";
import { until } from "lit/directives/until.js";

class ShopCard extends LitElement {
  static styles = css`
    :host {
      color: rebeccapurple;
    }
  `;
  render = () => html`<slot name="name"></slot><slot></slot><section>Five stars</section>`;
}

class ShopProduct extends LitElement {
  async load() {
    const answer = await fetch(`/api${location.pathname}`);
    if (!answer.ok) {
      document.head.insertAdjacentHTML("beforeend", "<meta name=prerender-status-code content=404>");
      return html`<h1>Not found</h1>`;
    }
    const { name, price } = await answer.json();
    document.title = name;
    return html`<shop-card>
      <p>${price}</p>
      <a href="/products/2">Next</a>
      <h1 slot="name">${name}</h1>
    </shop-card>`;
  }
  render = () => until(this.load(), "Loading…");
}

customElements.define("shop-card", ShopCard);
customElements.define("shop-product", ShopProduct);
if (location.pathname === "/old") location.replace("/products/1");
else document.getElementById("app").replaceChildren(new ShopProduct());
