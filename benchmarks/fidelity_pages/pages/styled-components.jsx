import { createRoot } from "react-dom/client";
import { createGlobalStyle, keyframes, styled } from "styled-components";
import { app, products } from "../shop.js";

const Theme = createGlobalStyle`:root { --paper: papayawhip; --line: 4px; --body: 20px serif }`;
const rise = keyframes`from { opacity: 0; translate: 0 30px }`;
// The CSSOM cannot print a shorthand that has a variable, once one of its parts is set again.
const Card = styled.a`
  display: block; margin: 8px; animation: ${rise} 0.5s;
  background: var(--paper); background-clip: padding-box;
  border: var(--line) solid peru; border-left-width: 20px;
  font: var(--body); font-weight: bold;
  @media (hover: none) { color: red; }
`;
const Hint = () => <p>{matchMedia("(hover: hover)").matches ? "Point at" : "Tap"} a mug for its price</p>;

createRoot(app).render(
  <><Theme /><Hint />{(await products(8)).map((it) => <Card key={it.url} href={it.url}>{it.name}</Card>)}</>,
);
