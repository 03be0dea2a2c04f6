import { createRoot } from "react-dom/client";
import { root } from "../todo.js";

createRoot(root).render(
  <>
    <header className="header">
      <h1>todos</h1>
      <input className="new-todo" placeholder="What needs to be done?" />
    </header>
    <main className="main"><ul className="todo-list" /></main>
  </>,
);
