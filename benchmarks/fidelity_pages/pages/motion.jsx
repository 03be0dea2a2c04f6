import { motion } from "motion/react";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const hidden = { opacity: 0, y: 40 };
const shown = { opacity: 1, y: 0 };
createRoot(app).render(
  <main>
    <motion.h1 initial={hidden} animate={shown} transition={{ duration: 2.5 }}>Made slowly</motion.h1>
    {(await products(8)).map((it) => (
      <motion.section key={it.url} style={{ height: 330 }} initial={hidden} whileInView={shown} viewport={{ once: true }}>
        <h2><a href={it.url}>{it.name}</a></h2>{it.blurb}
      </motion.section>
    ))}
  </main>,
);
