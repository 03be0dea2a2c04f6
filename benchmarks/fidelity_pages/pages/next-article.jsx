import { useEffect, useRef } from "react";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

// A news page that becomes its next story, under that story's URL, as the reader scrolls.
function Story({ item, url }) {
  const article = useRef();
  useEffect(() => {
    new IntersectionObserver(([{ isIntersecting }]) => {
      if (!isIntersecting) return;
      history.replaceState(null, "", url);
      document.title = document.getElementById("reading").textContent = item.name;
    }).observe(article.current);
  }, []);
  return <article ref={article} style={{ height: 3000 }}><h1>{item.name}</h1>{item.blurb} <a href="comments">Comments</a></article>;
}
const [first, second] = await products(2);
createRoot(app).render(<><p id="reading" /><Story item={first} url={location.href} /><Story item={second} url="/news/2/" /></>);
