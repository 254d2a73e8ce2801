// Reads the page as its user does: by roles, names and what cells say.

import assert from "node:assert/strict";

export const grid = (page, name) => page.locator(`table[aria-label=${JSON.stringify(name)}]`);
export const row = (page, name, text) => grid(page, name).locator("tbody tr").filter({ hasText: text }).first();
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const box = (page, name) =>
  page
    .getByRole("treeitem")
    .and(page.getByTitle(name, { exact: true }))
    .first();

/** Follows a link, and waits until the page shows what it leads to. */
export async function follow(link, options) {
  const changed = link
    .page()
    .evaluate(() => new Promise((done) => addEventListener("hashchange", () => done(), { once: true })));
  await link.click(options);
  await changed;
}

export const link = (page, name) => page.getByRole("link", { name, exact: true }).first();

/** The rows in sight, each by its columns' titles. A figure is its exact number, and anything else its text. */
export async function rows(page, name) {
  return grid(page, name).evaluate((table) => {
    const titles = [...table.querySelectorAll("th")].map((it) => it.textContent);
    const valueOf = (cell) => {
      const text = cell.querySelector("[title$=' bytes']")?.title.replace(" bytes", "") ?? cell.textContent;
      const figure = cell.classList.contains("number") && /^(?:≈ )?([+−-]?)([\d,]+)[▲▼]?$/.exec(text);
      return figure ? Number(`${/[−-]/.test(figure[1]) ? "-" : ""}${figure[2].replaceAll(",", "")}`) : text;
    };
    return [...table.querySelectorAll("tbody tr[id]")].map((line) => ({
      ...Object.fromEntries([...line.cells].map((cell, at) => [titles[at], valueOf(cell)])),
      level: Number(line.ariaLevel),
      index: Number(line.ariaRowIndex),
    }));
  });
}

/** As `rows`, but it scrolls through all of them. */
export async function allRows(page, name) {
  const found = new Map();
  if ((await grid(page, name).count()) === 0) return [];
  const count = Number(await grid(page, name).getAttribute("aria-rowcount")) - 1;
  for (;;) {
    for (const it of await rows(page, name)) found.set(it.index, it);
    if (found.size >= count) return [...found.values()];
    await grid(page, name).evaluate(async (table) => {
      table.parentElement.scrollTop += table.parentElement.clientHeight;
      await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    });
  }
}

/** Goes to a fragment, and waits until it is drawn. */
export function show(page, fragment) {
  return page.evaluate(async (fragment) => {
    const before = location.hash;
    location.hash = fragment;
    if (location.hash !== before) await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    await new Promise((done) => setTimeout(done));
  }, fragment);
}

export async function column(page, name, title) {
  return (await rows(page, name)).map((it) => it[title]);
}

/** A click on a link returns before the new fragment is drawn, so this waits a little. */
export async function says(locator, pattern) {
  const deadline = Date.now() + 2000;
  let text = await locator.textContent();
  while (text.search(pattern) < 0 && Date.now() < deadline) text = await locator.textContent();
  assert.match(text, pattern);
}

export const total = (numbers) => numbers.reduce((sum, it) => sum + it, 0);

export function assertDescending(numbers) {
  assert(new Set(numbers).size > 1, "there is nothing to sort");
  assert.deepEqual(
    numbers,
    numbers.toSorted((one, other) => other - one),
  );
}
