import { createRoot } from "react-dom/client";
import { FixedSizeList } from "react-window";
import { app, products } from "../shop.js";

const items = await products(1000);
createRoot(app).render(
  <FixedSizeList height={700} itemSize={50} itemCount={items.length}>
    {({ index, style }) => <div style={style}><a href={items[index].url}>{items[index].name}</a></div>}
  </FixedSizeList>,
);
