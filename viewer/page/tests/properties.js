// What must hold in every view of any report.

import assert from "node:assert/strict";

import { allRows, card, grid, rows, show, total } from "./page.js";

const FORMS = {
  types: ["pane=instances", "pane=stacks", "pane=paths", "pane=references"],
  stacks: ["form=flamegraph", "form=top-down", "form=bottom-up"],
  peak: ["form=stacks", "form=types", "form=flamegraph"],
  churn: ["form=lines", "form=flamegraph"],
  faults: ["form=flamegraph", "form=calls", "form=targets"],
};

/** The fragment of each view that the report has, in each of its forms. */
export async function viewsOf(page) {
  const tabs = page.getByRole("navigation", { name: "Views" }).getByRole("link");
  const ids = await tabs.evaluateAll((all) => all.map((it) => new URLSearchParams(it.hash.slice(1)).get("view")));
  return ids.flatMap((id) => FORMS[id]?.map((form) => `view=${id}&${form}`) ?? [`view=${id}`]);
}

/** The choices of a filter, each as a part of a fragment. */
export async function choicesOf(page, label) {
  const names = await page.locator(`select[aria-label=${label}] option`).allTextContents();
  return names.slice(1).map((name) => new URLSearchParams({ [label.toLowerCase()]: name }).toString());
}

/** The lists whose top rows have every block once. */
const LISTS = [
  ["view=types", "Types"],
  ["view=stacks&form=top-down", "Top-down stacks"],
  ["view=stacks&form=bottom-up", "Bottom-up stacks"],
  ["view=generations", "Types of the generation"],
  ["view=heaps", "Allocation stacks"],
];

const sumOf = (list) => ({ bytes: total(list.map((it) => it.Size)), blocks: total(list.map((it) => it.Count)) });

async function wasteOf(page, fragment) {
  await show(page, `view=waste&${fragment}`);
  return total((await allRows(page, "Waste")).map((it) => it["Could save"]));
}

async function figuresOf(page, fragment) {
  const found = [];
  for (const [view, name] of LISTS) {
    await show(page, `${view}&${fragment}`);
    found.push((await allRows(page, name)).filter((it) => it.level <= 1));
    assert.deepEqual(sumOf(found.at(-1)), sumOf(found[0]), `${name} differs from Types under ${fragment}`);
  }
  const types = found[0];
  for (const it of types) assert(!(it["Retained size"] < it.Size), `${it.Type} retains less than its size`);
  await show(page, `view=retention&${fragment}`);
  const lost = total((await allRows(page, "Lost blocks")).map((it) => it.Size));
  const waste = await wasteOf(page, fragment);
  assert(waste <= sumOf(types).bytes, `more is wasted than is live under ${fragment}`);
  return { ...sumOf(types), lost, waste, retained: total(types.map((it) => it["Retained size"] ?? 0)) };
}

/** All lists agree under each choice of each filter, and the choices add up to what `show --json` gives. */
export async function assertFiguresAddUp(page, fragment, shown, filters = ["Thread", "Scope", "Heap"]) {
  const whole = await figuresOf(page, fragment);
  assert.deepEqual([whole.bytes, whole.blocks], [shown.bytes, shown.blocks]);
  for (const label of filters) {
    const parts = [];
    for (const choice of await choicesOf(page, label)) parts.push(await figuresOf(page, `${fragment}&${choice}`));
    // A block can retain one of another heap, and a report may have only one.
    const figures =
      label !== "Heap" ? Object.keys(whole) : parts.length > 0 ? ["bytes", "blocks", "lost", "waste"] : [];
    for (const figure of figures) {
      assert.equal(total(parts.map((it) => it[figure])), whole[figure], `${figure} by ${label}`);
    }
  }
}

async function assertLanded(page, { hash, text, code, place }) {
  const target = new URLSearchParams(hash.slice(1));
  const why = `"${text}" leads to ${hash}`;
  if (target.has("type")) {
    const selected = await grid(page, "Types").getByRole("row", { selected: true }).locator("td").allTextContents();
    assert(
      selected.length > 0 && text.includes(selected[0].replace(/\?$/, "")),
      `${why}, which selects ${selected[0]}`,
    );
    if (target.has("instance")) assert.equal(await page.getByRole("complementary").count(), 1, why);
  } else if (place !== undefined) {
    const lines = (await allRows(page, "Bottom-up stacks")).filter((it) => it.level === 1);
    assert(
      lines.some((it) => it.Function === `${code} ${place}`),
      why,
    );
  } else if (target.get("view") === "types" && /^[+−]/.test(text)) {
    const [first] = await rows(page, "Types");
    const change = first[target.get("sort").endsWith("bytesChange") ? "Size change" : "Count change"];
    assert.equal(change > 0, text.startsWith("+"), why);
  } else {
    assert.equal(await page.locator("main .no-rows", { hasText: "search" }).count(), 0, why);
  }
  if (target.has("snapshot") && target.get("view") !== "faults") {
    assert.equal(await page.getByLabel("Snapshot", { exact: true }).inputValue(), String(target.get("snapshot") - 1));
  }
}

