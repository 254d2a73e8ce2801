// Parts of the page's code that need no browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { buildSync } from "esbuild";

import { root, scratch } from "../support.js";

function load(module) {
  const entryPoints = [join(root, `viewer/page/src/model/${module}.ts`)];
  const [{ text }] = buildSync({ entryPoints, bundle: true, format: "esm", write: false }).outputFiles;
  return import(`data:text/javascript,${encodeURIComponent(text)}`);
}

test("sizes and lengths of time are rounded as on the command line, ties too", async () => {
  const format = await load("format");
  const program = join(scratch, "figures");
  execFileSync("rustc", ["--edition=2024", "viewer/page/tests/programs/figures.rs", "-o", program], { cwd: root });

  const steps = Array.from({ length: 2000 }, (_, at) => at * 5);
  const cases = [
    ...[1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((unit) => steps.map((it) => ["size", it * unit])),
    ...[1e-7, 1e-4, 0.01, 3, 8640].flatMap((unit) => steps.map((it) => ["span", it * unit])),
  ];
  const input = cases.map((it) => it.join(" ")).join("\n");
  const printed = execFileSync(program, { input, encoding: "utf8" }).split("\n");
  cases.forEach(([kind, value], at) => assert.equal(format[kind](value), printed[at], `the ${kind} ${value}`));
  assert.equal(format.size(850_500), "850 kB");
});

test("rows of one name get the lines that tell them apart, and no others", async () => {
  const { withDistinctions } = await load("distinctions");
  const rows = ["wait same a x", "wait same a y", "wait same b x", "send same a x"].map((it) => it.split(" "));
  const found = withDistinctions(
    rows,
    (row) => row[0],
    (row) => row.slice(1),
  );
  assert.deepEqual(
    found.map((it) => it.distinctions),
    [["a", "x"], ["a", "y"], ["b"], []],
  );
});
