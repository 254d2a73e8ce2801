// Figures and sentences that are easy to get wrong under a filter, a search or a comparison.

import assert from "node:assert/strict";
import { test } from "node:test";

import { box, card, column, follow, grid, link, row, rows, says, show, total } from "../page.js";
import { last, openShop } from "../shop.js";

const sitesIn = (name) => last.sites.filter((it) => it.own_frame?.function === name);

test("a function is shown at its heaviest line in the chosen measure", () =>
  openShop("", async (page) => {
    const lineOf = async (name) => {
      await show(page, "view=stacks&form=bottom-up&measure=total&base=none&q=" + name);
      return (await rows(page, "Bottom-up stacks"))[1].Function;
    };
    for (const [measure, callee] of [
      ["bytes", "Session::open"],
      ["change", "Session::open"],
      ["total", "show_thumbnail"],
    ]) {
      const line = await lineOf(callee);
      await show(page, `view=stacks&form=top-down&snapshot=4&measure=${measure}`);
      await says(row(page, "Top-down stacks", "leaky_shop::serve"), new RegExp(`^${line} and \\d more lines`));
    }
  }));

test("a type retains as much in Types as in Retention, under a filter too", () =>
  openShop("", async (page) => {
    for (const scope of ["morning", "evening"]) {
      await show(page, `view=retention&snapshot=4&scope=${scope}`);
      await box(page, "HashMap<u64, Session>").click();
      const [, retained] = /retains (.*?) in/.exec(await page.getByRole("status").textContent());
      await box(page, "[].history: Vec<Event>").hover();
      await follow(link(page, "Show HashMap<u64, Session>"));
      const selected = grid(page, "Types").getByRole("row", { selected: true });
      assert.equal(await selected.locator("td").nth(5).textContent(), retained);
    }
  }));

test("what a filter hides is said to be hidden", () =>
  openShop("view=retention&snapshot=4&thread=storefront", async (page) => {
    await says(card(page, "Lost blocks"), /Nothing here passes the filters/);
    await show(page, "view=types&snapshot=4&pane=references");
    await row(page, "Types", "Vec<Arc<Product>>").click();
    await page.getByLabel("Thread", { exact: true }).selectOption({ label: "storefront" });
    await says(card(page, "Selected type"), /The filters hide the blocks that this type refers to/);
    await page.getByLabel("Thread", { exact: true }).selectOption({ label: "billing" });
    await follow(link(page, "Instances"));
    await says(card(page, "Selected type"), /Vec<Arc<Product>>.*The filters hide the blocks of this type/);
    // The keys of the views work while a select has the focus.
    await page.getByLabel("Thread", { exact: true }).press("5");
    await card(page, "Holders").waitFor();
  }));

test("a search has its own totals, and finds a line as the page prints it", () =>
  openShop("view=types&snapshot=4&base=none&q=Vec<Event>", async (page) => {
    await says(card(page, "Types").locator(".aside"), /^1 type600 blocks 4.92 MB/);
    const place = `leaky-shop.rs:${sitesIn("leaky_shop::Session::open").at(0).own_frame.line}`;
    for (const [view, expected] of [
      ["view=types", /1 type.*Vec<Event>/],
      ["view=overview", /Allocated in4.92 MBleaky_shop::Session::open/],
      ["view=stacks", /Matches: 4.92 MB/],
      ["view=heaps", /Session::open/],
    ]) {
      await show(page, `${view}&snapshot=4&base=none&q=${place}`);
      await says(page.locator("main"), expected);
    }
  }));

test("heaplens itself is as large in the address space as in the overview", () =>
  openShop("view=address-space&snapshot=4&q=heaplens itself", async (page) => {
    assert.equal((await rows(page, "Regions"))[0].Resident, last.process.counters.own_bytes);
    await page.getByRole("searchbox").fill("other mappings");
    assert.equal((await rows(page, "Regions"))[0].Resident, last.process.counters.anonymous_resident_bytes);
    const shared = last.process.regions.filter((it) => it.name?.startsWith("/dev/zero"));
    assert.deepEqual([...new Set(shared.map((it) => it.kind))], ["heaplens"]);
  }));

test("a comparison follows the snapshot, and stays if that is clicked again", () =>
  openShop("view=snapshots", async (page) => {
    const base = () => page.getByLabel("Compare to").evaluate((it) => it.selectedOptions[0].text);
    await follow(row(page, "Snapshots", "evening").getByRole("link").nth(3));
    for (const key of "[[") await page.keyboard.press(key);
    assert.equal(await base(), "#1 opening");

    await show(page, "view=snapshots&snapshot=4&base=2");
    await row(page, "Snapshots", "evening").getByText("evening").click();
    await follow(link(page, "Types"));
    assert.equal(await base(), "#2 morning");
    await follow(link(page, "Snapshots"));
    await follow(row(page, "Snapshots", "lunch rush").getByRole("link").nth(1));
    assert((await column(page, "Types", "Count change"))[0] < 0);
  }));

test("a generation's type opens that generation, a cycle its block, and a long path its root", () =>
  openShop("", async (page) => {
    const { name, types } = last.generations.find((it) => it.types.some((type) => type.name === "String"));
    await show(page, `view=generations&snapshot=4&generation=${name}`);
    await follow(row(page, "Types of the generation", /^String/).getByRole("link"));
    assert.equal(total(await column(page, "Types", "Size")), total(types.map((it) => it.bytes)));
    const listed = Number(await grid(page, "Instances").getAttribute("aria-rowcount")) - 1;
    assert.equal(listed, types.find((it) => it.name === "String").blocks);

    await show(page, "view=retention&snapshot=4");
    await says(row(page, "Cycles", "Invoice"), /leaky_shop::bill leaky-shop.rs:\d+/);
    await follow(row(page, "Cycles", "Invoice").getByRole("link"));
    await says(page.getByRole("complementary"), /^Rc<.*lost/);

    await show(page, "view=types&snapshot=4&q=JournalEntry&paneSort=retained");
    await row(page, "Instances", "0x").click();
    const path = await column(page, "Paths to root", "Paths to root");
    const between = Number(/^(\d+) blocks in between$/.exec(path[4])[1]);
    assert.equal(path[9], "rootstatic leaky_shop::JOURNAL");
    assert.equal(1 + 4 + between + 4, last.types.find((it) => it.name === "Box<JournalEntry>").blocks);
  }));
