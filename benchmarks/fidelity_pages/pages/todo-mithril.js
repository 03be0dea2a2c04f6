import m from "mithril";
import { root } from "../todo.js";

const todos = ["Buy mugs", "Wash them"];
const item = (text, done) =>
  m("li", { class: done ? "completed" : "" },
    m(".view", m("input.toggle[type=checkbox]", { checked: done }), m("label", text)));

m.route(root, "/", {
  "/": {
    view: () => [
      m("header.header", m("h1", "todos"), m("input.new-todo[placeholder=What next?]")),
      m("section.main", m("ul.todo-list", todos.map(item))),
      m("footer.footer", m("span.todo-count", m("strong", 1), " item left")),
    ],
  },
});
