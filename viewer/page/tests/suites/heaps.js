// Named heaps, native allocations and sampled snapshots.

import assert from "node:assert/strict";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { card, column, follow, link, row, rows, says, total } from "../page.js";
import { open, shown } from "../shop.js";
import { report, run, scratch } from "../support.js";

test("each named heap and malloc has its figures, and its own stacks and types", async () => {
  const folder = join(scratch, "pools");
  mkdirSync(folder);
  const printed = await run("pools", [folder]);
  const heaps = [...printed.matchAll(/^heap (\w+): (\d+) B used, (\d+) B cached$/gm)];
  assert.equal(heaps.length, 4);
  await open(await report([folder]), "view=heaps", async (page) => {
    const [all, ...parts] = await rows(page, "Heaps");
    assert.equal(total(parts.map((it) => it.Size)), all.Size);
    for (const [, name, used, cached] of heaps) {
      const heap = parts.find((it) => it.Heap.startsWith(name));
      assert.deepEqual([heap.Size, heap.Cached], [Number(used), name === "native" ? "–" : Number(cached)]);
    }

    await says(card(page, "Heaps"), /The overview gives .* for the Rust heap: .*named heaps/);

    await row(page, "Heaps", "frames").click();
    const [blamed] = await rows(page, "Allocation stacks");
    assert.match(blamed.Function, /^pools::Server::audit/);
    assert.equal(blamed["Size change"], 10 * 4096);
    await follow(link(page, "Show its types"));
    assert.equal(total(await column(page, "Types", "Size")), 11 * 4096);

    await page.getByLabel("Heap", { exact: true }).selectOption({ label: "native" });
    await follow(link(page, "Overview"));
    await says(card(page, "Top suspects"), /\+80 B▲pools::Server::audit/);
  });
});

test("the figures of a sampled snapshot are the library's estimates, and say so", async () => {
  const folder = join(scratch, "sampled");
  const env = { HEAPLENS_DIR: folder, HEAPLENS_SAMPLE: "16 KiB", HEAPLENS_SNAPSHOT_ABOVE: "600 kB" };
  await run("leaky-service", [], { env });
  const file = join(
    folder,
    readdirSync(folder).find((it) => it.endsWith("-size.heaplens")),
  );
  const { bytes, blocks } = await shown(file);
  assert(bytes > 100_000);
  await open(
    await report([file]),
    "view=types",
    async (page) => {
      await says(page.getByRole("note").first(), /estimate/);
      assert.equal(total(await column(page, "Types", "Size")), bytes);
      assert.equal(total(await column(page, "Types", "Count")), blocks);
      await follow(link(page, "Snapshots"));
      await says(row(page, "Snapshots", "sampled"), /≈/);
    },
    { viewport: { width: 1440, height: 2400 } },
  );
});
