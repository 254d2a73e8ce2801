// The tree of frames, and how much each stack weighs.

import { type Table, table } from "../data/packed";
import { frameName, framePlace, frames, report, shortPlace, words } from "../data/report";
import { NO_STACK } from "./format";
import { type Amounts, type Lens, addAmounts, matches, noAmounts, sitesOf, tally, totalOf } from "./lens";
import { entry, recent } from "./memo";

/** Node 0 is above all, and a caller comes before its callees. */
export interface FrameTree {
  /** How far before a node its caller is. */
  back: Float64Array;
  frame: Float64Array;
  /** The innermost node of each stack. */
  leaf: Float64Array;
}

export const frameTree = recent((justMyCode: boolean): FrameTree => {
  const which = justMyCode ? "own" : "all";
  const { back, frame } = table(report.code[which]);
  return { back, frame, leaf: table(report.code.stacks)[which] };
});

/** Innermost first. */
export function framesOfStack(stack: number, justMyCode: boolean): number[] {
  const [{ back, frame, leaf }, found] = [frameTree(justMyCode), [] as number[]];
  for (let node = leaf[stack]; node !== 0; node -= back[node]) found.push(frame[node]);
  return found;
}

export interface Weights extends Amounts {
  /** Ever allocated. */
  total: number;
}

export interface StackWeights extends Weights {
  stack: number;
}

/** The stacks of one type or of all, with what they hold and, if wanted, what they ever allocated. */
export const stackWeights = recent((lens: Lens, type: number | undefined, withTotals: boolean): StackWeights[] => {
  const merged = isOfTwoBuilds(lens) ? sameFunctions(lens) : undefined;
  const byStack = new Array<StackWeights | undefined>(report.code.stacks.rows).fill(undefined);
  const found: StackWeights[] = [];
  const weights = (own: number) => {
    const stack = merged?.[own] ?? own;
    let known = byStack[stack];
    if (!known)
      found.push((known = byStack[stack] = { stack, bytes: 0, blocks: 0, bytesChange: 0, blocksChange: 0, total: 0 }));
    return known;
  };
  const isByStack = lens.typeColumn === "typeByStack";
  tally(lens, sitesOf, (sites, at) =>
    type === undefined || (isByStack ? sites.typeByStack : sites.type)[at] === type
      ? weights(sites.stack[at])
      : undefined,
  );
  if (withTotals) {
    const allocated = table(lens.heap.allocated);
    for (let at = 0; at < allocated.rows; at++) weights(allocated.stack[at]).total += allocated.bytes[at];
  }
  return found;
});

type RunTable = Table<"stack" | "bytes" | "blocks">;

/** The stacks of the wanted rows of a table that is not of live blocks, and so has no owners and no change. */
export function weightsOfRows(rows: RunTable, isWanted: (row: number) => boolean): StackWeights[] {
  const found = new Map<number, StackWeights>();
  for (let at = 0; at < rows.rows; at++) {
    if (!isWanted(at)) continue;
    const stack = rows.stack[at];
    const weights = entry(found, stack, (): StackWeights => ({ ...noAmounts(), stack, total: 0 }));
    weights.bytes += rows.bytes[at];
    weights.blocks += rows.blocks[at];
  }
  return [...found.values()];
}

export const weightsOf = recent((rows: RunTable) => weightsOfRows(rows, () => true));

/** The stacks of such a table that have a frame that matches. */
export const matchingStacks = (rows: RunTable, justMyCode: boolean, search: string) =>
  new Set(searched(weightsOf(rows), justMyCode, search).map(({ stack }) => stack));

/** An edit moves lines, so between builds a stack stands for all that have the same functions. */
function sameFunctions(lens: Lens): number[] {
  const [{ back, frame, leaf }, { name }] = [frameTree(lens.justMyCode), frames()];
  const [paths, pathOf] = [new Map<number, number>(), new Float64Array(back.length)];
  for (let node = 1; node < back.length; node++) {
    pathOf[node] = entry(paths, pathOf[node - back[node]] * words().length + name[frame[node]], () => paths.size + 1);
  }
  // The lines that are shown are those of the snapshot's own build, where it has the stack.
  const chosen = new Map<number, number>();
  for (const stack of sitesOf(lens.heap).stack) entry(chosen, pathOf[leaf[stack]], () => stack);
  return Array.from(leaf, (node, stack) => entry(chosen, pathOf[node], () => stack));
}

