// The two trees of holders: by path to root, and by dominator.

import { table } from "../data/packed";
import { labels, report, types } from "../data/report";
import { type HolderColumn, type PackedTable, Role } from "../data/schema";
import { pathText } from "./format";
import { type Amounts, type Lens, addAmounts, groupsOf, isEmpty, noAmounts, tally } from "./lens";
import { entry, once, recent } from "./memo";

/** A root, with the field of it that leads on: `static app::STATE → State.log`. */
export function rootText(name: string, type: string, field: string): string {
  const root = pathText(name);
  return field === "" || type === "" || field.startsWith("+") ? root + field : `${root} → ${type}${field}`;
}

export function unreachableText(lens: Lens): string {
  return lens.snapshot.provesLoss ? "Lost: nothing holds it" : "No holder found";
}

function holderText(lens: Lens, packed: PackedTable<HolderColumn>, node: number, field: string): string {
  const { role, type, label } = table(packed);
  switch (role[node]) {
    case Role.Top:
      return lens.filter ? "All blocks that pass the filters" : "All live blocks";
    case Role.Root:
      return rootText(labels()[label[node]], labels()[type[node]], field);
    case Role.Unreachable:
      return unreachableText(lens);
    case Role.Shared:
      return "Shared by several roots";
    case Role.Rest:
      return "Smaller holders";
    default:
      return types()[type[node]].name + field;
  }
}

const isBlock = (role: number) => role === Role.Block || role === Role.GuessedBlock;

/** One step from the blocks of a type towards their roots. */
export interface PathStep extends Amounts {
  key: string;
  text: string;
  role: number;
  type: number | undefined;
  isGuess: boolean;
  next: () => PathStep[];
}

/** `walkers` are amounts, each at the holder that it has come to. */
function stepsUp(lens: Lens, walkers: [number, Amounts][]): PathStep[] {
  const { parent, role, type, label } = table(report.holders);
  const steps = new Map<string, PathStep & { walkers: [number, Amounts][] }>();
  for (const [node, amounts] of walkers) {
    const above = parent[node];
    if (node === 0 || (above === 0 && role[node] !== Role.Rest)) continue;
    const isGuess = role[node] === Role.GuessedBlock;
    const text = isBlock(role[node])
      ? holderText(lens, report.holders, above, labels()[label[node]])
      : `Smaller holders below ${holderText(lens, report.holders, above, "")}`;
    const key = `${text}${isGuess ? "?" : ""}`;
    const step = entry(steps, key, () => {
      const onward: [number, Amounts][] = [];
      const next = once(() => stepsUp(lens, onward));
      const ownType = isBlock(role[above]) ? type[above] : undefined;
      return { ...noAmounts(), key, text, role: role[above], type: ownType, isGuess, next, walkers: onward };
    });
    addAmounts(step, amounts);
    step.walkers.push([above, amounts]);
  }
  return [...steps.values()];
}

/** What holds the blocks of a type, as a tree that ends in roots. */
export const pathsOfType = recent(
  (lens: Lens, column: Lens["typeColumn"], type: number, generation: number | undefined): PathStep[] => {
    const byHolder = new Map<number, Amounts>();
    tally(lens, groupsOf, (groups, at) =>
      groups[column][at] === type && (generation === undefined || groups.generation[at] === generation)
        ? entry(byHolder, groups.holder[at], noAmounts)
        : undefined,
    );
    return stepsUp(
      lens,
      [...byHolder].filter(([, amounts]) => !isEmpty(amounts)),
    );
  },
);

/** A node of the merged dominator tree. Its amounts are what it retains. */
export interface Keeper extends Amounts {
  node: number;
  text: string;
  field: string;
  role: number;
  type: number | undefined;
  isLost: boolean;
  children: Keeper[];
}

export const keeperTree = recent((lens: Lens): Keeper => {
  const { parent, role, type, label } = table(report.keepers);
  const keepers = new Map<number, Keeper>();
  const keeper = (node: number): Keeper =>
    entry(keepers, node, () => {
      const above = node === 0 ? undefined : keeper(parent[node]);
      const made: Keeper = {
        ...noAmounts(),
        node,
        text: holderText(lens, report.keepers, node, ""),
        field: isBlock(role[node]) ? labels()[label[node]] : "",
        role: role[node],
        type: isBlock(role[node]) ? type[node] : undefined,
        isLost: role[node] === Role.Unreachable || (above?.isLost ?? false),
        children: [],
      };
      above?.children.push(made);
      return made;
    });
  const top = keeper(0);
  tally(lens, groupsOf, (groups, at) => keeper(groups.keeper[at]));
  // Each came into the map after its parent.
  for (const holder of [...keepers.values()].reverse()) {
    if (holder !== top) addAmounts(keeper(parent[holder.node]), holder);
  }
  return top;
});
