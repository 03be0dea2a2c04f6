import { createRoot } from "react-dom/client";
import { Helmet, HelmetProvider } from "react-helmet-async";
import { app, products } from "../shop.js";

const [item, ...others] = await products(5);

// React builds these nestings without complaint in production. The HTML parser would undo them.
createRoot(app).render(
  <HelmetProvider>
    <Helmet>
      <title>{item.name}</title>
      <meta name="description" content={item.blurb} />
      <meta property="og:title" content={item.name} />
      <link rel="canonical" href={location.href} />
    </Helmet>
    <style>{`.lead { color: teal; font-size: 20px } .card { display: block; color: black; padding: 8px;
      background: wheat } table > tr > td { padding: 6px; color: navy }`}</style>
    <h1>{item.name}</h1>
    <p className="lead">Today only <div>{item.price}</div> while stocks last</p>
    <a className="card" href={others[0].url}>{others[0].name} by <a href="/makers/1">our potter</a> in blue</a>
    <table>{others.map((it) => <tr key={it.url}><td>{it.name}</td><td>{it.price}</td></tr>)}</table>
  </HelmetProvider>,
);
