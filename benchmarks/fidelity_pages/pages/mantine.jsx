import "@mantine/core/styles.css";
import { Accordion, Anchor, Badge, Card, Group, MantineProvider, SimpleGrid, Text, Title } from "@mantine/core";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const card = (it) => (
  <Card withBorder key={it.url}>
    <Group><Anchor href={it.url}>{it.name}</Anchor><Badge>{it.price}</Badge></Group>
    <Text c="dimmed">{it.blurb}</Text>
  </Card>
);
createRoot(app).render(
  <MantineProvider>
    <Title>Mugs</Title>
    <SimpleGrid cols={3}>{(await products(9)).map(card)}</SimpleGrid>
    <Accordion defaultValue="care">
      <Accordion.Item value="care"><Accordion.Control>Care</Accordion.Control><Accordion.Panel>Wash by hand</Accordion.Panel></Accordion.Item>
    </Accordion>
  </MantineProvider>,
);
