// Bundles the front end. With --check, only says whether the committed bundles are current.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const FRONTEND = fileURLToPath(new URL("../nbdebug/display/frontend/", import.meta.url));

/** One file's text, with all that it imports. */
async function bundled(entry, options) {
  const { outputFiles } = await build({ entryPoints: [entry], bundle: true, minify: true, write: false, ...options });
  return outputFiles[0].text;
}

// A style sheet is imported as its text, which each widget puts in its own frame.
const sheets = {
  name: "sheets",
  setup: (builder) => builder.onLoad({ filter: /\.css$/ }, async ({ path }) => ({ contents: await bundled(path), loader: "text" })),
};

for (const name of ["loader", "widgets"]) {
  const banner = { js: `// Made from ${name}.js by \`npm run build\`. Do not edit.` };
  const text = await bundled(`${FRONTEND}${name}.js`, { format: "esm", target: "es2022", banner, plugins: [sheets] });
  const file = `${FRONTEND}${name}.bundle.js`;
  if (!process.argv.includes("--check")) writeFileSync(file, text);
  else if (readFileSync(file, "utf8") !== text) {
    console.error(`${file} is out of date. Run \`npm run build\` and commit it.`);
    process.exitCode = 1;
  }
}
