// The way from the shop's overview to its leak.

import assert from "node:assert/strict";

import { card, grid, row, show } from "./page.js";
import { isReadable } from "./properties.js";

const HOLDER = "leaky_shop::SESSIONS";

/** Wherever the holder or the line of the leak is named, it is whole. */
export async function assertAnswerIsReadable(page) {
  const reads = async (locator, ...texts) => {
    for (const text of texts) {
      assert(await isReadable(locator, text), `${text} is cut in ${page.url()} at ${page.viewportSize().width} px`);
    }
  };
  await show(page, "view=overview&snapshot=4");
  const suspects = card(page, "Top suspects").getByRole("link");
  const site = suspects.filter({ hasText: "Session::open" }).first();
  const line = await site.locator(".place").textContent();
  await reads(suspects.first(), HOLDER);
  await reads(site, "Session::open", line);

  await show(page, "view=stacks&form=bottom-up&snapshot=4");
  await reads(row(page, "Bottom-up stacks", "Session::open"), "Session::open", line);
  await show(page, "view=retention&snapshot=4");
  await reads(row(page, "Cycles", "Invoice"), "Rc<RefCell<Order>>", "leaky-shop.rs:");

  await show(page, "view=types&snapshot=4&q=Vec<Event>&pane=paths");
  await reads(row(page, "Paths to root", "root"), HOLDER);
  await show(page, "view=types&snapshot=4&q=Vec<Event>");
  await reads(row(page, "Instances", "0x"), "Event");
  await grid(page, "Instances").press("ArrowDown");
  const instance = page.getByRole("complementary");
  const { y } = await instance.boundingBox();
  assert(y >= 0 && y < page.viewportSize().height / 2, "the instance opens out of sight");
  await reads(instance.getByRole("listitem").filter({ hasText: "Session::open" }).first(), "Session::open", line);
  await reads(row(page, "Paths to root", "SESSIONS"), HOLDER);
}
