import "bootstrap/dist/css/bootstrap.css";
import { Collapse } from "bootstrap";
import $ from "jquery";
import { app, each, products } from "../shop.js";

const cards = each(await products(6), (it) => `<div class="col-4"><div class="card card-body m-2">
  <h2 class="h5">${it.name}<span class="badge text-bg-primary">${it.price}</span></h2>${it.blurb}
  <a class="btn btn-success" href="${it.url}">Buy</a></div></div>`);
$(app).html(`<main class="container"><h1>Shop</h1><p class="d-md-none">Swipe for more</p>
  <div class="collapse alert alert-info">Free delivery this week</div><div class="row">${cards}</div></main>`);
$(".card").hide().fadeIn(1600);
new Collapse(".collapse");
