// The tree of frames, and how much each stack weighs.

import { table } from "../data/packed";
import { frames, report, words } from "../data/report";
import { type Amounts, type Lens, noAmounts, sitesOf, tally } from "./lens";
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
  const merged = lens.base && lens.base.build !== lens.snapshot.build ? sameFunctions(lens) : undefined;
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

/** For each frame, whether its function or file contains `search`. */
export const matchingFrames = recent((search: string): Uint8Array => {
  const [{ name, file }, isMatch] = [frames(), words().map((word) => word.toLowerCase().includes(search))];
  return Uint8Array.from(name, (word, frame) => Number(isMatch[word] || (file[frame] > 0 && isMatch[file[frame] - 1])));
});

/** The stacks that have a frame that matches. */
export const searched = recent((stacks: StackWeights[], justMyCode: boolean, search: string): StackWeights[] => {
  if (search === "") return stacks;
  const [{ back, frame, leaf }, isMatch] = [frameTree(justMyCode), matchingFrames(search)];
  const hasMatch = new Uint8Array(back.length);
  for (let node = 1; node < back.length; node++) hasMatch[node] = hasMatch[node - back[node]] | isMatch[frame[node]];
  return stacks.filter(({ stack }) => hasMatch[leaf[stack]] === 1);
});

export interface SiteRow extends Amounts {
  /** The innermost of the user's frames, if the stack has any frame. */
  frame: number | undefined;
  /** What that frame called. */
  call: number | undefined;
}

export function siteOf(stack: number): Pick<SiteRow, "frame" | "call"> {
  const [{ frame, leaf }, { call }] = [frameTree(true), table(report.code.stacks)];
  return {
    frame: leaf[stack] === 0 ? undefined : frame[leaf[stack]],
    call: call[stack] === 0 ? undefined : call[stack] - 1,
  };
}

/** Blocks by the line of the user's code that allocated them; between builds, by its function. */
export const siteRows = recent((lens: Lens): SiteRow[] => {
  const [{ frame, leaf }, found] = [frameTree(true), new Map<number, SiteRow>()];
  const names = lens.base && lens.base.build !== lens.snapshot.build ? frames().name : undefined;
  tally(lens, sitesOf, (sites, at) => {
    const node = leaf[sites.stack[at]];
    const key = node === 0 ? -1 : (names?.[frame[node]] ?? frame[node]);
    return found.get(key) ?? entry(found, key, () => ({ ...noAmounts(), ...siteOf(sites.stack[at]) }));
  });
  return [...found.values()];
});
