import { LitElement, css, html } from "lit";
import { addCss, app, each, products } from "../shop.js";

addCss(`h2 { color: orange } shop-card > p + p { font-style: italic } shop-card::part(tag) { color: green }
  shop-card:not(:defined) { visibility: hidden }`);
customElements.define("shop-card", class extends LitElement {
  static properties = { name: {} };
  static styles = css`
    :host { display: block; margin: 8px; padding: 8px; border: 1px solid; --edge: 3px }
    :host([sale]) { background: mistyrose }
    p { color: gray; font-size: 12px }
    h2 { border: var(--edge) solid navy; border-top-width: 0; margin: 0 }
    ::slotted(a) { font-weight: bold }`;
  render() {
    return html`<h2>${this.name}</h2><slot></slot><p>Ships in two days <span part="tag">New</span></p>`;
  }
});
app.innerHTML = each(await products(4), (it, n) => `<shop-card name="${it.name}" ${n % 2 ? "sale" : ""}>
  <p>${it.blurb}</p><p>${it.price}</p><a href="${it.url}">Details</a></shop-card>`);
