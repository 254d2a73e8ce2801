// What the toolbar has chosen, which every view of a heap shares.

import { table } from "../data/packed";
import { owners, report } from "../data/report";
import type { HeapData, ReportSnapshot } from "../data/schema";
import { recent } from "./memo";
import { parameter } from "./route";
import { currentSnapshot, snapshotParameter } from "./runs";

export interface Lens {
  snapshot: ReportSnapshot;
  base: ReportSnapshot | undefined;
  heapIndex: number;
  heap: HeapData;
  baseHeap: HeapData | undefined;
  /** For each owner, whether it passes the filters; nothing if there are none. */
  filter: boolean[] | undefined;
  justMyCode: boolean;
  /** Types from memory are used only if both sides have them, or blocks would seem to change type. */
  typeColumn: "type" | "typeByStack";
}

const filterOf = recent((thread: string | null, scope: string | null) => {
  if (thread === null && scope === null) return undefined;
  const passes = (wanted: string | null, name: string | null) => wanted === null || wanted === name;
  return owners().map((owner) => passes(thread, owner.thread) && passes(scope, owner.scope));
});

const lensOf = recent(
  (
    snapshot: ReportSnapshot,
    base: ReportSnapshot | undefined,
    heapIndex: number,
    filter: boolean[] | undefined,
    justMyCode: boolean,
  ): Lens => {
    const [heap, baseHeap] = [snapshot.heaps[heapIndex], base?.heaps[heapIndex]];
    const typeColumn = baseHeap && baseHeap.hasReferences !== heap.hasReferences ? "typeByStack" : "type";
    return { snapshot, base, heapIndex, heap, baseHeap, filter, justMyCode, typeColumn };
  },
);

/** Nothing if the report has no snapshot. */
export function currentLens(): Lens | undefined {
  const snapshot = currentSnapshot();
  if (!snapshot) return undefined;
  const previous = snapshot.previous === null ? undefined : report.snapshots[snapshot.previous];
  const base = parameter("base") === null ? previous : snapshotParameter("base");
  const heapIndex = Math.max(
    0,
    snapshot.heaps.findIndex((heap, at) => at > 0 && heap.name === parameter("heap")),
  );
  const filter = filterOf(parameter("thread"), parameter("scope"));
  return lensOf(snapshot, base === snapshot ? undefined : base, heapIndex, filter, parameter("code") !== "all");
}

/** What is in the search box, in lower case. */
export function searchText(): string {
  return (parameter("q") ?? "").trim().toLowerCase();
}

export function matches(search: string, ...texts: (string | null | undefined)[]): boolean {
  return search === "" || texts.some((text) => text?.toLowerCase().includes(search));
}

/** Why a list is empty. Without a `lens`, the filters do not apply to it. */
export function whyEmpty(lens: Lens | undefined, otherwise: string): string {
  if (searchText() !== "") return `Nothing matches the search${lens?.filter ? " and the filters" : ""}.`;
  return lens?.filter ? "Nothing here passes the filters." : otherwise;
}

export const NO_FILTERS = { thread: null, scope: null };

export interface Amounts {
  bytes: number;
  blocks: number;
  bytesChange: number;
  blocksChange: number;
}

export const noAmounts = (): Amounts => ({ bytes: 0, blocks: 0, bytesChange: 0, blocksChange: 0 });

export function addAmounts(total: Amounts, part: Amounts): void {
  total.bytes += part.bytes;
  total.blocks += part.blocks;
  total.bytesChange += part.bytesChange;
  total.blocksChange += part.blocksChange;
}

export function sumAmounts(parts: readonly Amounts[]): Amounts {
  const total = noAmounts();
  for (const part of parts) addAmounts(total, part);
  return total;
}

export function isEmpty(amounts: Amounts): boolean {
  return amounts.blocks === 0 && amounts.blocksChange === 0;
}

type Rows = { rows: number } & Record<"owner" | "bytes" | "blocks", Float64Array>;

/**
 * Adds the rows that pass the filters, of the snapshot and of its base, each to the amounts that
 * `into` picks for it.
 */
export function tally<T extends Rows>(
  lens: Lens,
  rowsOf: (heap: HeapData) => T | undefined,
  into: (rows: T, row: number, sign: 1 | -1) => Amounts | undefined,
): void {
  for (const [heap, sign] of [
    [lens.heap, 1],
    [lens.baseHeap, -1],
  ] as const) {
    const rows = heap && rowsOf(heap);
    if (!rows) continue;
    for (let row = 0; row < rows.rows; row++) {
      const amounts = lens.filter?.[rows.owner[row]] === false ? undefined : into(rows, row, sign);
      if (!amounts) continue;
      amounts.bytesChange += sign * rows.bytes[row];
      amounts.blocksChange += sign * rows.blocks[row];
      if (sign < 0) continue;
      amounts.bytes += rows.bytes[row];
      amounts.blocks += rows.blocks[row];
    }
  }
}

export const groupsOf = (heap: HeapData) => table(heap.groups);
export const sitesOf = (heap: HeapData) => table(heap.sites);

/** All the blocks that pass the filters. */
export function totalOf(lens: Lens): Amounts {
  const { heap, baseHeap } = lens;
  if (!lens.filter) {
    const [bytesChange, blocksChange] = [heap.bytes - (baseHeap?.bytes ?? 0), heap.blocks - (baseHeap?.blocks ?? 0)];
    return { bytes: heap.bytes, blocks: heap.blocks, bytesChange, blocksChange };
  }
  const total = noAmounts();
  tally(lens, groupsOf, () => total);
  return total;
}

export const withoutBase = (lens: Lens) =>
  lensOf(lens.snapshot, undefined, lens.heapIndex, lens.filter, lens.justMyCode);

export const withoutFilters = (lens: Lens) =>
  lensOf(lens.snapshot, lens.base, lens.heapIndex, undefined, lens.justMyCode);

/** Holders can be compared only if both sides have them. */
export const forHolders = (lens: Lens) => (lens.typeColumn === "type" ? lens : withoutBase(lens));
