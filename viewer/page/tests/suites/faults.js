// Page faults.

import assert from "node:assert/strict";
import { test } from "node:test";

import { box, card, follow, link, rows, says } from "../page.js";
import { profileFolder } from "../profile.js";
import { open } from "../shop.js";
import { MARKUP, fixture, report } from "../support.js";

test("page faults are drawn, and listed by call and by what was touched", async () => {
  await open(await report([profileFolder()]), "", async (page) => {
    await says(card(page, "Page faults"), /1,007 minor and 4 major page faults: 1,004 sampled, 5 lost.*lack 5 faults/);
    await box(page, "app::fill").waitFor();
    const listed = async (name) => (await rows(page, name)).map((it) => Object.values(it).slice(0, 4));

    await follow(link(page, "By call"));
    assert.deepEqual(await listed("Faults by call"), [
      ["app::fill src/main.rs:9", 900, 0, 800],
      [`${MARKUP} src/main.rs:20`, 100, 4, 0],
    ]);
    await follow(link(page, "All frames"));
    assert.match((await listed("Faults by call"))[0][0], /^memset/);

    await follow(link(page, "By what was touched"));
    assert.deepEqual(await listed("Faults by what was touched"), [
      ["Heap allocated by app::fill src/main.rs:9", 900, 0, 0],
      ["Data /data/index", 100, 4, 0],
    ]);
  });
});

test("page faults get a view beside those of the heap", async () => {
  const snapshot = fixture("shop-v1");
  await open(await report([snapshot, profileFolder()]), "", async (page) => {
    await card(page, "Top suspects").waitFor();
    await follow(link(page, "Page faults"));
    await box(page, "app::main").waitFor();
  });
});
