import { AllCommunityModule, ModuleRegistry, createGrid } from "ag-grid-community";
import { app, products } from "../shop.js";

ModuleRegistry.registerModules([AllCommunityModule]);
app.innerHTML = `<h1>Stock</h1><div style="height: 700px"></div>`;
createGrid(app.lastChild, {
  rowData: await products(500),
  columnDefs: [{ field: "name", cellRenderer: ({ data }) => `<a href="${data.url}">${data.name}</a>` }, { field: "price" }],
});
