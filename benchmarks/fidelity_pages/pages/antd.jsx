import { Collapse, Descriptions, Layout, Menu, Statistic, Table, Tag } from "antd";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const columns = [
  { title: "Name", render: (it) => <a href={it.url}>{it.name}</a> },
  { title: "Price", render: (it) => <Tag color="green">{it.price}</Tag> },
];
createRoot(app).render(
  <Layout>
    <Layout.Header><Menu theme="dark" mode="horizontal" items={["Mugs", "Cups"].map((key) => ({ key, label: key }))} /></Layout.Header>
    <Layout.Content>
      <Statistic title="Sold" value={112893.5} />
      <Descriptions bordered items={[{ label: "Glaze", children: "Matt" }, { label: "Clay", children: "Stoneware" }]} />
      <Collapse defaultActiveKey="a" items={[{ key: "a", label: "Care", children: "Wash by hand" }]} />
      <Table rowKey="url" columns={columns} dataSource={await products(30)} />
    </Layout.Content>
  </Layout>,
);
