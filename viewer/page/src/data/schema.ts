// The data that `src/report/` puts in the page. In a table, an optional index is one more than its
// value, and 0 for none.

import type { Packed, PackedTable } from "./packed";
import type { AddressMap, CounterData, MemoryData, RunData } from "./process";

export interface ReportData {
  title: string;
  version: string;
  /** Whether previews of values were asked for. */
  withContents: boolean;
  snapshots: SnapshotData[];
  counters: CounterData[];
  runs: RunData[];
  diagnoses: Diagnosis[];
  /** The snapshot that the page opens on. */
  firstShown: number | null;
  failures: Failure[];
  code: CodeData;
  types: Packed<TypeName[]>;
  owners: Packed<Owner[]>;
  labels: Packed<string[]>;
  /** Blocks by their best path to a root. */
  holders: HolderTable;
  /** Blocks by their dominators. */
  keepers: HolderTable;
}

export interface Diagnosis {
  kind: string;
  isLeak: boolean;
  program: string;
  summary: string;
  evidence: string[];
  /** Lines of text, as a failed check has them. */
  findings: string;
}

export interface Failure {
  name: string;
  message: string;
  /** The one that shows it best. */
  snapshot: number | null;
}

export interface CodeData {
  words: Packed<string[]>;
  frames: PackedTable<"name" | "file" | "line" | "isOwn">;
  all: PackedTable<"back" | "frame">;
  own: PackedTable<"back" | "frame">;
  stacks: PackedTable<"all" | "own" | "call">;
  excerpts: Packed<Record<number, Excerpt | undefined>> | null;
}

export interface Excerpt {
  first: number;
  lines: string[];
}

export interface TypeName {
  name: string;
  isKnown: boolean;
}

export interface Owner {
  /** `null` in a row that adds up several threads and scopes. */
  thread: string | null;
  scope: string | null;
}

export type HolderTable = PackedTable<"parent" | "role" | "type" | "label">;

export const Role = { top: 0, root: 1, block: 2, guessedBlock: 3, unreachable: 4, shared: 5, rest: 6 };
export const Hold = { unknown: 0, held: 1, byStackWord: 2, lostDirectly: 3, lostIndirectly: 4 };
export const EdgeKind = { owning: 0, raw: 1, guessed: 2, weak: 3 };

export interface SnapshotData {
  index: number;
  label: string | null;
  file: string;
  program: string | null;
  processId: number;
  /** Equal for snapshots of one run, and of one build. */
  run: number;
  build: number;
  /** The one that it is compared to unless another is picked. */
  previous: number | null;
  /** Seconds since 1970, and since the run began. */
  time: number;
  uptime: number;
  coverage: string;
  notes: string[];
  hasContents: boolean;
  provesLoss: boolean;
  isEstimate: boolean;
  generations: Generation[];
  /** The same list in every snapshot: all its blocks and, if there are named heaps, `global` and each of those. */
  heaps: HeapData[];
  memory: Packed<MemoryData> | null;
  map: Packed<AddressMap> | null;
}

export interface Generation {
  name: string;
  /** Ages in seconds. */
  from: number;
  to: number | null;
}

export interface Suspects {
  /** The snapshot since which they grew; `null` for the largest holders. */
  base: number | null;
  list: Suspect[];
}

export interface Suspect {
  collection: string;
  path: string;
  bytes: number;
  blocks: number;
  growth: number | null;
}

export interface Cycle {
  ring: string;
  count: number;
  bytes: number;
  isLost: boolean | null;
}

type Typed = "type" | "typeByStack" | "owner";

export interface HeapData {
  name: string;
  bytes: number;
  blocks: number;
  cachedBytes: number | null;
  reservedBytes: number | null;
  misuse: string[];
  hasReferences: boolean;
  suspects: Suspects[];
  cycles: Cycle[];
  groups: PackedTable<Typed | "generation" | "holder" | "keeper" | "blocks" | "bytes" | "retained" | "guessed">;
  sites: PackedTable<Typed | "stack" | "hold" | "blocks" | "bytes">;
  allocated: PackedTable<"stack" | "bytes">;
  links: PackedTable<"from" | "label" | "kind" | "type" | "owner" | "blocks" | "bytes">;
  areLinksCut: boolean;
  instances: InstancesData;
}

export interface InstancesData {
  blocks: PackedTable<
    | Typed
    | "high"
    | "low"
    | "size"
    | "isGuess"
    | "stack"
    | "thread"
    | "age"
    | "survived"
    | "generation"
    | "hold"
    | "isListed"
  >;
  graph: GraphData | null;
  previews: Packed<(string | null)[]> | null;
}

/** A node is the row of a block or, after those, a root. */
export interface GraphData {
  paths: PackedTable<"from" | "label" | "isGuess" | "length" | "retained" | "referrers" | "references">;
  edges: PackedTable<"from" | "to" | "label" | "kind">;
  roots: PackedTable<"label" | "type">;
}
