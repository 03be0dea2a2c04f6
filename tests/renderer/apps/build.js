// Bundles each app as it would be deployed: minified, in production mode, split into chunks.
import { build } from "esbuild";

await build({
  entryPoints: ["react.jsx", "vue.js", "lit.js"],
  outdir: process.argv[2],
  bundle: true,
  minify: true,
  splitting: true,
  format: "esm",
  jsx: "automatic",
  jsxImportSource: "@emotion/react",
  define: { "process.env.NODE_ENV": '"production"' },
});