/** Follows up to `most` links of each card, and gives how many that were in all. */
export async function assertLinksLand(page, fragment, most) {
  const links = new Map();
  for (const view of await viewsOf(page)) {
    await show(page, `${view}&${fragment}`);
    const found = await page.locator("main .card").evaluateAll((cards) =>
      cards.map((card) =>
        [...card.querySelectorAll("a[href]:not(nav a)")].map((it) => ({
          hash: it.getAttribute("href"),
          text: it.getAttribute("aria-label") ?? it.textContent,
          code: it.querySelector(".function .code")?.textContent,
          place: it.querySelector(".function .place")?.textContent,
        })),
      ),
    );
    for (const link of found.flatMap((ofCard) => ofCard.slice(0, most))) links.set(link.hash, link);
  }
  for (const link of links.values()) {
    await show(page, link.hash);
    if (link.text !== "Show them") await assertLanded(page, link);
    else assert.equal(await card(page, "Selected type").getByText("hide").count(), 0);
  }
  return links.size;
}

/** What is wrong with the words and the layout of the view in sight. */
function flawsInSight() {
  const flaws = [];
  const [text, asked] = [document.querySelector("main").innerText, new URLSearchParams(location.hash.slice(1))];
  flaws.push(...(text.match(/`|\bNaN\b|\bundefined\b|\bInfinity\b|\[object/g) ?? []));
  if (!asked.has("q") && text.includes("matches the search")) flaws.push("speaks of a search");
  if (!asked.has("thread") && !asked.has("scope") && /the filters/.test(text)) flaws.push("speaks of filters");
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("is wider than the window");
  for (const place of document.querySelectorAll("main .function .place, main .frame .place")) {
    const { left, right, bottom, width } = place.getBoundingClientRect();
    const around = (place.closest(".name > div") ?? place.closest(".card")).getBoundingClientRect();
    const isCut = left < around.left - 1 || right > around.right + 1 || place.scrollWidth > width + 1;
    if (isCut || right > innerWidth || (place.closest(".name") && bottom > around.bottom + 2)) {
      flaws.push(`cuts ${place.textContent}`);
    }
  }
  return flaws;
}

/** No view has raw text or a false excuse, is too wide, or cuts a line's number. */
export async function assertViewsAreSound(page, fragment, also = () => {}) {
  for (const view of await viewsOf(page)) {
    await show(page, `${view}&${fragment}`);
    const where = `${view}&${fragment} at ${page.viewportSize().width} px`;
    assert.deepEqual([...new Set(await page.evaluate(flawsInSight))], [], where);
    await also(where);
  }
}

/** Whether `wanted` is in an element, and nothing cuts it off. */
export function isReadable(locator, wanted) {
  return locator.evaluate((element, wanted) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && !walker.currentNode.data.includes(wanted));
    const [node, range] = [walker.currentNode, new Range()];
    const start = node.data?.indexOf(wanted) ?? -1;
    if (start < 0) return false;
    range.setStart(node, start);
    range.setEnd(node, start + wanted.length);
    if (range.getBoundingClientRect().bottom > innerHeight || range.getBoundingClientRect().top < 0) {
      element.scrollIntoView({ block: "center", inline: "nearest" });
    }
    return [...range.getClientRects()].every(({ left, right, top, bottom }) =>
      [left + 1, right - 1].every((x) => node.parentElement.contains(document.elementFromPoint(x, (top + bottom) / 2))),
    );
  }, wanted);
}

const FOCUSABLE = "main :is(a[href], button, select, summary, [tabindex]):not([tabindex='-1'])";

/** Nothing that can be clicked is out of the keyboard's reach, and no key drops the focus. */
export async function assertKeyboardWorks(page, fragment) {
  const hasFocus = () => page.evaluate(() => document.activeElement !== document.body);
  for (const view of await viewsOf(page)) {
    const start = `${view}&${fragment}`;
    await show(page, start);
    // A link that Tab skips is in a row, which Enter opens, or in the pie, whose legend and list have it too.
    assert.equal(await page.locator("main a[href][tabindex='-1']:not(.grid a, .pie a)").count(), 0, start);
    const widgets = page.locator("main :is(.grid table, .boxes, .chart)");
    for (let at = 0; at < (await widgets.count()); at++) {
      assert(await widgets.nth(at).evaluate((it, selector) => it.matches(selector), FOCUSABLE), start);
      await widgets.nth(at).focus();
      for (const key of ["ArrowDown", "Enter", "ArrowDown", "Enter", "Escape", "3"]) {
        await page.keyboard.press(key);
        assert(await hasFocus(), `${key} drops the focus, from widget ${at} of ${start}`);
      }
      await show(page, start);
    }
  }
}