/** The line that a search such as `main.rs:42` asks for. */
export const searchedLine = (search: string) => Number(/:(\d+)$/.exec(search)?.[1] ?? NaN);

/** For each frame, whether its function or file contains `search`, or it is at the line that is named. */
export const matchingFrames = recent((search: string): Uint8Array => {
  const [{ name, file, line }, isMatch] = [frames(), words().map((word) => word.toLowerCase().includes(search))];
  const wanted = searchedLine(search);
  const isAtLine = (frame: number) =>
    line[frame] === wanted &&
    [framePlace, shortPlace].some((place) => `${frameName(frame)} ${place(frame)}`.toLowerCase().includes(search));
  return Uint8Array.from(name, (word, frame) =>
    Number(isMatch[word] || (file[frame] > 0 && isMatch[file[frame] - 1]) || isAtLine(frame)),
  );
});

export function matchesFrame(search: string, frame: number | undefined): boolean {
  return frame === undefined ? matches(search, NO_STACK) : search === "" || matchingFrames(search)[frame] === 1;
}

/** The bytes that pass the filters, but whose stacks the report does not split by thread and scope. */
export const unsplitBytes = recent((lens: Lens): number => {
  if (!lens.filter) return 0;
  const split = noAmounts();
  tally(lens, sitesOf, () => split);
  return totalOf(lens).bytes - split.bytes;
});

export const isOfTwoBuilds = ({ snapshot, base }: Lens) => base !== undefined && base.build !== snapshot.build;

/** The stacks that have a frame that matches. */
export const searched = recent((stacks: StackWeights[], justMyCode: boolean, search: string): StackWeights[] => {
  if (search === "") return stacks;
  const [{ back, frame, leaf }, isMatch] = [frameTree(justMyCode), matchingFrames(search)];
  const hasMatch = new Uint8Array(back.length);
  for (let node = 1; node < back.length; node++) hasMatch[node] = hasMatch[node - back[node]] | isMatch[frame[node]];
  return stacks.filter(({ stack }) =>
    leaf[stack] === 0 ? matchesFrame(search, undefined) : hasMatch[leaf[stack]] === 1,
  );
});

interface Site {
  /** The innermost of the user's frames, if the stack has any frame. */
  frame: number | undefined;
  /** What that frame called. */
  call: number | undefined;
}

export function siteOf(stack: number): Site {
  const [{ frame, leaf }, { call }] = [frameTree(true), table(report.code.stacks)];
  return {
    frame: leaf[stack] === 0 ? undefined : frame[leaf[stack]],
    call: call[stack] === 0 ? undefined : call[stack] - 1,
  };
}

export interface SiteRow extends Amounts {
  frame: number | undefined;
  /** Its amounts by the function that it called, which is "" for none. */
  calls: Map<string, Amounts>;
}

/** Blocks by the line of the user's code that allocated them; between builds, by its function. */
export const siteRows = recent((lens: Lens): SiteRow[] => {
  const [found, byStack] = [new Map<number, SiteRow>(), new Map<number, Amounts>()];
  const names = isOfTwoBuilds(lens) ? frames().name : undefined;
  const amountsOf = (stack: number) => {
    const { frame, call } = siteOf(stack);
    const key = frame === undefined ? -1 : (names?.[frame] ?? frame);
    const row = entry(found, key, (): SiteRow => ({ ...noAmounts(), frame, calls: new Map() }));
    return entry(row.calls, call === undefined ? "" : frameName(call), noAmounts);
  };
  tally(
    lens,
    sitesOf,
    ({ stack }, at) => byStack.get(stack[at]) ?? entry(byStack, stack[at], () => amountsOf(stack[at])),
  );
  for (const row of found.values()) row.calls.forEach((amounts) => addAmounts(row, amounts));
  return [...found.values()];
});

/** The types that are allocated at a line that matches. */
export const typesAllocatedAt = recent((lens: Lens, search: string): Set<number> => {
  const found = new Set<number>();
  tally(lens, sitesOf, (sites, at) => {
    if (matchesFrame(search, siteOf(sites.stack[at]).frame)) found.add(sites[lens.typeColumn][at]);
    return undefined;
  });
  return found;
});
