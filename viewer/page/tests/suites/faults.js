// Page faults. The profile is written here, since not every machine has perf events.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { box, card, follow, link, rows, says } from "../page.js";
import { MARKUP, open } from "../shop.js";
import { report, root, scratch } from "../support.js";

function profileFolder() {
  const frame = (name, line, origin = "user") => ({ function: name, file: "src/main.rs", line, origin });
  const frames = [frame("app::main", 3), frame("app::fill", 9), frame("memset", null, "runtime"), frame(MARKUP, 20)];
  const site = (own, ...stack) => ({ own_frame: frames[own], stack });
  const faults = (minor, major = 0) => ({ minor, major });
  const profile = {
    kind: "faults",
    version: 1,
    program: "app",
    total: faults(1007, 4),
    sampled: faults(1000, 4),
    lost: faults(5),
    unseen: faults(2),
    guessed_stacks: 800,
    cut_stacks: 0,
    notes: ["the lists lack 5 faults"],
    stacks: [
      { ...faults(900), guessed: { callers: 800, line: 0 }, ...site(1, 2, 1, 0) },
      { ...faults(100, 4), ...site(3, 3, 0) },
    ],
    targets: [
      { ...faults(900), kind: "heap", name: null, site: site(1, 1, 0) },
      { ...faults(100, 4), kind: "file", name: "/data/index", site: null },
    ],
    frames,
  };
  const folder = join(scratch, "faults");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "faults.json"), JSON.stringify(profile));
  return folder;
}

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
  const snapshot = join(root, "tracker/tests/fixtures/shop-v1.heaplens");
  await open(await report([snapshot, profileFolder()]), "", async (page) => {
    await card(page, "Top suspects").waitFor();
    await follow(link(page, "Page faults"));
    await box(page, "app::main").waitFor();
  });
});
