import "@material/web/all.js";
import { app, each, products } from "../shop.js";

app.innerHTML = `<h1>Mugs</h1>
  <md-tabs><md-primary-tab active>New</md-primary-tab><md-primary-tab>Sale</md-primary-tab></md-tabs>
  <md-chip-set><md-filter-chip label="Blue" selected></md-filter-chip><md-filter-chip label="Green"></md-filter-chip></md-chip-set>
  <md-outlined-text-field label="Postcode" value="AB1"></md-outlined-text-field><md-checkbox checked></md-checkbox>
  <md-list>${each(await products(5), (it) => `<md-list-item type="link" href="${it.url}"><div slot="headline">${it.name}</div>
    <div slot="supporting-text">${it.blurb}</div><div slot="end">${it.price}</div></md-list-item><md-divider></md-divider>`)}</md-list>
  <md-filled-button href="/basket">Basket</md-filled-button>`;
