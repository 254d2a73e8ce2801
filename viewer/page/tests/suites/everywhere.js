// What works in every view.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertDescending, column, follow, grid, link, row, rows, says, total } from "../page.js";
import { last, openShop } from "../shop.js";

const VIEWS = [
  "Overview",
  "Snapshots",
  "Types",
  "Stacks",
  "Retention",
  "Generations",
  "Heaps",
  "Address space",
  "Tasks",
  "Peak",
  "Churn",
  "Waste",
];

test("the filters by thread and scope hold in every view", () =>
  openShop("view=types&snapshot=4&base=none", async (page) => {
    const { lost_directly: direct, lost_indirectly: indirect } = last.references;
    await page.getByLabel("Thread", { exact: true }).selectOption({ label: "billing" });
    assert.equal(total(await column(page, "Types", "Size")), direct.bytes + indirect.bytes);
    await follow(link(page, "Snapshots"));
    assert.equal((await column(page, "Snapshots", "Bytes"))[3], direct.bytes + indirect.bytes);
    await follow(link(page, "Stacks"));
    await says(page.getByRole("status"), /99.4 kB in 270 blocks/);

    await page.getByLabel("Thread", { exact: true }).selectOption({ label: "All threads" });
    await page.getByLabel("Scope", { exact: true }).selectOption({ label: "lunch rush" });
    await follow(link(page, "Types"));
    assert.equal((await rows(page, "Types")).find((it) => it.Type === "Vec<Event>").Count, 200);
    await row(page, "Instances", "0x").click();
    await says(page.locator(".facts"), /Scopelunch rush/);
  }));

test("search, order, selection and theme are kept in the URL", () =>
  openShop("view=types", async (page) => {
    await page.getByRole("searchbox").fill("vec<");
    await grid(page, "Types").getByRole("button", { name: "Count", exact: true }).click();
    assertDescending(await column(page, "Types", "Count"));
    await grid(page, "Types").getByRole("button", { name: "Count", exact: true }).click();
    assertDescending((await column(page, "Types", "Count")).reverse());
    assert((await column(page, "Types", "Type")).every((it) => it.includes("Vec<")));
    await row(page, "Types", "Vec<Event>").click();
    await row(page, "Instances", "0x").click();
    await page.getByRole("button", { name: "Switch between light and dark" }).click();

    const state = () =>
      page.evaluate(() => [document.querySelector("main").innerText, getComputedStyle(document.body).backgroundColor]);
    const before = await state();
    await openShop(new URL(page.url()).hash.slice(1), async (again) => {
      assert.equal(await again.locator("main").innerText(), before[0]);
      assert.equal(await again.evaluate(() => getComputedStyle(document.body).backgroundColor), before[1]);
      await again.emulateMedia({ colorScheme: "dark" });
      await again.goto(again.url().replace("theme=dark", "theme=light"));
      await again.locator("html[data-theme=light]").waitFor();
      assert.notEqual(await again.evaluate(() => getComputedStyle(document.body).backgroundColor), before[1]);
      await again.emulateMedia({ colorScheme: "light" });
    });
  }));

test("the keyboard alone reaches a path to root and zooms the flamegraph", () =>
  openShop("snapshot=4", async (page) => {
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await press("3", "/", "e", "v", "e", "n", "t", "Enter", "Enter", "ArrowDown", "Enter");
    assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Paths to root");
    await press("ArrowDown", "ArrowLeft");
    assert.equal((await rows(page, "Paths to root")).length, 1);
    await press("ArrowRight", "ArrowRight");
    await says(grid(page, "Paths to root").getByRole("row", { selected: true }), /SESSIONS/);
    await press("Escape");
    assert.equal(await page.getByRole("complementary").count(), 0);

    await press("4", "/", "Enter", "ArrowDown", "ArrowRight", "Enter");
    await says(page.getByRole("status"), /^leaky_shop::/);
    assert.match(page.url(), /zoom=\d+$/);
    await press("Escape", "[", "m");
    assert.match(page.url(), /#snapshot=3&view=stacks&code=all$/);
    await press("?");
    assert(await page.getByRole("dialog").isVisible());
  }));

test("a long list scrolls to its end", () =>
  openShop("view=types&snapshot=4", async (page) => {
    await row(page, "Types", /^String/).click();
    await grid(page, "Instances").press("End");
    const selected = grid(page, "Instances").getByRole("row", { selected: true });
    assert.equal(
      Number(await selected.getAttribute("aria-rowindex")),
      last.types.find((it) => it.name === "String").blocks + 1,
    );
    const [inner, outer] = [await selected.boundingBox(), await page.locator(".pane .grid").boundingBox()];
    assert(inner.y > outer.y && inner.y + inner.height <= outer.y + outer.height + 1);
    assert((await rows(page, "Instances")).length < 100);
  }));

test("every view stands nonsense in the URL, and a narrow window", async () => {
  const nonsense =
    "snapshot=0&base=99&type=1e9&instance=x&zoom=.9.&sort=-&pane=__proto__&chart=constructor&run=7&heap=no&generation=%";
  await openShop(
    "",
    async (page) => {
      for (const view of VIEWS) {
        const id = view.toLowerCase().replace(" ", "-");
        for (const more of ["", "&thread=nobody&q=%5B"]) {
          await page.goto(`${page.url().split("#")[0]}#view=${id}&${nonsense}${more}`);
          await page.locator("[aria-current=page]", { hasText: view }).waitFor();
          assert.notEqual(await page.locator("main").innerText(), "");
          assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 700, `${view} is too wide`);
        }
      }
    },
    { viewport: { width: 700, height: 700 } },
  );
});
