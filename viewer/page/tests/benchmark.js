// A report of ten snapshots of a million blocks and 50,000 stacks, against one of two snapshots of
// a thousand blocks and 50 stacks. `benches/report` runs this.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";

import { launch, report, run, scratch, visit } from "./support.js";

const MOST_BYTES = 10_000_000;
const MOST_RATIO = 5;
const ROUNDS = 9;
const release = { profile: "release" };

/** What is clicked, one after the other, in a page that has just opened. */
const STEPS = {
  Snapshots: "a[href*='view=snapshots']",
  Types: "a[href*='view=types']",
  "An instance": "[aria-label=Instances] tbody tr",
  "Paths to root": "a[href*='pane=paths']",
  "Stacks of a type": "a[href*='pane=stacks']",
  Flamegraph: "a[href*='view=stacks']",
  "Top-down": "a[href*='form=top-down']",
  "Bottom-up": "a[href*='form=bottom-up']",
  Retention: "a[href*='view=retention']",
  Generations: "a[href*='view=generations']",
  Heaps: "a[href*='view=heaps']",
  "Address space": "a[href*='view=address-space']",
  "Flamegraph again": "a[href*='view=stacks']",
  "With every frame": "input[type=checkbox]",
};

async function record(name, snapshots, blocks, stacks) {
  const folder = join(scratch, name);
  const printed = await run("many-stacks", [folder, snapshots, blocks, stacks].map(String), release);
  const [bytes, liveBlocks, liveStacks] = printed.trim().split("\n").at(-1).split(" ").map(Number);
  const started = performance.now();
  const path = await report([folder], release);
  return { path, bytes, liveBlocks, liveStacks, seconds: (performance.now() - started) / 1000 };
}

/** In the page: milliseconds from a click, or else from the start of loading, until it is drawn. */
async function untilDrawn(selector) {
  const started = selector ? performance.now() : 0;
  const target = selector && document.querySelector(selector);
  if (target instanceof HTMLAnchorElement) {
    await new Promise((changed) => {
      addEventListener("hashchange", changed, { once: true });
      target.click();
    });
  } else if (selector) target.click();
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - started;
}

async function timesOf(page) {
  const times = { Open: await page.evaluate(untilDrawn) };
  for (const [name, selector] of Object.entries(STEPS)) times[name] = await page.evaluate(untilDrawn, selector);
  return times;
}

const small = await record("small", 2, 1000, 50);
const large = await record("large", 10, 1_000_000, 50_100);
assert(large.liveBlocks >= 1_000_000 && large.liveStacks >= 50_000, "the large heap is too small");

const browser = await launch();
await visit(browser, large.path, "view=generations", async (page) => {
  const cells = await page
    .getByRole("grid")
    .locator("td:nth-child(3) [title]")
    .evaluateAll((all) => all.map((it) => it.title));
  assert.equal(
    cells.reduce((sum, title) => sum + Number(title.replace(/\D/g, "")), 0),
    large.bytes,
    "the totals are not exact",
  );
  await page.getByRole("link", { name: "String", exact: true }).last().click();
  await page.getByText(/This report lists [\d,]+ of [\d,]+ instances. The totals are exact./).waitFor();
  await page.goto(page.url().replace(/#.*/, "#view=stacks&thread=worker-0"));
  await page.getByText(/more pass the filters, in small stacks/).waitFor();
});
const rounds = [];
for (let round = 0; round < ROUNDS; round++) {
  rounds.push([await visit(browser, small.path, "", timesOf), await visit(browser, large.path, "", timesOf)]);
}
await browser.close();

const median = (values) => values.sort((one, other) => one - other)[values.length >> 1];
const rows = Object.keys(rounds[0][0]).map((name) => {
  const [ofSmall, ofLarge] = [0, 1].map((which) => median(rounds.map((round) => round[which][name])));
  return { name, ofSmall, ofLarge, ratio: ofLarge / ofSmall };
});
const { size } = statSync(large.path);
console.log(
  `${large.liveBlocks} blocks, ${large.liveStacks} stacks: ${(size / 1e6).toFixed(1)} MB, written in ${large.seconds.toFixed(0)} s\n`,
);
console.log("| Step | Small | Large | Ratio |\n|---|---|---|---|");
for (const { name, ofSmall, ofLarge, ratio } of rows) {
  console.log(`| ${name} | ${ofSmall.toFixed(0)} ms | ${ofLarge.toFixed(0)} ms | ${ratio.toFixed(1)}x |`);
}
assert(size < MOST_BYTES, "the large report is too large");
assert.deepEqual(
  rows.filter((it) => it.ratio > MOST_RATIO).map((it) => it.name),
  [],
  "these steps are too slow",
);
