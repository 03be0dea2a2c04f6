import { useVirtualizer } from "@tanstack/react-virtual";
import { useRef } from "react";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const items = await products(1000);
function List() {
  const pane = useRef();
  const list = useVirtualizer({ count: items.length, getScrollElement: () => pane.current, estimateSize: () => 40 });
  return (
    <div ref={pane} style={{ height: 800, overflow: "auto" }}>
      <div style={{ height: list.getTotalSize(), position: "relative" }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <a key={index} href={items[index].url} style={{ position: "absolute", top: start }}>{items[index].name}</a>
        ))}
      </div>
    </div>
  );
}
createRoot(app).render(<List />);
