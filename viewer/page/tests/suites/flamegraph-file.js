// The SVG file that the library and `export` write.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { file, open } from "../shop.js";
import { run, scratch } from "../support.js";

/** The boxes that are in sight, as the browser lays them out. */
const boxesOf = (page) =>
  page.$$eval("#boxes > svg", (all) =>
    all
      .map((box) => {
        const { left, right, top } = box.querySelector("rect").getBoundingClientRect();
        const [, name, bytes] = /^(.*) \(([\d,]+) bytes/.exec(box.querySelector("title").textContent);
        return { name, bytes: Number(bytes.replaceAll(",", "")), left, right, top };
      })
      .filter((box) => box.right > box.left),
  );

test("a flamegraph file is drawn to scale, zooms and searches", async () => {
  const path = join(scratch, "shop.svg");
  await run("cargo-heaplens", ["export", file(4), "--format", "flamegraph", "-o", path]);
  await open(path, "", async (page) => {
    const boxes = await boxesOf(page);
    const [all] = boxes;
    const width = (box) => box.right - box.left;
    const assertToScale = (shown, whole) => {
      for (const box of shown.filter((it) => it.top <= whole.top)) {
        assert(Math.abs(width(box) - (width(all) * box.bytes) / whole.bytes) < 0.1, box.name);
        const isUnder = (it) => it.top === box.top + 16 && it.left < box.left + 0.1 && it.right > box.right - 0.1;
        assert(box.name === "all" || shown.some(isUnder), box.name);
      }
    };
    assertToScale(boxes, all);

    const target = boxes.find((box) => width(box) > 50 && width(box) < width(all) / 2);
    await page.mouse.click(target.left + 10, target.top + 5);
    assertToScale(await boxesOf(page), target);
    await page.mouse.click(all.left + 10, all.top + 5);
    assert.equal((await boxesOf(page)).length, boxes.length);

    const { name } = boxes.find((box) => boxes.filter((it) => it.name.includes(box.name)).length === 1 && box !== all);
    const share = (100 * boxes.find((box) => box.name === name).bytes) / all.bytes;
    await page.evaluate((text) => void (window.prompt = () => text), name);
    await page.keyboard.press("Control+f");
    assert.equal(await page.locator("#status").textContent(), `"${name}" matches ${share.toFixed(2)}%`);
  });
});
