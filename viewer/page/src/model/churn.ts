// What each line has ever allocated, and how its blocks ended.

import { table } from "../data/packed";
import { frameName } from "../data/report";
import type { ChurnColumn, PackedTable } from "../data/schema";
import { entry, recent } from "./memo";
import { type StackWeights, siteOf } from "./stacks";

const SUMS = ["blocks", "bytes", "frees", "temporaries", "lifetimes", "reallocations", "copied", "growths"] as const;

/** The unit of `lifetimes` and `longest`, in seconds. */
export const TICK = 0.01;

export interface ChurnRow extends Record<(typeof SUMS)[number] | "longest", number> {
  key: string;
  /** The line of the user's code, and the function that it called. */
  frame: number | undefined;
  call: string;
}

/** By line and call, of the stacks that are in `wanted`. */
export const churnRows = recent((packed: PackedTable<ChurnColumn>, wanted: StackWeights[]): ChurnRow[] => {
  const [rows, found, stacks] = [table(packed), new Map<string, ChurnRow>(), new Set(wanted.map((it) => it.stack))];
  const zeros = Object.fromEntries(SUMS.map((sum) => [sum, 0])) as Record<(typeof SUMS)[number], number>;
  for (let at = 0; at < rows.rows; at++) {
    if (!stacks.has(rows.stack[at])) continue;
    const site = siteOf(rows.stack[at]);
    const call = site.call === undefined ? "" : frameName(site.call);
    const key = `${site.frame ?? ""} ${call}`;
    const row = entry(found, key, (): ChurnRow => ({ ...zeros, longest: 0, key, frame: site.frame, call }));
    for (const sum of SUMS) row[sum] += rows[sum][at];
    row.longest = Math.max(row.longest, rows.longest[at]);
  }
  return [...found.values()];
});

/** As the command line: reserving the final size at once would save half of its allocations or more. */
export const growsInSteps = (row: ChurnRow) => row.growths > 0 && 2 * row.growths >= row.blocks;
