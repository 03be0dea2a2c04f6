// Bundles each file of pages/ as it would be deployed: `node build.js OUT [NAME...]`.
import { readdirSync, readFileSync } from "node:fs";
import { build } from "esbuild";
import { compile } from "svelte/compiler";

const [outdir, ...names] = process.argv.slice(2);
const chosen = (file) => !names.length || names.includes(file.split(".")[0]);

const svelte = {
  name: "svelte",
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.svelte$/ }, ({ path }) => ({
      contents: compile(readFileSync(path, "utf8"), { css: "injected" }).js.code,
    })),
};

await build({
  entryPoints: readdirSync("pages").filter(chosen).map((file) => `pages/${file}`),
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  jsx: "automatic",
  plugins: [svelte],
  alias: { vue: "vue/dist/vue.esm-bundler.js" },
  loader: { ".woff2": "file", ".woff": "file", ".ttf": "file" },
  define: { "process.env.NODE_ENV": '"production"' },
  logLevel: "error",
});
