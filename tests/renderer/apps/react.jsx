import { css } from "@emotion/react";
import { Suspense, lazy, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Navigate, Route, Routes, useParams } from "react-router";
import { styled } from "styled-components";

const Reviews = lazy(() => import("./react-reviews.jsx"));
const Price = styled.p`
  color: rebeccapurple;
`;

function Product() {
  const { id } = useParams();
  const [product, setProduct] = useState();
  useEffect(() => {
    fetch(`/api/products/${id}`)
      .then((answer) => (answer.ok ? answer.json() : null))
      .then(setProduct, () => setProduct(null));
  }, [id]);
  if (product === undefined) return <p>Loading…</p>;
  if (product === null) return <meta name="prerender-status-code" content="404" />;
  return (
    <>
      <title>{product.name}</title>
      <h1 css={css({ letterSpacing: 3 })}>{product.name}</h1>
      <Price>{product.price}</Price>
      <Link to="/products/2">Next</Link>
      <Suspense fallback="Loading…">
        <Reviews />
      </Suspense>
    </>
  );
}

createRoot(document.getElementById("app")).render(
  <BrowserRouter>
    <Routes>
      <Route path="/products/:id" element={<Product />} />
      <Route path="/old" element={<Navigate to="/products/1" replace />} />
    </Routes>
  </BrowserRouter>,
);
