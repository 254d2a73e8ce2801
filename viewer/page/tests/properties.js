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
  flaws.push(...(text.match(/% of 0 B|\b0 (B|allocations), [\d.]+%/g) ?? []));
  if (!asked.has("q") && text.includes("matches the search")) flaws.push("speaks of a search");
  if (!asked.has("thread") && !asked.has("scope") && /the filters/.test(text)) flaws.push("speaks of filters");
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("is wider than the window");
  for (const bar of document.querySelectorAll("main .card > header, main .details")) {
    if (bar.scrollHeight > bar.clientHeight + 1) flaws.push(`has no room for ${bar.textContent}`);
  }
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

/** The columns that a list is read for. In a narrow window they stay in sight. */
const ANSWERS = {
  Tasks: ["Task", "State", "Count"],
  Churn: ["Function", "Via", "Allocations"],
  Waste: ["Holder", "Kind", "Could save"],
  "Lost blocks": ["Type", "Allocated in", "How", "Size"],
  Cycles: ["Ring", "Allocated in", "State", "Size"],
};

/** What is wrong with the lists in sight. Only a preview and the start of a function's name may be cut. */
function flawsOfLists(answers) {
  const flaws = [];
  for (const table of document.querySelectorAll("main .grid table:has(tr[id])")) {
    const [name, edge] = [table.ariaLabel, table.parentElement.getBoundingClientRect().right + 1];
    const inSight = [...table.querySelectorAll("th > *")].filter((it) => it.getBoundingClientRect().right <= edge);
    if (!inSight.some((it) => it.closest(".number"))) flaws.push(`${name} shows no figure`);
    for (const title of answers[name] ?? []) {
      if (!inSight.some((it) => it.textContent === title)) flaws.push(`${name} hides ${title}`);
    }
    for (const cell of table.querySelectorAll("th, td, .text")) {
      const isCut = cell.scrollWidth > cell.clientWidth + 1 || cell.scrollHeight > cell.clientHeight + 2;
      if (isCut) flaws.push(`${name} cuts ${cell.textContent}`);
    }
    const labels = [...table.querySelectorAll("tr[id]:is([aria-level='1'], :not([aria-level]))")].map((row) =>
      [...row.querySelectorAll(".text")].map((it) => it.textContent).join(" "),
    );
    const twice = labels.find((label, at) => labels.indexOf(label) !== at);
    if (twice !== undefined) flaws.push(`${name} has two rows of ${twice}`);
  }
  return flaws;
}

/** Selecting a row brings the card about it into sight, and leaves the row in sight too. */
async function assertDetailsOpenInSight(page, where) {
  if ((await page.locator(".about-row").count()) === 0) return;
  const isInSight = (element) => {
    const { left, top, bottom } = element.getBoundingClientRect();
    return [top + 3, bottom - 3].every((y) => element.contains(document.elementFromPoint(left + 20, y)));
  };
  for (const key of ["End", "Home"]) {
    await page.locator("main .grid table").press(key);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    assert(await page.locator(".about-row").evaluate(isInSight), `${key} opens the details out of sight, in ${where}`);
    const selected = page.getByRole("row", { selected: true });
    assert(await selected.evaluate(isInSight), `${key} selects a row out of sight, in ${where}`);
  }
}

/** No view has raw text or a false excuse, is too wide, or cuts or hides an answer. */
export async function assertViewsAreSound(page, fragment, also = () => {}) {
  for (const view of await viewsOf(page)) {
    await show(page, `${view}&${fragment}`);
    const where = `${view}&${fragment} at ${page.viewportSize().width} px`;
    const flaws = [...(await page.evaluate(flawsInSight)), ...(await page.evaluate(flawsOfLists, ANSWERS))];
    assert.deepEqual([...new Set(flaws)], [], where);
    await assertDetailsOpenInSight(page, where);
    await also(where);
  }
}

/** Every view follows "Compare to", or turns it off, or says what it lacks. */
export async function assertComparisonIsNeverIgnored(page) {
  const snapshots = await page.getByLabel("Snapshot", { exact: true }).locator("option").count();
  for (const view of snapshots < 2 ? [] : await viewsOf(page)) {
    const drawn = [];
    for (const base of ["none", 1]) {
      await show(page, `${view}&snapshot=${snapshots}&base=${base}`);
      drawn.push(await page.locator("main").innerText());
    }
    const isOffered = (await page.locator("select[aria-label='Compare to']:enabled").count()) > 0;
    const isMissing = (await page.locator("main .missing").count()) > 0;
    assert(!isOffered || isMissing || drawn[0] !== drawn[1], `${view} ignores the comparison`);
  }
}

/** Whether `wanted` is in an element, and nothing cuts it off. */
export function isReadable(locator, wanted) {
  return locator.evaluate((element, wanted) => {
    const [start, range] = [element.textContent.indexOf(wanted), new Range()];
    if (start < 0) return false;
    const positionOf = (offset) => {
      const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      while (offset >= walker.nextNode().length) offset -= walker.currentNode.length;
      return [walker.currentNode, offset];
    };
    const [[node, first], [lastNode, last]] = [start, start + wanted.length - 1].map(positionOf);
    range.setStart(node, first);
    range.setEnd(lastNode, last + 1);
    if (range.getBoundingClientRect().bottom > innerHeight || range.getBoundingClientRect().top < 0) {
      element.scrollIntoView({ block: "center", inline: "nearest" });
    }
    const boxes = [...range.getClientRects()].filter(({ width }) => width > 0);
    return boxes.every(({ left, right, top, bottom }) =>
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
