// Prerender as its own server.js sets it up, but on loopback and with the browser that we use.
const prerender = require("prerender");

const [chromeLocation, port, browserDebuggingPort] = process.argv.slice(2);
const server = prerender({
  host: "127.0.0.1",
  port: Number(port),
  browserDebuggingPort: Number(browserDebuggingPort),
  chromeLocation,
  extraChromeFlags: [
    "--disable-background-networking",
    "--disable-component-update",
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ],
});
server.use(prerender.sendPrerenderHeader());
server.use(prerender.browserForceRestart());
server.use(prerender.addMetaTags());
server.use(prerender.removeScriptTags());
server.use(prerender.httpHeaders());
server.start();
