// The stacks and the types of the peak.

import { table, unpack } from "../data/packed";
import type { PeakData } from "../data/schema";
import { guessText } from "./format";
import { matches } from "./lens";
import { recent } from "./memo";
import { matchingStacks, weightsOfRows } from "./stacks";

export interface PeakTypeRow {
  key: number;
  name: string;
  bytes: number;
  blocks: number;
}

/** The blocks whose type or stack matches, by stack and by type. */
export const searchedPeak = recent((peak: PeakData, justMyCode: boolean, search: string) => {
  const sites = table(peak.sites);
  const types = unpack(peak.types).map((it, key): PeakTypeRow => ({
    key,
    name: guessText(it.name, it.isGuess),
    bytes: 0,
    blocks: 0,
  }));
  const [isNamed, stacks] = [types.map(({ name }) => matches(search, name)), matchingStacks(sites, justMyCode, search)];
  const isMatch = (at: number) => isNamed[sites.type[at]] || stacks.has(sites.stack[at]);
  for (let at = 0; at < sites.rows; at++) {
    if (!isMatch(at)) continue;
    types[sites.type[at]].bytes += sites.bytes[at];
    types[sites.type[at]].blocks += sites.blocks[at];
  }
  return { stacks: weightsOfRows(sites, isMatch), types: types.filter(({ blocks }) => blocks > 0) };
});
