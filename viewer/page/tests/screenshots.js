// Draws every view in both themes: node tests/screenshots.js REPORT.html FOLDER [NAME...]
// WIDTH in the environment sets the window's width.

import { join, resolve } from "node:path";

import { launch, visit } from "./support.js";

const firstInstance = (page) => page.getByRole("grid", { name: "Instances" }).getByRole("row").nth(1).click();

const SHOTS = {
  overview: ["view=overview"],
  "overview-end": ["view=overview", (page) => page.locator("main").evaluate((it) => it.scrollTo(0, 1e6))],
  snapshots: ["view=snapshots"],
  instance: ["view=types", firstInstance],
  "type-stacks": ["view=types&pane=stacks"],
  "type-paths": ["view=types&pane=paths"],
  "type-references": ["view=types&pane=references"],
  flamegraph: ["view=stacks"],
  "flamegraph-change": ["view=stacks&measure=change&base=1&code=all"],
  "top-down": ["view=stacks&form=top-down"],
  "bottom-up": ["view=stacks&form=bottom-up"],
  retention: ["view=retention"],
  generations: ["view=generations"],
  heaps: ["view=heaps"],
  "address-space": ["view=address-space"],
  tasks: ["view=tasks"],
  peak: ["view=peak"],
  "peak-types": ["view=peak&form=types"],
  churn: ["view=churn"],
  waste: ["view=waste"],
  faults: ["view=faults"],
};

const [report, folder, ...wanted] = process.argv.slice(2);
const viewport = { width: Number(process.env.WIDTH ?? 1440), height: 900 };
const browser = await launch();
for (const [name, [fragment, prepare]] of Object.entries(SHOTS)) {
  if (wanted.length > 0 && !wanted.includes(name)) continue;
  await visit(
    browser,
    resolve(report),
    fragment,
    async (page) => {
      await prepare?.(page);
      await page.mouse.move(0, 0);
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
        await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
      }
    },
    { viewport },
  );
}
await browser.close();
