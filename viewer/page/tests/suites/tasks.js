// Async tasks.

import assert from "node:assert/strict";
import { test } from "node:test";

import { card, column, row, rows, says } from "../page.js";
import { open, openShop } from "../shop.js";
import { fixture, report } from "../support.js";

test("tasks are listed with their change, and each with its awaits", async () => {
  await open(await report([fixture("relay-v1-before"), fixture("relay-v1")]), "view=tasks&snapshot=2", async (page) => {
    const [first] = await rows(page, "Tasks");
    assert.deepEqual(
      [first.Task, first.State, first.Count, first["Count change"]],
      ["relay::forward", "can never be woken", 10, 6],
    );
    await says(card(page, "Selected tasks"), /on tokio::sync::oneshot::Receiver.*message: String 10.0 kB/s);
    await row(page, "Tasks", "relay::Relay::wait").click();
    await says(card(page, "Selected tasks"), /relay::listen .*on tokio::sync::Notify \(Relay.ready\)/s);
    await page.getByRole("searchbox").fill("relay.ready");
    await says(card(page, "Tasks"), /^(?!.*forward)/s);
    assert.deepEqual(await column(page, "Tasks", "Count"), [3]);
  });
});

test("a program without tasks, and a file from before them, each say so", async () => {
  await openShop("view=tasks", (page) => says(card(page, "Tasks"), /No async task was found/));
  await open(await report([fixture("club-v1")]), "view=tasks", (page) => says(page.locator("main"), /did not read/));
});
