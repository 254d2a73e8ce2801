// Waste.

import assert from "node:assert/strict";
import { test } from "node:test";

import { card, follow, grid, row, rows, says, show } from "../page.js";
import { assertFiguresAddUp, isReadable } from "../properties.js";
import { open, shown } from "../shop.js";
import { fixture, report, run } from "../support.js";

const depot = await report([fixture("depot-v1")]);

test("waste is listed as the command line lists it, and adds up under each filter", async () => {
  const waste = JSON.parse(await run("cargo-heaplens", ["show", fixture("depot-v1"), "--view=waste", "--json"]));
  await open(depot, "view=waste", async (page) => {
    const listed = (await rows(page, "Waste")).map((it) => [it.Kind, it.Blocks, it["Could save"]]);
    assert.deepEqual(
      listed,
      waste.rows.map((it) => [it.kind.replace("_", " "), it.blocks, it.bytes]),
    );
    await assertFiguresAddUp(page, "snapshot=1", await shown(fixture("depot-v1")));
    await show(page, "view=waste&q=duplicate");
    await says(card(page, "How to save it"), /399 of 400 equal values are copies/);
    await show(page, "view=waste&q=duplicate&thread=night");
    await says(card(page, "How to save it"), /200 of 200 equal values are copies/);
  });
});

test("a row of waste has its remedy and leads to its type, also at 390 px", () =>
  open(
    depot,
    "view=waste",
    async (page) => {
      assert(await isReadable(row(page, "Waste", "Depot.tokens"), "Depot.tokens"));
      await row(page, "Waste", "Depot.tokens").click();
      const details = card(page, "How to save it");
      await says(details, /800 B of 410 kB in use.*Bytes::copy_from_slice/s);
      await follow(details.getByRole("link"));
      await says(grid(page, "Types").getByRole("row", { selected: true }), /^Bytes buffer/);
    },
    { viewport: { width: 390, height: 800 } },
  ));

test("a file from before waste was looked for says so", async () => {
  await open(await report([fixture("club-v1")]), "view=waste", (page) => says(page.locator("main"), /did not look/));
});
