// Blocks by type, and what each type refers to.

import { table } from "../data/packed";
import { labels, types } from "../data/report";
import { type Amounts, type Lens, groupsOf, noAmounts, tally } from "./lens";
import { entry, recent } from "./memo";

export interface TypeRow extends Amounts {
  type: number;
  name: string;
  isKnown: boolean;
  guessed: number;
  retained: number;
  retainedChange: number;
}

export const typeRows = recent((lens: Lens, generation: number | undefined): TypeRow[] => {
  const found = new Map<number, TypeRow>();
  tally(lens, groupsOf, (groups, at, sign) => {
    if (generation !== undefined && groups.generation[at] !== generation) return undefined;
    const type = groups[lens.typeColumn][at];
    const row = entry(found, type, () => ({
      ...noAmounts(),
      ...types()[type],
      type,
      guessed: 0,
      retained: 0,
      retainedChange: 0,
    }));
    row.retainedChange += sign * groups.retained[at];
    if (sign > 0) {
      row.retained += groups.retained[at];
      if (type === groups.type[at]) row.guessed += groups.guessed[at];
    }
    return row;
  });
  // Rows that a column finds equal stay in this order.
  return [...found.values()].sort((one, other) => other.bytes - one.bytes);
}, 8);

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
