// The peak and the churn.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { allRows, card, column, says, show, total } from "../page.js";
import { browser, file, first, last, open, openShop } from "../shop.js";
import { fixture, report, run, scratch } from "../support.js";

const sumOf = (rows, column) => total(rows.filter((it) => it.level <= 1).map((it) => it[column]));

test("the peak and the churn are the command line's, under any filter", async () => {
  await openShop("view=peak", async (page) => {
    for (const [fragment, shown] of [
      ["snapshot=1", first],
      ["snapshot=4", last],
      ["snapshot=4&scope=morning", last],
    ]) {
      for (const [form, name] of [
        ["stacks", "Stacks at the peak"],
        ["types", "Types at the peak"],
      ]) {
        await show(page, `view=peak&form=${form}&${fragment}`);
        const rows = await allRows(page, name);
        assert.deepEqual([sumOf(rows, "Size"), sumOf(rows, "Count")], [shown.peak.bytes, shown.peak.blocks]);
      }
      await show(page, `view=churn&${fragment}`);
      const [rows, { churn }] = [await allRows(page, "Churn"), shown];
      assert.deepEqual(
        ["Allocations", "Allocated", "Temporary", "Reallocations", "Copied"].map((it) => sumOf(rows, it)),
        [
          churn.allocations,
          churn.allocated_bytes,
          churn.temporary_allocations,
          churn.reallocations,
          churn.copied_bytes,
        ],
      );
    }
    await says(page.locator("main"), /churn is of all threads and scopes/);
    await says(card(page, "Selected line"), /lifetimes.*freed, (within|after) \d+ ms/);
  });
});

test("the search finds the stacks of a type at the peak, the types of a line, and the churn of a call", () =>
  openShop("view=peak&snapshot=4&form=types&q=Vec<Event>", async (page) => {
    const types = await allRows(page, "Types at the peak");
    await show(page, "view=peak&snapshot=4&q=Vec<Event>");
    const [line, ...others] = (await allRows(page, "Stacks at the peak")).filter((it) => it.level === 1);
    assert.match(line.Function, /^leaky_shop::Session::open /);
    assert.deepEqual([line.Size, others], [sumOf(types, "Size"), []]);
    await show(page, `view=peak&snapshot=4&form=types&q=${line.Function}`);
    assert.deepEqual(await allRows(page, "Types at the peak"), types);
    await show(page, "view=peak&snapshot=4&form=flamegraph&q=Vec<Event>");
    assert.deepEqual(await page.locator(".box.match").evaluateAll((all) => all.map((it) => it.title)), [
      "leaky_shop::Session::open",
    ]);

    await show(page, "view=churn&snapshot=4&q=fmt::format");
    const calls = (await column(page, "Churn", "Via")).map((it) => it.split(" ")[0]);
    assert.deepEqual(new Set(calls), new Set(["alloc::fmt::format"]));
    assert(await page.getByLabel("Compare to").isDisabled());
  }));

test("an early snapshot leads to the run's higher peak, and a file from before them says so", async () => {
  await openShop("view=peak&snapshot=1", async (page) => {
    await page.getByRole("link", { name: /Show it up to #4/ }).click();
    await says(page.locator("main"), /^(?!.*higher one).*The peak had/s);
  });
  await open(await report([fixture("club-v1")]), "view=peak", async (page) => {
    await says(page.locator("main"), /no peak.*did not record/s);
    await show(page, "view=churn");
    await says(page.locator("main"), /no churn.*did not record/s);
  });
});

test("DHAT's viewer opens the export, and has the same totals", async () => {
  const [path, page] = [join(scratch, "dhat.json"), await browser.newPage({ offline: true, locale: "en-US" })];
  await run("cargo-heaplens", ["export", file(4), "--format", "dhat", "-o", path]);
  await page.goto("file:///usr/libexec/valgrind/dh_view.html");
  await page.locator("input[type=file]").setInputFiles(path);
  await page.getByText("At t-gmax:").first().waitFor();
  for (const [label, bytes] of [
    ["Total", last.churn.allocated_bytes],
    ["At t-gmax", last.peak.bytes],
    ["At t-end", last.bytes],
  ]) {
    await says(page.locator("body"), new RegExp(`${label}:\\s+${bytes.toLocaleString("en-US")} bytes \\(100%`));
  }
  await page.close();
});
