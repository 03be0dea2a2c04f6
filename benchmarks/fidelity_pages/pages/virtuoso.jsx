import { createRoot } from "react-dom/client";
import { Virtuoso } from "react-virtuoso";
import { app, products } from "../shop.js";

const row = (_, it) => <div style={{ padding: 20 }}><a href={it.url}>{it.name}</a> {it.blurb}</div>;
createRoot(app).render(<><h1>Everything</h1><Virtuoso useWindowScroll data={await products(200)} itemContent={row} /></>);
