import "@radix-ui/themes/styles.css";
import { Avatar, Badge, Card, DataList, Flex, Heading, Link, ScrollArea, Select, Tabs, Text, Theme } from "@radix-ui/themes";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const card = (it, n) => (
  <Card key={it.url}><Flex gap="3">
    <Avatar src={`/pictures/${n}.svg`} fallback="Photo" />
    <Link href={it.url}>{it.name}</Link><Badge>{it.price}</Badge><Text>{it.blurb}</Text>
  </Flex></Card>
);
createRoot(app).render(
  <Theme>
    <Heading>Mugs</Heading>
    <Tabs.Root defaultValue="new"><Tabs.List><Tabs.Trigger value="new">New</Tabs.Trigger><Tabs.Trigger value="sale">Sale</Tabs.Trigger></Tabs.List></Tabs.Root>
    <Select.Root defaultValue="price"><Select.Trigger /><Select.Content><Select.Item value="price">By price</Select.Item></Select.Content></Select.Root>
    <ScrollArea style={{ height: 500 }}>{(await products(10)).map(card)}</ScrollArea>
    <DataList.Root><DataList.Item><DataList.Label>Clay</DataList.Label><DataList.Value>Stoneware</DataList.Value></DataList.Item></DataList.Root>
  </Theme>,
);
