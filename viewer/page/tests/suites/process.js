// The timeline, the diagnosis, the counters and the address space.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { card, follow, link, row, rows, says, total } from "../page.js";
import { folder, last, open, openShop, third } from "../shop.js";
import { report, run } from "../support.js";

const timeline = join(
  folder,
  readdirSync(folder).find((it) => it.endsWith(".timeline")),
);

test("the overview starts with the diagnosis that the command line gives", async () => {
  // Its exit code is 1 for a leak.
  const printed = await run("cargo-heaplens", ["diagnose", folder, "--json"]).catch((error) => error.stdout);
  const [{ kind, summary, evidence }] = JSON.parse(printed).diagnoses;
  await openShop("", async (page) => {
    assert.deepEqual((await page.getByRole("heading", { level: 2 }).allTextContents()).slice(0, 3), [
      "Diagnosis",
      "Timeline",
      "Top suspects",
    ]);
    const shown = await card(page, "Diagnosis").locator("details").first().textContent();
    for (const text of [kind, summary, ...evidence]) assert(shown.includes(text.replaceAll("`", "")), text);
  });
});

test("the timeline marks phases and snapshots, and draws every counter", () =>
  openShop("view=snapshots", async (page) => {
    assert.deepEqual(await page.locator(".phase").allTextContents(), ["morning", "lunch rush", "evening"]);
    const [mark, phase, next] = await Promise.all(
      [link(page, "Snapshot #2 morning"), page.locator(".phase").nth(0), page.locator(".phase").nth(1)].map((it) =>
        it.boundingBox(),
      ),
    );
    assert(phase.x < mark.x && mark.x + mark.width / 2 <= next.x + 1);
    await follow(link(page, "Snapshot #2 morning"));
    await says(page.getByRole("row", { selected: true }), /morning/);

    await says(page.locator(".u-legend"), /Resident[\d.]+ MBRust heap[\d.]+ MB/);
    await follow(link(page, "Load"));
    await says(page.locator(".u-legend"), /Requests\d+\/s/);
    const drawn = await page.getByLabel("Counter").evaluate(async (select) => {
      const titles = [];
      for (const { value } of [...select.options].slice(1)) {
        select.value = value;
        select.dispatchEvent(new Event("change"));
        await new Promise((done) => setTimeout(done));
        titles.push([value, document.querySelector(".u-series:last-child .u-label").textContent]);
      }
      return titles;
    });
    assert(drawn.length > 40 && drawn.every(([chosen, shown]) => chosen === shown));
  }));

test("the overview shows where the memory of the process and of the machine is", () =>
  openShop("", async (page) => {
    const heap = page.getByRole("table", { name: "Process memory" }).getByRole("row", { name: /^Rust heap/ });
    assert.equal(
      await heap.locator(".change").getAttribute("title"),
      `${(last.bytes - third.bytes).toLocaleString("en")} bytes`,
    );
    await says(card(page, "Machine memory"), /Total[\d.]+ [GT]B.*Available[\d.]+ [MGT]B/);
  }));

test("the address space adds up to the process's, by kind, module and region", () =>
  openShop(
    "view=address-space",
    async (page) => {
      const kinds = (await rows(page, "Regions")).filter((it) => it.level === 1);
      const mapped = ({ process }) => total(process.regions.map((it) => it.bytes));
      assert.equal(total(kinds.map((it) => it.Mapped)), mapped(last));
      assert.equal(total(kinds.map((it) => it["Mapped change"])), mapped(last) - mapped(third));

      await page.getByRole("searchbox").fill("[stack]");
      await row(page, "Regions", "[stack]").locator(".twisty").click();
      assert.match((await rows(page, "Regions"))[2]["Kind, module and region"], /^0x[0-9a-f]+ rw-p$/);
    },
    { viewport: { width: 1440, height: 1600 } },
  ));

test("a timeline alone makes a report", async () => {
  await open(await report([timeline]), "", async (page) => {
    await says(card(page, "Process memory"), /At the last sample/);
    await page.locator("canvas").waitFor();
    await follow(link(page, "Types"));
    await says(page.locator("main"), /no snapshots.*cargo heaplens run/s);
  });
});
