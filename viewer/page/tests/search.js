// Whatever a view prints of a row or a box can be searched for.

import assert from "node:assert/strict";

import { allRows, grid, show } from "./page.js";
import { viewsOf } from "./properties.js";

/** The names and words of a few rows of a list: its first and last, and one with each tag or word of a column. */
function textsOfRows(table) {
  const lines = [...table.querySelectorAll("tr[id]:is([aria-level='1'], :not([aria-level]))")];
  const partsOf = (cell) => {
    const parts = [...cell.querySelectorAll(".code, .place, .tag, bdi, .faint:not(.code *)")];
    return (parts.length > 0 ? parts : [cell]).map((it) => it.textContent.replace(/ and \d+ more lines?$/, "").trim());
  };
  const unusual = lines.filter((line) => /\?|\(no /.test(line.textContent)).slice(0, 1);
  const cells = [lines.at(0), lines.at(-1), ...unusual].flatMap((line) => [...(line?.querySelectorAll(".text") ?? [])]);
  const words = table.querySelectorAll(".tag, .text:not(:has(*))");
  const texts = [...cells.flatMap(partsOf), ...[...new Set([...words].map((it) => it.textContent))].slice(0, 4)];
  return texts.filter((text) => !/^\d*$/.test(text));
}

/** Each text with a check of what the search for it shows. */
async function printedIn(page, fragment) {
  await show(page, `${fragment}&q=zzz`);
  const searched = page.locator("main .grid:has(.no-rows:has-text('search')) table");
  const lists = await searched.evaluateAll((all) => all.map((it) => it.ariaLabel));
  await show(page, fragment);
  const printed = [];
  for (const list of lists) {
    const hasRow = async (text) =>
      (await allRows(page, list)).some((row) => Object.values(row).some((cell) => String(cell).includes(text)));
    for (const text of await grid(page, list).evaluate(textsOfRows)) printed.push([text, () => hasRow(text)]);
  }
  if ((await page.locator(".about-row").count()) > 0) {
    const name = await page.locator(".about-row .aside .code").first().textContent();
    const code = await page.locator(".about-row dd .code").allTextContents();
    const labels = lists[0] === "Tasks" ? await page.locator(".about-row dt").allTextContents() : [];
    const hasRow = async () => (await grid(page, lists[0]).textContent()).includes(name);
    for (const text of [...labels, ...code.flatMap((it) => it.split("\n"))]) printed.push([text, hasRow]);
  }
  const titles = await page.locator(".box[aria-level='2']").evaluateAll((all) => all.map((it) => it.title));
  for (const text of titles.slice(0, 2)) {
    const marked = page.locator(fragment.includes("view=faults") ? ".box" : ".box.match");
    printed.push([text, async () => (await marked.and(page.getByTitle(text, { exact: true })).count()) > 0]);
  }
  for (const text of await page.locator(".suspect:first-of-type .code").allTextContents()) {
    printed.push([text, async () => (await page.locator(".suspects").textContent()).includes(text)]);
  }
  return printed;
}

/** Gives how many texts it searched for. */
export async function assertPrintedTextIsFound(page, fragment) {
  let searches = 0;
  // The panes of Types share one search.
  for (const view of (await viewsOf(page)).filter((it) => !/pane=(?!instances)/.test(it))) {
    for (const [text, isFound] of new Map(await printedIn(page, `${view}&${fragment}`))) {
      await show(page, `${view}&${fragment}&${new URLSearchParams({ q: text })}`);
      assert(await isFound(), `the search of ${view} misses ${text}`);
      searches++;
    }
  }
  return searches;
}
