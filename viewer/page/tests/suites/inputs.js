// What goes into a report, and what stays out.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inflateRawSync } from "node:zlib";

import { box, card, column, follow, link, row, rows, says, total } from "../page.js";
import { rename } from "../rename.js";
import { diff, file, last, markupFolder, open, page as fullReport } from "../shop.js";
import { MARKUP, fixture, report, scratch } from "../support.js";

/** The file's text, and that of everything that is packed in it. */
function everything(path) {
  const text = readFileSync(path, "utf8");
  const parts = [text];
  JSON.parse(/<script id="data"[^>]*>(.*?)<\/script>/s.exec(text)[1], (_, value) => {
    try {
      parts.push(inflateRawSync(Buffer.from(value, "base64")).toString());
    } catch {
      // Most values are not packed.
    }
    return value;
  });
  return parts.join("\n");
}

test("markup stays text as a label, a phase, a scope, a title, a type and a function", async () => {
  const [type, name] = ["VecDeque<</script>>", "<img src=x onerror=f(12)>"];
  for (const number of [1, 2])
    rename(
      file(number, markupFolder),
      number === 1 ? {} : { Thumbnail: "</script>", "leaky_shop::Session::open": name },
    );
  await open(await report([markupFolder, "--title", MARKUP, "--contents"]), "snapshot=2", async (page) => {
    assert.equal(await page.title(), `${MARKUP} – heaplens`);
    const expected = {
      Overview: [MARKUP, name],
      Snapshots: [MARKUP],
      Types: [type],
      Stacks: [name],
      Retention: [type],
      Generations: [type],
      Heaps: [name],
    };
    for (const [view, texts] of Object.entries(expected)) {
      await follow(link(page, view));
      const shown = await page.locator("main").textContent();
      for (const text of texts) assert(shown.includes(text), `${view} does not show ${text}`);
      assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [0, 2]);
    }
    await page.getByLabel("Scope", { exact: true }).selectOption({ label: MARKUP });
    await follow(link(page, "Types"));
    await row(page, "Types", type).click();
    await row(page, "Instances", "0x").click();
    assert((await page.getByRole("complementary").textContent()).includes(MARKUP));
  });
});

test("source lines and heap contents go in only on request", async () => {
  const [plain, secrets] = [await report([file(4)]), ["This is what leaks", "customer-"]];
  assert.deepEqual(
    secrets.filter((it) => everything(fullReport).includes(it)),
    secrets,
  );
  assert.deepEqual(
    secrets.filter((it) => everything(plain).includes(it)),
    [],
  );
  await open(plain, "view=types", async (page) => {
    await row(page, "Instances", "Session::open").click();
    await says(page.getByRole("complementary"), /pass --contents/);
    await follow(link(page, "Stacks"));
    await follow(link(page, "Change"));
    await says(page.locator("main"), /Nothing to compare to/);
  });
});

test("where instances are left out the report says so, and totals and paths stay whole", async () => {
  await open(await report([file(4), "--instances", "600"]), "view=types", async (page) => {
    assert.equal(total(await column(page, "Types", "Size")), last.bytes);
    await says(card(page, "Selected type").getByRole("note"), /lists \d{1,2} of 600 instances. The totals are exact./);
    await row(page, "Instances", "0x").click();
    assert.match((await column(page, "Paths to root", "Paths to root")).at(-1), /SESSIONS/);
    assert.match(
      (await column(page, "Referenced objects", "Referenced objects")).at(-1),
      /^and \d+ more that this report leaves out$/,
    );

    // The journal is one list, whose oldest entries are hundreds of steps from its root.
    await row(page, "Types", "Box<JournalEntry>").click();
    await page.locator(".pane").getByRole("button", { name: "Retained size" }).click();
    await row(page, "Instances", "0x").click();
    await page.getByRole("treegrid", { name: "Paths to root" }).press("End");
    const path = await column(page, "Paths to root", "Paths to root");
    assert(path.some((it) => /^\d+ blocks in between$/.test(it)));
    assert(path.some((it) => it.includes("static leaky_shop::JOURNAL")));
  });
});

test("a view without data says how to capture it", async () => {
  await open(await report([fixture("shop-v1-before"), fixture("shop-v1")]), "", async (page) => {
    const expected = {
      Overview: /cargo heaplens run.*references\(true\)/s,
      Retention: /no references.*references\(true\)/s,
      Heaps: /heaplens::allocator.*track_native!/s,
      "Address space": /no map.*heaplens::snapshot\(\)/s,
    };
    for (const [view, advice] of Object.entries(expected)) {
      await follow(link(page, view));
      await says(page.locator("main"), advice);
    }
  });
});

test("snapshots of two builds, one with references, differ as the command line says", async () => {
  const files = [fixture("shop-v1"), fixture("club-v1")];
  const { bytes, types } = await diff(...files);
  await open(await report(files), "view=types", async (page) => {
    await says(card(page, "Types"), /Only one of the two snapshots has references/);
    const changes = (await column(page, "Types", "Size change")).filter((it) => it !== 0);
    assert.deepEqual(
      changes,
      types.map((it) => it.bytes).filter((it) => it !== 0),
    );
    await follow(link(page, "Stacks"));
    await follow(link(page, "Change"));
    await box(page, "All stacks").waitFor();
    await follow(link(page, "Top-down"));
    const top = (await rows(page, "Top-down stacks")).filter((it) => it.level === 1);
    assert.equal(total(top.map((it) => it["Size change"])), bytes);
  });
});

test("each failed test has its message and a way to its snapshots", async () => {
  const tests = join(scratch, "failures");
  for (const [name, numbers] of [
    ["tests.first", [1, 2]],
    ["second", [3, 4]],
  ]) {
    const evidence = join(tests, "shop/server", name);
    mkdirSync(evidence, { recursive: true });
    writeFileSync(join(evidence, "failure.txt"), `leak in <b>${name}</b>`);
    writeFileSync(join(evidence, "rerun.txt"), `cargo test --features=fast -- ${name}`);
    numbers.forEach((number, at) => cpSync(file(number), join(evidence, `${["before", "after"][at]}.heaplens`)));
  }
  await open(await report([tests, "--instances", "50"]), "", async (page) => {
    await says(
      card(page, "Failed tests"),
      /secondshop\/server.*tests::firstshop\/server.*leak in <b>tests.first<\/b>.*cargo test --features=fast -- tests.first/s,
    );
    assert.equal((await column(page, "Snapshots", "Bytes change"))[2], "–");
    await says(card(page, "Top suspects"), /in 90 cycles: Rc<.*→ Rc</);
    await follow(page.getByRole("link", { name: "Open its snapshot" }).last());
    assert.equal((await rows(page, "Cycles"))[0].Count, 30);
    await follow(link(page, "Types"));
    assert.equal((await rows(page, "Types"))[0].Count, 200);
  });
});
