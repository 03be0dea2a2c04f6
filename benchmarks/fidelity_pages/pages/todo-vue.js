import { createApp } from "vue";
import { root } from "../todo.js";

createApp({
  data: () => ({ todos: [] }),
  template: `<header class="header"><a href="#/"><h1>todos</h1></a>
      <input class="new-todo" placeholder="What needs to be done?"></header>
    <main class="main" v-show="todos.length"><ul class="todo-list"></ul></main>
    <footer class="footer" v-show="todos.length"><a href="#/active">Active</a></footer>`,
}).mount(root);
