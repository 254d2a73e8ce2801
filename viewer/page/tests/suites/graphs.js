// Stacks, retention and generations.

import assert from "node:assert/strict";
import { test } from "node:test";

import { box, card, column, follow, link, rows, says, total } from "../page.js";
import { last, openShop, third } from "../shop.js";

const TALL = { viewport: { width: 1440, height: 2400 } };

async function assertShare(page, part, whole, share) {
  const [one, all] = await Promise.all([part, whole].map((name) => box(page, name).boundingBox()));
  assert(Math.abs(one.width / all.width - share) < 0.002, `${part} has ${one.width / all.width}, not ${share}`);
}

test("a box of the flamegraph is as wide as its share of each measure", () =>
  openShop("view=stacks&snapshot=4", async (page) => {
    const name = "leaky_shop::Session::open";
    const share = (measure) =>
      total(last.sites.filter((it) => it.own_frame?.function === name).map((it) => it[measure])) / last[measure];
    await assertShare(page, name, "All stacks", share("bytes"));
    await follow(link(page, "Live blocks"));
    await assertShare(page, name, "All stacks", share("blocks"));

    // The cache of thumbnails allocates most, and does not grow.
    await follow(link(page, "Total allocated"));
    assert((await box(page, "leaky_shop::show_thumbnail").boundingBox()).width > 1000);
    await follow(link(page, "Change"));
    assert.equal(await box(page, "leaky_shop::show_thumbnail").count(), 0);
    assert.match(await box(page, name).getAttribute("class"), /grew/);
    await page.getByLabel("Snapshot", { exact: true }).selectOption({ label: "#3 lunch rush" });
    assert.match(await box(page, "leaky_shop::main").getAttribute("class"), /shrank/);
  }));

test("the flamegraph zooms and is searched", () =>
  openShop("view=stacks", async (page) => {
    await box(page, "leaky_shop::Session::view").click();
    await page.reload();
    await assertShare(page, "leaky_shop::Session::view", "All stacks", 1);
    await page.getByRole("button", { name: "Reset zoom" }).click();

    await page.getByRole("searchbox").fill("THUMB");
    assert.deepEqual(await page.locator(".box.match").evaluateAll((all) => all.map((it) => it.title)), [
      "leaky_shop::show_thumbnail",
    ]);
    await says(page.getByRole("status"), /Matches: 395 kB/);
  }));

test("both call trees add up to the snapshot and its change, with and without other people's code", () =>
  openShop(
    "view=stacks&snapshot=4",
    async (page) => {
      for (const isMine of [true, false]) {
        await page.getByLabel("Just my code").setChecked(isMine);
        for (const form of ["Top-down", "Bottom-up"]) {
          await follow(link(page, form));
          const shown = await rows(page, `${form} stacks`);
          const top = shown.filter((it) => it.level === 1);
          assert.equal(total(top.map((it) => it.Size)), last.bytes);
          assert.equal(total(top.map((it) => it["Count change"])), last.blocks - third.blocks);
          assert.equal(
            shown.some((it) => it.Function.startsWith("alloc::raw_vec")),
            !isMine,
          );
        }
      }
    },
    TALL,
  ));

test("a holder is as wide as what it retains, above the lost blocks and cycles", () =>
  openShop("view=retention&snapshot=4", async (page) => {
    const retained = (name) => last.types.find((it) => it.name === name).retained_bytes / last.bytes;
    await assertShare(page, "HashMap<u64, Session>", "All live blocks", retained("HashMap<u64, Session>"));
    await assertShare(page, "[].history: Vec<Event>", "All live blocks", retained("Vec<Event>"));

    const { lost_directly: direct, lost_indirectly: indirect, cycles } = last.references;
    await assertShare(page, "Lost: nothing holds it", "All live blocks", (direct.bytes + indirect.bytes) / last.bytes);
    assert.equal(total(await column(page, "Lost blocks", "Count")), direct.blocks + indirect.blocks);
    const [cycle] = await rows(page, "Cycles");
    assert.deepEqual(
      [cycle.Ring, cycle.State, cycle.Size],
      [cycles[0].ring.replaceAll("->", "→"), "lost", cycles[0].bytes],
    );

    await box(page, "[].history: Vec<Event>").click();
    await follow(link(page, "Show Vec<Event>"));
    await says(card(page, "Selected type").locator(".aside"), /^Vec<Event>$/);
  }));

test("the pie drills from a generation to its types", () =>
  openShop("view=generations&snapshot=4", async (page) => {
    const pie = page.getByRole("group", { name: "Bytes by generation and type" });
    const clickSlice = async (name) => {
      const { x, y, width, height } = await pie.getByRole("link", { name, exact: true }).locator("text").boundingBox();
      await page.mouse.click(x + width / 2, y + height / 2);
    };
    // Which one that is depends on how fast the machine is.
    const [largest] = last.generations.toSorted((one, other) => other.bytes - one.bytes);
    await clickSlice(largest.name);
    await card(page, `Types in the ${largest.name} generation`).waitFor();
    assert.deepEqual(
      await column(page, "Types of the generation", "Size"),
      largest.types.map((it) => it.bytes),
    );
    await clickSlice("Vec<Event>");
    await says(card(page, "Selected type").locator(".aside"), /^Vec<Event>$/);
  }));
