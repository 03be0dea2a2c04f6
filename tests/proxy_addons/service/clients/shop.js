// A shop's server with one middleware in front of its shell: node shop.js PORT MIDDLEWARE SERVICE
const express = require("express");

const [port, name, service] = process.argv.slice(2);
const rendertron = (options) =>
  require("rendertron-middleware").makeMiddleware({ proxyUrl: `${service}/render`, ...options });
const middleware = {
  prerender: () =>
    require("prerender-node").set("prerenderServiceUrl", service).set("prerenderToken", "sesame"),
  rendertron,
  // Diverts everyone, and passes on nothing by which our own requests could be known.
  loop: () => rendertron({ userAgentPattern: /./ }),
}[name]();

express()
  .use(middleware)
  .use((_, response) => response.send("<!doctype html><div id=app></div>"))
  .listen(port, "127.0.0.1");
