import "quill/dist/quill.snow.css";
import Quill from "quill";
import { SOURCE, app } from "../shop.js";

app.innerHTML = "<div></div>";
new Quill(app.firstChild, { theme: "snow", readOnly: true, modules: { toolbar: false } }).setContents([
  { insert: "Care guide" }, { insert: "\n", attributes: { header: 1 } },
  { insert: "Wash " }, { insert: "by hand", attributes: { bold: true } }, { insert: "\n", attributes: { list: "bullet" } },
  { insert: "Ask us", attributes: { link: "/contact" } }, { insert: "\n", attributes: { list: "bullet" } },
  ...SOURCE.split("\n").flatMap((line) => [{ insert: line }, { insert: "\n", attributes: { "code-block": true } }]),
]);
