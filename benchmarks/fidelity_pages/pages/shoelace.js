import "@shoelace-style/shoelace/dist/themes/light.css";
import "@shoelace-style/shoelace/dist/shoelace.js";
import { addCss, app, each, products } from "../shop.js";

addCss(`:not(:defined) { visibility: hidden } body { font-family: sans-serif } sl-card { width: 300px }
  sl-card::part(header) { background: lavender }`);
app.innerHTML = `<h1>Mugs</h1>
  <sl-breadcrumb><sl-breadcrumb-item href="/">Home</sl-breadcrumb-item><sl-breadcrumb-item>Mugs</sl-breadcrumb-item></sl-breadcrumb>
  <sl-alert open variant="success">Free delivery this week</sl-alert>
  ${each(await products(4), (it) => `<sl-card><strong slot="header">${it.name}</strong>
    <p>${it.blurb} <sl-badge pill>${it.price}</sl-badge></p><sl-rating value="3" readonly></sl-rating>
    <sl-button slot="footer" variant="primary" href="${it.url}">Buy</sl-button></sl-card>`)}
  <sl-tab-group><sl-tab slot="nav" panel="a">Care</sl-tab><sl-tab slot="nav" panel="b">Returns</sl-tab>
    <sl-tab-panel name="a">Wash by hand</sl-tab-panel><sl-tab-panel name="b">Thirty days</sl-tab-panel></sl-tab-group>
  <sl-details summary="Is it safe in an oven?" open>Up to a moderate heat.</sl-details>
  <sl-input label="Postcode" value="AB1"></sl-input><sl-switch checked>Gift wrap</sl-switch>`;
