// The frame of a to-do app in the TodoMVC style: a heading, one field and an empty list.
import "todomvc-app-css/index.css";
import { app } from "./shop.js";

app.outerHTML = `<section class="todoapp"></section>
  <footer class="info"><p>Double-click to edit a todo</p><p>Part of <a href="/">the demos</a></p></footer>`;
export const root = document.querySelector(".todoapp");

fetch("/learn.json"); // optional, and a 404 here
