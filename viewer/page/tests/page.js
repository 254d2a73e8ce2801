// Reads the page as its user does: by roles, names and what cells say.

import assert from "node:assert/strict";

export const grid = (page, name) => page.locator(`table[aria-label=${JSON.stringify(name)}]`);
export const row = (page, name, text) => grid(page, name).locator("tbody tr").filter({ hasText: text }).first();
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const box = (page, name) => page.getByRole("treeitem", { name, exact: true }).first();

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
    }));
  });
}

export async function column(page, name, title) {
  return (await rows(page, name)).map((it) => it[title]);
}

export async function says(locator, pattern) {
  assert.match(await locator.textContent(), pattern);
}

export const total = (numbers) => numbers.reduce((sum, it) => sum + it, 0);

export function assertDescending(numbers) {
  assert(new Set(numbers).size > 1, "there is nothing to sort");
  assert.deepEqual(
    numbers,
    numbers.toSorted((one, other) => other - one),
  );
}
