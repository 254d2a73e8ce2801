// Bundles the page into ../src/report/page.html, which is committed so that installing needs no
// Node. With --check it writes nothing, and fails if that file is not what it would write.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { build } from "esbuild";

const here = import.meta.dirname;
const target = join(here, "../src/report/page.html");
const read = (...path) => readFileSync(join(here, ...path), "utf8");

const { outputFiles } = await build({
  absWorkingDir: here,
  entryPoints: ["src/main.tsx"],
  outdir: "bundle",
  write: false,
  bundle: true,
  minify: true,
  lineLimit: 500,
  legalComments: "none",
  target: ["chrome111", "firefox121", "safari16.4"],
});
const [script, style] = [".js", ".css"].map((end) => outputFiles.find((file) => file.path.endsWith(end)).text);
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

if (!process.argv.includes("--check")) {
  writeFileSync(target, page);
} else if (page !== readFileSync(target, "utf8")) {
  console.error("viewer/src/report/page.html is out of date: run `npm run build` in viewer/page");
  process.exitCode = 1;
}
