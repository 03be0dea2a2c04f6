import { javascript } from "@codemirror/lang-javascript";
import { EditorView, basicSetup } from "codemirror";
import { SOURCE, app } from "../shop.js";

app.innerHTML = "<h1>Try it</h1>";
new EditorView({ doc: SOURCE, extensions: [basicSetup, javascript()], parent: app });
