// From the table of snapshots down to one block. The figures are checked against the command line's.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertDescending, card, column, follow, grid, link, row, rows, says } from "../page.js";
import { diff, file, first, last, openShop, second, third } from "../shop.js";

const byName = (list, pick) => Object.fromEntries(list.map((it) => [it.name ?? it.Type.replace(/\?$/, ""), pick(it)]));
const TALL = { viewport: { width: 1440, height: 1400 } };

test("the table of snapshots has each one's change from the one before, in red or green", () =>
  openShop("view=snapshots", async (page) => {
    const [all, shown] = [[first, second, third, last], await rows(page, "Snapshots")];
    all.forEach((snapshot, at) => {
      assert(shown[at].Label.startsWith(snapshot.label));
      assert.deepEqual([shown[at].Blocks, shown[at].Bytes], [snapshot.blocks, snapshot.bytes]);
      assert.equal(shown[at]["Bytes change"], at === 0 ? "–" : snapshot.bytes - all[at - 1].bytes);
      assert.equal(shown[at]["Blocks change"], at === 0 ? "–" : snapshot.blocks - all[at - 1].blocks);
    });
    const look = async (label) => {
      const change = row(page, "Snapshots", label).locator(".change").first();
      const [red, green] = (await change.evaluate((it) => getComputedStyle(it).color)).match(/\d+/g).map(Number);
      return [(await change.textContent()).at(-1), red > green ? "red" : "green"];
    };
    assert.deepEqual(await look("morning"), ["▲", "red"]);
    assert.deepEqual(await look("lunch rush"), ["▼", "green"]);
  }));

test("a change leads to the diff, a type, an instance, its stack and its path to root", () =>
  openShop("view=snapshots", async (page) => {
    await follow(row(page, "Snapshots", "evening").getByRole("link").nth(1));
    assertDescending(await column(page, "Types", "Count change"));
    await page.goBack();
    await follow(row(page, "Snapshots", "evening").getByRole("link").nth(3));
    assertDescending(await column(page, "Types", "Size change"));

    await row(page, "Types", "Vec<Event>").click();
    await row(page, "Instances", "0x").click();
    const instance = page.getByRole("complementary", { name: "Instance" });
    await says(instance.getByRole("heading", { level: 2 }), /^Vec<Event>$/);
    await says(instance.locator(".value"), /^\[Event \{ page: "\/products\/Teapot/);
    await says(instance.locator(".facts"), /Size8,192 B.*Threadstorefront/);
    const frames = await instance.getByRole("listitem").allTextContents();
    assert.match(frames[0], /Vec<(T|leaky_shop::Event)>::with_capacity/);
    assert.match(frames[1], /^leaky_shop::Session::openleaky-shop.rs:\d+/);
    await says(instance.locator(".here"), /This is what leaks/);

    const path = await column(page, "Paths to root", "Paths to root");
    assert.match(path[0], /^HashMap<u64, Session>\[\].history/);
    assert.deepEqual(path.slice(1), ["rootstatic leaky_shop::SESSIONS"]);
    assert.match((await column(page, "Referenced objects", "Referenced objects"))[0], /^\[\].page: String"\/products/);

    await follow(grid(page, "Paths to root").getByRole("link"));
    await says(instance.getByRole("heading", { level: 2 }), /^HashMap<u64, Session>$/);
    await says(grid(page, "Types").getByRole("row", { selected: true }), /^HashMap<u64, Session>/);
  }));

test("a value opens its snapshot alone, with the types that the command line gives", () =>
  openShop(
    "view=snapshots",
    async (page) => {
      await follow(row(page, "Snapshots", "lunch rush").getByRole("link").nth(2));
      const shown = await rows(page, "Types");
      assert(!("Size change" in shown[0]));
      assert.deepEqual(
        byName(
          shown.filter((it) => !it.Type.startsWith("<unknown")),
          (it) => [it.Count, it.Size, it["Retained size"]],
        ),
        byName(
          third.types.filter((it) => it.known),
          (it) => [it.blocks, it.bytes, it.retained_bytes],
        ),
      );
    },
    TALL,
  ));

test("any snapshot can be compared to any other", () =>
  openShop(
    "view=types&snapshot=2",
    async (page) => {
      for (const [number, label] of [
        [1, "#1 opening"],
        [4, "#4 evening"],
      ]) {
        await page.getByLabel("Compare to").selectOption({ label });
        const changed = (await rows(page, "Types")).filter((it) => it["Size change"] || it["Count change"]);
        const { types } = await diff(file(number), file(2));
        assert.deepEqual(
          byName(
            changed.filter((it) => !it.Type.startsWith("<unknown")),
            (it) => [it["Count change"], it["Size change"]],
          ),
          byName(
            types.filter((it) => it.known),
            (it) => [it.blocks, it.bytes],
          ),
        );
      }
    },
    TALL,
  ));

test("a type has trees of its stacks, its paths to root and what it refers to", () =>
  openShop("view=types&base=none", async (page) => {
    await row(page, "Types", /^String/).click();
    await follow(link(page, "Allocation stacks"));
    const stacks = await rows(page, "Allocation stacks");
    assert.match(stacks[0].Function, /^leaky_shop::Session::view/);
    assert.match(stacks[1].Function, /^leaky_shop::serve/);

    await follow(link(page, "Paths to root"));
    const path = (await rows(page, "Paths to root")).slice(0, 3).map((it) => [it.level, it["Held by"], it.Size]);
    assert.deepEqual(path, [
      [1, "Vec<Event>[].page", stacks[0].Size],
      [2, "HashMap<u64, Session>[].history", stacks[0].Size],
      [3, "rootstatic leaky_shop::SESSIONS", stacks[0].Size],
    ]);

    await row(page, "Types", "HashMap<u64, Session>").click();
    await follow(link(page, "Referenced objects"));
    await row(page, "Referenced objects", "history").locator(".twisty").click();
    const referenced = (await rows(page, "Referenced objects"))
      .slice(0, 2)
      .map((it) => [it.level, it["Refers to"], it.Size]);
    assert.deepEqual(referenced, [
      [1, "[].history: Vec<Event>", 600 * 8192],
      [2, "[].page: String", stacks[0].Size],
    ]);
  }));

test("a lost instance says so, and its ring ends", () =>
  openShop("view=types", async (page) => {
    await row(page, "Types", "Rc<RefCell<Order>>").click();
    await row(page, "Instances", "lost directly").click();
    await row(page, "Paths to root", "Rc<Invoice>").locator(".twisty").click();

    const path = await column(page, "Paths to root", "Paths to root");
    assert.deepEqual([path.length, path[0], path[3]], [4, "Lost: nothing holds it", "(a cycle)"]);
  }));

test("the overview names the holder and the line that grew", () =>
  openShop("snapshot=4", async (page) => {
    const suspects = card(page, "Top suspects");
    await says(suspects.getByRole("link").first(), /static leaky_shop::SESSIONS → HashMap<u64, Session>\[\].history/);
    await follow(suspects.getByRole("link", { name: /^\+1.64 MB.*Session::open/ }));
    assert.equal((await rows(page, "Bottom-up stacks"))[0]["Size change"], 200 * 8192);
  }));
