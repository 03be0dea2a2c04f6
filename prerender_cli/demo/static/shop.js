// The whole shop is drawn here, in the browser, from the JSON API.

const SHOP = "Fellside Supply";
const DEFAULT_SIZE = "M";
const OUTLINES = {
  tee: "M35 18 12 32l9 17 10-5v40h38V44l10 5 9-17-23-14c-4 9-26 9-30 0z",
  jumper: "M36 16 20 24 8 72l12 3 11-33v43h38V42l11 33 12-3-12-48-16-8c-4 9-24 9-28 0z",
  jacket: "M39 10l-4 9-15 7L9 76l12 2 9-34-2 44h21V27h2v61h21l-2-44 9 34 12-2-11-50-15-7-4-9-11 9z",
  beanie: "M50 12a7 7 0 1 0 .1 0zM22 62c0-46 56-46 56 0zM18 65h64v17H18z",
};

function element(tag, attributes = {}, ...children) {
  const namespace = ["svg", "path"].includes(tag) ? "2000/svg" : "1999/xhtml";
  const node = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function picture({ shape, colour, name }) {
  const style = `background: ${colour}22`;
  const outline = element("path", { d: OUTLINES[shape], fill: colour });
  return element("svg", { viewBox: "-15 -15 130 130", role: "img", "aria-label": name, style }, outline);
}

function describe(title, description, canonicalPath) {
  document.title = `${title} | ${SHOP}`;
  document.head.append(
    element("meta", { name: "description", content: description }),
    element("meta", { property: "og:title", content: title }),
    element("link", { rel: "canonical", href: location.origin + canonicalPath }),
  );
}

async function fetchJson(path) {
  const response = await fetch(path);
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

function notFound() {
  document.title = `No longer sold | ${SHOP}`;
  document.head.append(element("meta", { name: "prerender-status-code", content: "404" }));
  return [
    element("h1", {}, "No longer sold"),
    element("p", { class: "lead" }, "We have stopped making this one. ", element("a", { href: "/" }, "See what is in stock.")),
  ];
}

async function listingPage(query) {
  const { page, pages, products } = await fetchJson(`/api/products?page=${Number(query.get("page")) || 1}`);
  if (products.length === 0) return notFound();
  const pathOf = (number) => (number === 1 ? "/" : `/?page=${number}`);
  const lead = "Plain, hard-wearing clothes for long walks and bad weather.";
  describe("Clothes for the hills", lead, pathOf(page));
  const card = (product) =>
    element("a", { class: "card", href: product.path },
      picture(product),
      element("h2", {}, product.name),
      element("p", { class: "price" }, `$${product.price}`));
  return [
    element("h1", {}, "Clothes for the hills"),
    element("p", { class: "lead" }, lead),
    element("div", { class: "grid" }, ...products.map(card)),
    element("nav", { class: "choices", "aria-label": "Pages" },
      page > 1 ? element("a", { href: pathOf(page - 1) }, "Previous") : "",
      page < pages ? element("a", { href: pathOf(page + 1) }, "Next") : ""),
  ];
}

async function productPage(id, query) {
  const product = await fetchJson(`/api/products/${id}`);
  if (product === null) return notFound();
  const size = Object.hasOwn(product.sizes, query.get("size")) ? query.get("size") : DEFAULT_SIZE;
  const pathOf = (name) => (name === DEFAULT_SIZE ? product.path : `${product.path}?size=${name}`);
  const price = product.sizes[size];
  describe(product.name, product.description, pathOf(size));
  document.head.append(element("script", { type: "application/ld+json" }, JSON.stringify({
    "@context": "https://schema.org",
    "@type": "Product",
    name: product.name,
    description: product.description,
    sku: `${product.id}-${size}`,
    size,
    offers: { "@type": "Offer", price, priceCurrency: "USD", availability: "https://schema.org/InStock" },
  })));
  const choice = (name) => element("a", { href: pathOf(name), "aria-current": name === size }, name);
  return [
    element("article", { class: "product" },
      picture(product),
      element("div", {},
        element("h1", {}, product.name),
        element("p", { class: "price" }, `$${price}`),
        element("p", { class: "lead" }, product.description),
        element("nav", { class: "choices", "aria-label": "Size" }, ...Object.keys(product.sizes).map(choice)),
        element("p", { class: "note" }, `Size ${size} is in stock. Free delivery, and repairs for life.`))),
  ];
}

const query = new URLSearchParams(location.search);
const productId = location.pathname.match(/^\/products\/(\d+)$/)?.[1];
const content = await (productId ? productPage(productId, query) : listingPage(query)).catch(() => [
  element("h1", {}, "Something went wrong"),
]);
document.getElementById("app").replaceChildren(
  element("header", {}, element("a", { href: "/" }, SHOP)),
  element("main", {}, ...content),
  element("footer", {}, "An imaginary shop. Every word on this page was put here by JavaScript."),
);
