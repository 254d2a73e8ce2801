// What each line has ever allocated, and how its blocks ended.

import type { Table } from "../data/packed";
import { frameName } from "../data/report";
import type { ChurnColumn } from "../data/schema";
import { matches } from "./lens";
import { entry, recent } from "./memo";
import { matchingStacks, siteOf } from "./stacks";

const SUMS = ["blocks", "bytes", "frees", "temporaries", "lifetimes", "reallocations", "copied", "growths"] as const;

/** `lifetimes` and `longest` are in ticks. */
export interface ChurnRow extends Record<(typeof SUMS)[number] | "longest", number> {
  key: string;
  /** The line of the user's code, and the function that it called. */
  frame: number | undefined;
  call: string;
}

/** By line and call. */
function rowsOf(rows: Table<ChurnColumn>, isWanted: (stack: number, key: string) => boolean): ChurnRow[] {
  const found = new Map<string, ChurnRow>();
  const zeros = Object.fromEntries(SUMS.map((sum) => [sum, 0])) as Record<(typeof SUMS)[number], number>;
  for (let at = 0; at < rows.rows; at++) {
    const site = siteOf(rows.stack[at]);
    const call = site.call === undefined ? "" : frameName(site.call);
    const key = `${site.frame ?? ""} ${call}`;
    if (!isWanted(rows.stack[at], key)) continue;
    const row = entry(found, key, (): ChurnRow => ({ ...zeros, longest: 0, key, frame: site.frame, call }));
    for (const sum of SUMS) row[sum] += rows[sum][at];
    row.longest = Math.max(row.longest, rows.longest[at]);
  }
  return [...found.values()];
}

/** As the command line: reserving the final size at once would save half of its allocations or more. */
export const growsInSteps = (row: ChurnRow) => row.growths > 0 && 2 * row.growths >= row.blocks;

export const GROWS_IN_STEPS = "grows in steps";

const allRows = recent((rows: Table<ChurnColumn>) => rowsOf(rows, () => true));

/** The rows whose call or tag matches, and of the others the stacks that do. */
export const churnRows = recent((rows: Table<ChurnColumn>, justMyCode: boolean, search: string): ChurnRow[] => {
  if (search === "") return allRows(rows);
  const whole = allRows(rows).filter((row) => matches(search, row.call, growsInSteps(row) ? GROWS_IN_STEPS : null));
  const [keys, stacks] = [new Set(whole.map((row) => row.key)), matchingStacks(rows, justMyCode, search)];
  return rowsOf(rows, (stack, key) => keys.has(key) || stacks.has(stack));
});
