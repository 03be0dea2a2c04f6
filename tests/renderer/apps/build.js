// Bundles each app as it would be deployed: minified, in production mode, split into chunks.
import { build } from "esbuild";

const [outdir, ...named] = process.argv.slice(2);

await build({
  entryPoints: named.length ? named : ["react.jsx", "vue.js", "lit.js"],
  outdir,
  bundle: true,
  minify: true,
  splitting: true,
  format: "esm",
  jsx: "automatic",
  jsxImportSource: "@emotion/react",
  define: { "process.env.NODE_ENV": '"production"' },
});
