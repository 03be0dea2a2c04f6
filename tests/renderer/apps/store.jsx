// A responsive product page at a real shop's weight. benchmarks/render_sites.py has its API.
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes, useParams } from "react-router";
import { styled } from "styled-components";

const Columns = styled.div`
  display: grid;
  grid-template-columns: repeat(${(props) => props.$count}, 1fr);
  gap: 16px;
  @media (max-width: 700px) {
    grid-template-columns: 1fr;
  }
`;

function useApi(path) {
  const [data, setData] = useState();
  useEffect(() => void fetch(`/api${path}`).then((answer) => answer.json()).then(setData), [path]);
  return data;
}

const euros = new Intl.NumberFormat("en-IE", { style: "currency", currency: "EUR" });
const Price = ({ cents }) => <span className="price">{euros.format(cents / 100)}</span>;

const Icon = ({ name }) => (
  <svg className={`icon icon--${name}`} viewBox="0 0 24 24" aria-hidden="true">
    <path d="M12 2l3.09 6.26L22 9.27l-5 4.87 1.18 6.88L12 17.77l-6.18 3.25L7 14.14 2 9.27l6.91-1.01z" />
  </svg>
);

const Stars = ({ count }) => (
  <span className="stars" role="img" aria-label={`${count} of 5`}>
    {Array.from({ length: count }, (_, n) => <Icon key={n} name="star" />)}
  </span>
);

const Links = ({ links }) => (
  <ul className="links">
    {links.map(({ name, url, children }) => (
      <li key={url} className="links__item">
        <Link className="links__link" to={url}>{name}</Link>
        {children && <Links links={children} />}
      </li>
    ))}
  </ul>
);

const Card = ({ item }) => (
  <article className="card" data-sku={item.sku}>
    <Link className="card__link" to={item.url}>
      <img className="card__picture" loading="lazy" src={item.picture} alt={item.name} width="320" height="200" />
      <h3 className="card__name">{item.name}</h3>
    </Link>
    <Stars count={item.rating} />
    <p className="card__summary">{item.summary}</p>
    <Price cents={item.price} />
    <button className="button button--quiet" type="button"><Icon name="basket" /> Add to basket</button>
  </article>
);

const Review = ({ review }) => (
  <article className="review">
    <h3 className="review__title">{review.title}</h3>
    <Stars count={review.rating} />
    <p className="review__text">{review.text}</p>
    <footer className="review__by">{review.author}, <time dateTime={review.date}>{review.date}</time></footer>
  </article>
);

function Product() {
  const { id } = useParams();
  const product = useApi(`/products/${id}`);
  const stock = useApi(`/products/${id}/stock`);
  const reviews = useApi(`/products/${id}/reviews`);
  const related = useApi(`/products/${id}/related`);
  if (!product) return <p>Loading…</p>;
  const offers = product.variants.map(({ sku, price }) => (
    { "@type": "Offer", sku, price: (price / 100).toFixed(2), priceCurrency: "EUR" }
  ));
  const described = { "@context": "https://schema.org", "@type": "Product", name: product.name, offers };
  return (
    <main>
      <title>{product.name}</title>
      <meta name="description" content={product.summary} />
      <script type="application/ld+json">{JSON.stringify(described)}</script>
      <Columns $count={2}>
        <img src={product.picture} alt={product.name} width="640" height="400" />
        <div>
          <h1>{product.name}</h1>
          <Price cents={product.price} />
          {stock && <p className="stock">{stock.count} in stock</p>}
          {product.description.map((text) => <p key={text}>{text}</p>)}
          <table className="variants">
            <tbody>
              {product.variants.map(({ sku, name, price }) => (
                <tr key={sku}><th>{name}</th><td><Price cents={price} /></td></tr>
              ))}
            </tbody>
          </table>
        </div>
      </Columns>
      <h2>You may also like</h2>
      <Columns $count={4}>{related?.items.map((item) => <Card key={item.sku} item={item} />)}</Columns>
      <h2>Reviews</h2>
      {reviews?.items.map((review) => <Review key={review.id} review={review} />)}
    </main>
  );
}

function Shop() {
  const menu = useApi("/menu");
  const site = useApi("/site");
  return (
    <BrowserRouter>
      <header><nav className="menu">{menu && <Links links={menu.links} />}</nav></header>
      <Routes><Route path="/products/:id" element={<Product />} /></Routes>
      <footer>{site && <><Links links={site.links} /><p>{site.texts.text0}</p></>}</footer>
    </BrowserRouter>
  );
}

createRoot(document.getElementById("app")).render(<Shop />);
