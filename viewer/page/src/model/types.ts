// Blocks by type, and what each type refers to.

import { table } from "../data/packed";
import { labels, types } from "../data/report";
import { guessText } from "./format";
import { type Amounts, type Lens, NO_FILTERS, groupsOf, noAmounts, tally, withoutBase } from "./lens";
import { entry, recent } from "./memo";
import type { Changes } from "./route";

export interface TypeRow extends Amounts {
  type: number;
  name: string;
  isKnown: boolean;
  guessed: number;
  /** The bytes that pass the filters and that any of its blocks retains, as in the tree of holders. */
  retained: number;
  retainedChange: number;
}

export const emptyTypeRow = (type: number): TypeRow => ({
  ...noAmounts(),
  ...types()[type],
  type,
  guessed: 0,
  retained: 0,
  retainedChange: 0,
});

export const typeText = (row: TypeRow) => guessText(row.name, row.guessed > 0);

export const hasRetained = (lens: Lens, generation: number | undefined) =>
  lens.heap.hasReferences && lens.typeColumn === "type" && generation === undefined;

function ownRows(lens: Lens, generation: number | undefined): Map<number, TypeRow> {
  const found = new Map<number, TypeRow>();
  tally(lens, groupsOf, (groups, at, sign) => {
    if (generation !== undefined && groups.generation[at] !== generation) return undefined;
    const type = groups[lens.typeColumn][at];
    const row = entry(found, type, () => emptyTypeRow(type));
    if (sign > 0 && type === groups.type[at]) row.guessed += groups.guessed[at];
    return row;
  });
  return found;
}

/** A type whose own blocks are filtered out still has a row if it retains some that are not. */
export const typeRows = recent((lens: Lens, generation: number | undefined): TypeRow[] => {
  const found = ownRows(lens, generation);
  for (const heap of hasRetained(lens, generation) ? [lens.heap, lens.baseHeap] : []) {
    if (!heap) continue;
    const { rows, type, owner, bytes } = table(heap.retained);
    for (let at = 0; at < rows; at++) {
      if (lens.filter?.[owner[at]] === false) continue;
      const row = entry(found, type[at], () => emptyTypeRow(type[at]));
      row.retainedChange += heap === lens.heap ? bytes[at] : -bytes[at];
      if (heap === lens.heap) row.retained += bytes[at];
    }
  }
  // Rows that a column finds equal stay in this order.
  return [...found.values()].sort((one, other) => other.bytes - one.bytes);
}, 8);

const typesInSight = recent((lens: Lens) => new Set(typeRows(lens, undefined).map((row) => row.type)));

/** Selects a type that was found in memory, and drops whatever would hide it. */
export function selectsType(lens: Lens, type: number): Changes {
  // A comparison by stacks alone may not have it.
  const isByStack = lens.typeColumn === "typeByStack";
  const isHidden = !typesInSight(isByStack ? withoutBase(lens) : lens).has(type);
  return {
    type,
    instance: null,
    q: null,
    generation: null,
    ...(isByStack ? { base: "none" } : {}),
    ...(isHidden ? { ...NO_FILTERS, heap: null } : {}),
  };
}

export const opensType = (lens: Lens, type: number): Changes => ({ view: "types", ...selectsType(lens, type) });

export interface Referent {
  key: string;
  type: number;
  field: string;
  kind: number;
  bytes: number;
  blocks: number;
}

/** What the blocks of a type refer to, by field and type. */
export function referents(lens: Lens, from: number): Referent[] {
  const [links, found] = [table(lens.heap.links), new Map<string, Referent>()];
  for (let at = 0; at < links.rows; at++) {
    if (links.from[at] !== from || lens.filter?.[links.owner[at]] === false) continue;
    const [type, label, kind] = [links.type[at], links.label[at], links.kind[at]];
    const key = `${type}.${label}.${kind}`;
    const referent = entry(found, key, () => ({ key, type, field: labels()[label], kind, bytes: 0, blocks: 0 }));
    referent.bytes += links.bytes[at];
    referent.blocks += links.blocks[at];
  }
  return [...found.values()];
}
