// The properties of every view on every kind of input, in Firefox too, and accessibility.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { assertAnswerIsReadable } from "./answer.js";
import { INPUTS } from "./inputs.js";
import { card, grid, says, show } from "./page.js";
import {
  assertComparisonIsNeverIgnored,
  assertFiguresAddUp,
  assertKeyboardWorks,
  assertLinksLand,
  assertViewsAreSound,
  choicesOf,
} from "./properties.js";
import { assertPrintedTextIsFound } from "./search.js";
import { last, open, openShop, page as shop, shown } from "./shop.js";
import { launchFirefox, report, visit } from "./support.js";

const WIDTHS = [1280, 640, 390];

/** What a reader must find in the overview of some inputs. */
const OVERVIEWS = {
  "past the limits": /in 2 blocks, of which [\d,]+ B through alloc::fmt::format/,
  watch: /Resident[\d.]+ [kM]B.*At the last sample/s,
  "failed tests": /tests::ring_is_freed.*--exact tests::ring_is_freed.*tests::stays_within_its_limit.*in 1 cycle: Rc</s,
};

async function atEachWidth(page, check) {
  for (const width of WIDTHS) {
    await page.setViewportSize({ width, height: 800 });
    await check();
  }
}

for (const [name, make] of Object.entries(INPUTS)) {
  test(`every view holds for ${name}`, async () => {
    const input = await make();
    await open(await report(input.args), "", async (page) => {
      if (name in OVERVIEWS) await says(page.locator("main"), OVERVIEWS[name]);
      const filter = (await choicesOf(page, "Thread")).at(-1) ?? "";
      if (input.last) {
        const snapshots = await page.getByLabel("Snapshot", { exact: true }).locator("option").count();
        await assertFiguresAddUp(page, `snapshot=${snapshots}&base=none`, await shown(input.last), input.filters);
      }
      await assertPrintedTextIsFound(page, "");
      await assertComparisonIsNeverIgnored(page);
      for (const fragment of new Set(["", filter])) await assertLinksLand(page, fragment, 8);
      await assertViewsAreSound(page, `${filter}&q=zzz`);
      await assertKeyboardWorks(page, "");
      await atEachWidth(page, () => assertViewsAreSound(page, ""));
    });
  });
}

test("the holder and the line can be read at each width", () =>
  openShop("", (page) => atEachWidth(page, () => assertAnswerIsReadable(page))));

for (const name of ["shop", "tasks", "waste", "faults", "failed tests"]) {
  test(`axe finds no fault in any view of ${name}, in either theme`, async () => {
    await open(await report((await INPUTS[name]()).args), "", async (page) => {
      await page.evaluate(axe.source);
      const faults = new Set();
      const check = async (where) => {
        const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
        for (const { id, nodes } of violations) faults.add(`${where}: ${id} at ${nodes[0].html.slice(0, 150)}`);
      };
      for (const theme of ["theme=light", "theme=dark"]) {
        await assertViewsAreSound(page, theme, check);
        await show(page, `view=types&${theme}`);
        if ((await grid(page, "Instances").count()) === 0) continue;
        await grid(page, "Instances").press("ArrowDown");
        await check(`an instance, ${theme}`);
      }
      assert.deepEqual([...faults], []);
    });
  });
}

test("the main paths work in Firefox", async () => {
  const browser = await launchFirefox();
  const drive = async (page) => {
    await card(page, "Timeline").locator("canvas").waitFor();
    await assertFiguresAddUp(page, "snapshot=4&base=none", last, ["Scope"]);
    await assertLinksLand(page, "snapshot=4", 3);
    assert((await assertPrintedTextIsFound(page, "snapshot=4")) > 30);
    await assertKeyboardWorks(page, "snapshot=4");
    await atEachWidth(page, async () => {
      await assertViewsAreSound(page, "snapshot=4");
      await assertAnswerIsReadable(page);
    });
  };
  await visit(browser, shop, "", drive, { offline: false }).finally(() => browser.close());
});
