import "@ionic/core/css/ionic.bundle.css";
import { initialize } from "@ionic/core/components";
import { defineCustomElement as ionApp } from "@ionic/core/components/ion-app.js";
import { defineCustomElement as badge } from "@ionic/core/components/ion-badge.js";
import { defineCustomElement as button } from "@ionic/core/components/ion-button.js";
import { defineCustomElement as content } from "@ionic/core/components/ion-content.js";
import { defineCustomElement as header } from "@ionic/core/components/ion-header.js";
import { defineCustomElement as input } from "@ionic/core/components/ion-input.js";
import { defineCustomElement as item } from "@ionic/core/components/ion-item.js";
import { defineCustomElement as label } from "@ionic/core/components/ion-label.js";
import { defineCustomElement as list } from "@ionic/core/components/ion-list.js";
import { defineCustomElement as title } from "@ionic/core/components/ion-title.js";
import { defineCustomElement as toolbar } from "@ionic/core/components/ion-toolbar.js";
import { app, each, products } from "../shop.js";

initialize();
for (const define of [ionApp, badge, button, content, header, input, item, label, list, title, toolbar]) define();
app.innerHTML = `<ion-app><ion-header><ion-toolbar color="primary"><ion-title>Mugs</ion-title></ion-toolbar></ion-header>
  <ion-content><ion-list>
    <ion-item><ion-input label="Your postcode" helper-text="For delivery times" value="AB1"></ion-input></ion-item>
    ${each(await products(6), (it) => `<ion-item href="${it.url}"><ion-label><h2>${it.name}</h2><p>${it.blurb}</p></ion-label>
      <ion-badge slot="end">${it.price}</ion-badge></ion-item>`)}
  </ion-list><ion-button href="/basket">Basket</ion-button></ion-content></ion-app>`;
document.documentElement.classList.add("hydrated");
