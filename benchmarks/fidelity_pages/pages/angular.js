import "@angular/compiler";
import { Component, ViewEncapsulation, provideZonelessChangeDetection, signal } from "@angular/core";
import { bootstrapApplication } from "@angular/platform-browser";
import { app, products } from "../shop.js";

const Card = Component({
  selector: "shop-card",
  inputs: ["item"],
  encapsulation: ViewEncapsulation.ShadowDom,
  styles: `:host { display: block; margin: 8px; background: aliceblue } p { color: gray }`,
  template: `<a [href]="item.url">{{ item.name }}</a><p>{{ item.blurb }}</p><ng-content />`,
})(class {});
const Price = Component({
  selector: "shop-price",
  styles: `:host { display: block; font-weight: bold }`,
  template: `<ng-content />`,
})(class {});
const Root = Component({
  selector: "shop-root",
  imports: [Card, Price],
  template: `<h1>Range</h1>@for (it of items(); track it.url) {
    <shop-card [item]="it"><shop-price>{{ it.price }}</shop-price><shop-price>Delivered</shop-price></shop-card> }`,
})(class {
  items = signal([]);
  constructor() { products(6).then((items) => this.items.set(items)); }
});

app.innerHTML = "<shop-root></shop-root>";
bootstrapApplication(Root, { providers: [provideZonelessChangeDetection()] });
