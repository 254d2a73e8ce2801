// Call trees. A node's children are worked out when they are first wanted, so that the cost of a
// view follows what it shows.

import { frames } from "../data/report";
import { addAmounts } from "./lens";
import { entry, once, recent } from "./memo";
import { type FrameTree, type StackWeights, type Weights, frameTree } from "./stacks";

export interface Call extends Weights {
  /** Unique among its siblings. */
  key: number;
  /** Its heaviest frame; none at the top. */
  frame: number | undefined;
  /** All frames whose figures it includes. */
  lines: number[];
  /** The bytes by which its stacks grew and shrank, added up without their signs. */
  moved: number;
  children: () => Call[];
}

const MEASURES = ["bytes", "blocks", "bytesChange", "blocksChange", "total", "moved"] as const;
export type CallMeasure = (typeof MEASURES)[number];

const emptyCall = (key: number, frame: number | undefined, children: () => Call[]): Call => ({
  key,
  frame,
  children,
  lines: frame === undefined ? [] : [frame],
  bytes: 0,
  blocks: 0,
  bytesChange: 0,
  blocksChange: 0,
  total: 0,
  moved: 0,
});

/** Rows that a column finds equal stay in this order. */
const largestFirst = (one: Call, other: Call) => other.bytes - one.bytes;

/** Ranks all stacks so that those at and below any node are one range. */
const layoutOf = recent(({ back, leaf }: FrameTree) => {
  const nodes = back.length;
  const [own, firstChild, nextSibling, start] = [0, 0, 0, 0].map(() => new Uint32Array(nodes));
  for (const node of leaf) own[node]++;
  const below = own.slice();
  for (let node = nodes - 1; node > 0; node--) {
    const caller = node - back[node];
    below[caller] += below[node];
    nextSibling[node] = firstChild[caller];
    firstChild[caller] = node;
  }
  const next = own.slice();
  for (let node = 1; node < nodes; node++) {
    const caller = node - back[node];
    start[node] = next[caller];
    next[caller] += below[node];
    next[node] += start[node];
  }
  const rank = new Uint32Array(leaf.length);
  for (let stack = 0; stack < leaf.length; stack++) rank[stack] = start[leaf[stack]] + --own[leaf[stack]];
  return { firstChild, nextSibling, start, below, rank };
});

/** From where threads start to where they allocate. Calls of one function are one node, at the line that is heaviest `by`. */
export const topDown = recent((stacks: StackWeights[], justMyCode: boolean, by: CallMeasure): Call => {
  const [tree, { name }] = [frameTree(justMyCode), frames()];
  const { firstChild, nextSibling, start, below, rank } = layoutOf(tree);

  // Row `r` of `sums` has each measure of the stacks ranked before `r`.
  const width = MEASURES.length;
  const sums = new Float64Array((rank.length + 1) * width);
  for (const weights of stacks) {
    const at = (rank[weights.stack] + 1) * width;
    sums[at] = weights.bytes;
    sums[at + 1] = weights.blocks;
    sums[at + 2] = weights.bytesChange;
    sums[at + 3] = weights.blocksChange;
    sums[at + 4] = weights.total;
    sums[at + 5] = Math.abs(weights.bytesChange);
  }
  for (let at = width; at < sums.length; at++) sums[at] += sums[at - width];
  const amount = (node: number, measure: number) =>
    sums[(start[node] + below[node]) * width + measure] - sums[start[node] * width + measure];

  const callOf = (key: number, nodes: number[]): Call => {
    const byFrame = new Map<number, number>();
    for (const node of nodes) {
      byFrame.set(tree.frame[node], (byFrame.get(tree.frame[node]) ?? 0) + amount(node, MEASURES.indexOf(by)));
    }
    const [heaviest] = [...byFrame].reduce((best, line) => (line[1] > best[1] ? line : best));
    const call = emptyCall(
      key,
      nodes[0] === 0 ? undefined : heaviest,
      once(() => calleesOf(nodes)),
    );
    if (nodes[0] !== 0) call.lines = [...byFrame.keys()];
    MEASURES.forEach((measure, at) => {
      for (const node of nodes) call[measure] += amount(node, at);
    });
    return call;
  };
  const calleesOf = (nodes: number[]): Call[] => {
    const byFunction = new Map<number, number[]>();
    for (const node of nodes) {
      for (let child = firstChild[node]; child !== 0; child = nextSibling[child]) {
        const isUsed = amount(child, 1) > 0 || amount(child, 4) > 0 || amount(child, 5) > 0;
        if (isUsed) entry(byFunction, name[tree.frame[child]], () => []).push(child);
      }
    }
    return Array.from(byFunction, ([key, members]) => callOf(key, members)).sort(largestFirst);
  };
  return callOf(0, [0]);
});

/** From the lines that allocate to their callers. */
export const bottomUp = recent((stacks: StackWeights[], justMyCode: boolean): Call[] => {
  const { back, frame, leaf } = frameTree(justMyCode);
  /** `nodes` says how far up each of `members` has come. */
  const callsAt = (members: StackWeights[], nodes: number[], isInnermost: boolean): Call[] => {
    const byFrame = new Map<number, { call: Call; members: StackWeights[]; callers: number[] }>();
    members.forEach((stack, at) => {
      const node = nodes[at];
      if (node === 0 && !isInnermost) return;
      const key = node === 0 ? -1 : frame[node];
      let group = byFrame.get(key);
      if (!group) {
        const [inGroup, callers]: [StackWeights[], number[]] = [[], []];
        const call = emptyCall(
          key,
          node === 0 ? undefined : key,
          once(() => callsAt(inGroup, callers, false)),
        );
        byFrame.set(key, (group = { call, members: inGroup, callers }));
      }
      addAmounts(group.call, stack);
      group.call.total += stack.total;
      group.call.moved += Math.abs(stack.bytesChange);
      group.members.push(stack);
      group.callers.push(node - back[node]);
    });
    return Array.from(byFrame.values(), (group) => group.call).sort(largestFirst);
  };
  return callsAt(
    stacks,
    stacks.map(({ stack }) => leaf[stack]),
    true,
  );
});
