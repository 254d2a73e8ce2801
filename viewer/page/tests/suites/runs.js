// Several runs in one report, gaps, and the zoom.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { card, follow, link, says } from "../page.js";
import { file, open, openShop } from "../shop.js";
import { report, scratch } from "../support.js";
import { writeGap, writeLeakAndFix } from "../timelines.js";

test("every leak is open, and the cards below are of the run that a diagnosis names", async () => {
  await open(await report([writeLeakAndFix(join(scratch, "fixed")), file(1), "--instances", "1"]), "", async (page) => {
    const leak = card(page, "Diagnosis").locator("details[open]", { hasText: "thread-leak" });
    await says(leak, /The run of pool 1,.*or one in 20 requests/s);
    await says(card(page, "Diagnosis"), /The run of pool 2,[^.]*. It is shown below/);
    await follow(link(page, "Show it below"));
    await says(leak, /It is shown below/);
    await says(page.getByLabel("Run", { exact: true }).locator("option:checked"), /^pool 1,/);
    await says(page.locator(".u-legend"), /Threads303/);
  });
});

test("a gap in the samples is marked, and no line crosses it", async () => {
  await open(await report([writeGap(join(scratch, "gap"))]), "", async (page) => {
    await says(card(page, "Timeline"), /No sample was taken from 29.0 s to 70.0 s/);
    await says(page.locator(".gap"), /no samples/);
    await page.locator(".u-over").hover();
    await page.locator(".u-legend", { hasText: "Residentunknown" }).waitFor();
  });
});

test("the zoom is made by key or by dragging, and outlasts a change of chart, of view and a reload", () =>
  openShop("", async (page) => {
    const chart = page.getByRole("group", { name: "Chart" });
    const mark = link(page, "Snapshot #2 morning");
    await mark.scrollIntoViewIfNeeded();
    const before = await chart.boundingBox();
    await follow(mark);
    assert.deepEqual(await chart.boundingBox(), before);

    await chart.press("+");
    await link(page, "Snapshot #4 evening").waitFor({ state: "detached" });
    await follow(link(page, "Load"));
    await follow(link(page, "Snapshots"));
    await page.reload();
    await page.locator(".phase").first().waitFor();
    assert.equal(await link(page, "Snapshot #4 evening").count(), 0);
    await chart.press("Escape");
    await link(page, "Snapshot #4 evening").waitFor();

    const { x, y, width } = await page.locator(".u-over").boundingBox();
    await page.mouse.move(x + width * 0.1, y + 50);
    await page.mouse.down();
    await page.mouse.move(x + width * 0.5, y + 50, { steps: 3 });
    await page.mouse.up();
    await link(page, "Snapshot #4 evening").waitFor({ state: "detached" });
    await page.locator(".u-over").dblclick();
    await link(page, "Snapshot #4 evening").waitFor();
  }));
