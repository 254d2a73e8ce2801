// Single blocks, and the references among them. A block is its row in its heap's table.

import { table, unpack } from "../data/packed";
import { labels, types } from "../data/report";
import { BlockState, EdgeKind, type GraphData, type HeapData } from "../data/schema";
import { counted } from "./format";
import { rootText, unreachableText } from "./holders";
import type { Lens } from "./lens";
import { entry, recent } from "./memo";

/** How many steps of a long path are shown at each end. */
const END_STEPS = 4;

export const blocksOf = (heap: HeapData) => table(heap.instances.blocks);

export const previewsOf = recent(({ instances }: HeapData) =>
  instances.previews === null ? [] : unpack(instances.previews),
);

export function address(heap: HeapData, block: number): string {
  const { high, low } = blocksOf(heap);
  const digits = low[block].toString(16);
  return `0x${high[block] === 0 ? digits : high[block].toString(16) + digits.padStart(8, "0")}`;
}

export function typeName(heap: HeapData, block: number): string {
  const { type, isGuess } = blocksOf(heap);
  return types()[type[block]].name + (isGuess[block] === 1 ? "?" : "");
}

export function retained(heap: HeapData, block: number): number | undefined {
  const { graph } = heap.instances;
  return graph ? table(graph.paths).retained[block] : undefined;
}

export function holdText(lens: Lens, hold: number): string {
  if (hold === BlockState.Held) return "held";
  if (hold === BlockState.ByStackWord) return "held by a stack word";
  if (!lens.snapshot.provesLoss) return "no holder found";
  return hold === BlockState.LostDirectly ? "lost directly" : "lost indirectly";
}

/** The listed blocks of a type that pass the filters. */
export const instancesOfType = recent((lens: Lens, type: number, generation: number | undefined): number[] => {
  const [blocks, found] = [blocksOf(lens.heap), [] as number[]];
  for (let block = 0; block < blocks.rows; block++) {
    const passes = blocks.isListed[block] === 1 && lens.filter?.[blocks.owner[block]] !== false;
    const isOfAge = generation === undefined || blocks.generation[block] === generation;
    if (passes && isOfAge && blocks[lens.typeColumn][block] === type) found.push(block);
  }
  return found;
});

/** A row in the trees below an instance: a block, a root or a remark. */
export interface Neighbour {
  key: string;
  text: string;
  role: "block" | "root" | "remark";
  block?: number;
  kind?: number;
  /** Whether it is on the best path to a root. */
  isBest?: boolean;
  next: () => Neighbour[];
}

const none = () => [];
const remark = (text: string): Neighbour => ({ key: "remark", text, role: "remark", next: none });
const leftOut = (count: number) =>
  count > 0 ? [remark(`and ${count.toLocaleString("en")} more that this report leaves out`)] : [];

const edgesBy = recent((graph: GraphData, end: "from" | "to") => {
  const found = new Map<number, number[]>();
  table(graph.edges)[end].forEach((node, edge) => entry(found, node, () => []).push(edge));
  return found;
});

/** What refers to a block, the best path first. `seen` are the blocks on the way here. */
export function referrers(lens: Lens, graph: GraphData, block: number, seen: number[] = [block]): Neighbour[] {
  const [paths, edges, roots] = [table(graph.paths), table(graph.edges), table(graph.roots)];
  const step = (node: number, label: number, kind: number | undefined, isBest: boolean): Neighbour => {
    const [key, field, root] = [`${node}.${label}`, labels()[label], node - paths.rows];
    if (root >= 0) {
      const text = rootText(labels()[roots.label[root]], labels()[roots.type[root]], field);
      return { key, text, role: "root", kind, isBest, next: none };
    }
    const next = () => (seen.includes(node) ? [remark("(a cycle)")] : referrers(lens, graph, node, [...seen, node]));
    return { key, text: typeName(lens.heap, node) + field, role: "block", block: node, kind, isBest, next };
  };

  const from = paths.from[block] - 1;
  const isBlock = (node: number) => node >= 0 && node < paths.rows;
  const isCut = isBlock(from) && paths.length[block] - paths.length[from] > 1;
  // The middle of a long path is folded, so that its root is in sight.
  let resumed = from;
  if (seen.length > END_STEPS && paths.length[block] > 2 * END_STEPS) {
    while (isBlock(resumed) && paths.length[resumed] > END_STEPS && isBlock(paths.from[resumed] - 1)) {
      resumed = paths.from[resumed] - 1;
    }
  }
  const skipped = isBlock(resumed) ? paths.length[block] - paths.length[resumed] - 1 : 0;
  const known = edgesBy(graph, "to").get(block) ?? [];
  const best =
    skipped > 0
      ? undefined
      : known.find((edge) => edges.from[edge] === from && edges.label[edge] === paths.label[block]);
  const steps = known.map((edge) => step(edges.from[edge], edges.label[edge], edges.kind[edge], edge === best));
  steps.sort((one, other) => Number(other.isBest) - Number(one.isBest));
  if (skipped > 0) {
    const next = () => [{ ...step(resumed, paths.label[block], undefined, true), text: typeName(lens.heap, resumed) }];
    steps.unshift({
      ...remark(`${counted(skipped, "block")} in between`),
      key: "between",
      isBest: true,
      next,
    });
  }
  if (from < 0) steps.unshift({ ...remark(unreachableText(lens)), key: "lost" });
  return [...steps, ...leftOut(paths.referrers[block] - known.length - Number(isCut))];
}

/** What a block refers to. */
export function referenced(lens: Lens, graph: GraphData, block: number, seen: number[] = [block]): Neighbour[] {
  const [edges, known] = [table(graph.edges), edgesBy(graph, "from").get(block) ?? []];
  const steps = known.map((edge): Neighbour => {
    const [target, field, kind] = [edges.to[edge], labels()[edges.label[edge]], edges.kind[edge]];
    const next = () =>
      seen.includes(target) ? [remark("(a cycle)")] : referenced(lens, graph, target, [...seen, target]);
    const text = (field === "" ? "" : `${field}: `) + typeName(lens.heap, target);
    return { key: String(edge), text, role: "block", block: target, kind, next };
  });
  return [...steps, ...leftOut(table(graph.paths).references[block] - known.length)];
}

/** What sets a reference apart from an owning one. */
export function kindText(kind: number | undefined): string | undefined {
  if (kind === EdgeKind.Raw) return "borrowed";
  if (kind === EdgeKind.Maybe) return "a guess";
  return kind === EdgeKind.Weak ? "weak" : undefined;
}
