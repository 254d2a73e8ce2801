// Bundles the page, and the script of flamegraph files. Both are committed so that installing needs
// no Node. With --check it writes nothing, and fails if a file is not what it would write.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { build } from "esbuild";

const here = import.meta.dirname;
const read = (...path) => readFileSync(join(here, ...path), "utf8");

const { outputFiles } = await build({
  absWorkingDir: here,
  entryPoints: ["src/main.tsx", "src/flamegraph-file.ts"],
  outdir: "bundle",
  write: false,
  bundle: true,
  minify: true,
  lineLimit: 500,
  legalComments: "none",
  target: ["chrome111", "firefox121", "safari16.4"],
});
const bundled = (name) => outputFiles.find((file) => file.path.endsWith(name)).text;
const [script, style, flamegraphScript] = ["main.js", "main.css", "flamegraph-file.js"].map(bundled);
if (flamegraphScript.includes("]]>")) throw new Error("the script would end its own section");
if (/<\/script|<!--/i.test(script)) throw new Error("the script would end its own element");

const notices = Object.entries(JSON.parse(read("package.json")).dependencies).map(
  ([name, version]) => `${name} ${version}\n\n${read("node_modules", name, "LICENSE").replaceAll("\r", "").trim()}`,
);
const parts = {
  notices: notices.join("\n\n\n"),
  hash: createHash("sha256").update(script).digest("base64"),
  style,
  script,
};
const page = read("src/template.html").replace(/\{\{(\w+)\}\}/g, (whole, name) => parts[name] ?? whole);
if (page.split("{{data}}").length !== 2) throw new Error("the page must have one place for its data");

const files = {
  "viewer/src/report/page.html": page,
  "tracker/analysis/src/export/flamegraph/script.js": flamegraphScript,
};
for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(join(here, "../..", name), text);
  } else if (text !== read("../..", name)) {
    console.error(`${name} is out of date: run \`npm run build\` in viewer/page`);
    process.exitCode = 1;
  }
}
