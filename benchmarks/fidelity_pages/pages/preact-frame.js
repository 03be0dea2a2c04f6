import { h, render } from "preact";
import { app, products } from "../shop.js";

// The app starts only when a hidden frame has checked the session, as with silent sign-in.
app.insertAdjacentHTML("afterend", `<footer>Terms and privacy</footer><iframe hidden src="/session-frame"></iframe>`);
addEventListener("message", async () => {
  const links = (await products(5)).map((it) => h("li", null, h("a", { href: it.url }, it.name)));
  render(h("main", null, h("h1", null, "Welcome back"), h("ol", null, links)), app);
});
