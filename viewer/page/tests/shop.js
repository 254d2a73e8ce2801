// A recording of the example `leaky-shop`, its report, and what the command line says of it.

import { join } from "node:path";
import { after } from "node:test";

import { MARKUP, launch, report, run, scratch, visit } from "./support.js";

export const [folder, markupFolder] = [join(scratch, "shop"), join(scratch, "markup")];

export const [browser] = await Promise.all([
  launch(),
  run("leaky-shop", [folder]),
  run("leaky-shop", [markupFolder, MARKUP]),
]);
after(() => browser.close());

/** The shop's snapshots count from 1, as on the page. */
export const file = (number, inFolder = folder) => join(inFolder, `shop-${number}.heaplens`);

const json = async (...args) => JSON.parse(await run("cargo-heaplens", [...args, "--json"]));
export const shown = (path) => json("show", path);
export const diff = (before, after) => json("diff", before, after);

export const [first, second, third, last] = await Promise.all([1, 2, 3, 4].map((number) => shown(file(number))));
export const page = await report([folder, "--source", "--contents"]);

export const open = (path, fragment, use, options) => visit(browser, path, fragment, use, options);
export const openShop = (fragment, use, options) => open(page, fragment, use, options);
